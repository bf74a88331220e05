"""The files that rows name as their images: where they may be, and whether they have changed."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from xxhash import xxh3_128

from dataprep_assets.cache.store import Store
from dataprep_assets.conversations.messages.images import invalid
from dataprep_assets.conversations.record import StoredImages
from dataprep_assets.errors import RecipeError
from dataprep_assets.file_stamp import Stamp, stamp_of
from dataprep_assets.images.cleaning import MAX_BYTES
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.model import SourceFile

_ADDRESS = re.compile(r"[A-Za-z][\w+.-]+://")


def image_folder(source: Source, recipe_folder: Path, file: SourceFile) -> Path | None:
    """What a file's paths start from. One that was downloaded has no folder of its own.

    Its links are not resolved, so that one which is pointed elsewhere changes the files' stamps.
    """
    if not source.image_folder:
        return None if "://" in file.label else file.path.parent
    if not (folder := recipe_folder / user_path(source.image_folder)).is_dir():
        raise RecipeError(f"The `image_folder` of `{source.name}`, {folder}, is no local folder.")
    return folder


def path_of(name: str, folder: Path | None) -> Path:
    """Like all here that raise `Rejected`, it says what is to follow the image's name."""
    name = name.removeprefix("file://")
    if _ADDRESS.match(name):
        raise invalid("is a web address, which is not fetched. Download it, and name the file")
    if folder is None:
        raise invalid("is a path in a remote file. Name the local folder with `image_folder`")
    if "\0" in name:
        raise invalid("is no path")
    return folder / name.replace("\\", "/")


def permitted(path: Path, folder: Path | None) -> tuple[Path, int]:
    """Where a path leads and the size of that file, if it may be read."""
    real = Path(os.path.realpath(path))
    if not (folder and real.is_relative_to(os.path.realpath(folder))):
        raise invalid(
            "leads out of the folder that images are read from, which `image_folder` sets"
        )
    with reading():
        status = real.stat()
    if not stat.S_ISREG(status.st_mode):
        raise invalid("is no file")
    if status.st_size > MAX_BYTES:
        raise invalid(f"is larger than {MAX_BYTES >> 20} MiB")
    return real, status.st_size


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise invalid(
            "does not exist. Paths start at `image_folder`, or at the data file"
        ) from None
    except OSError as error:
        raise invalid(f"cannot be read: {error.strerror}") from None


def identity(stamps: Iterable[Stamp | None]) -> str:
    """Changes when one of the files is written, added or removed."""
    hasher = xxh3_128()
    for stamp in stamps:
        hasher.update(repr(stamp).encode())
    return hasher.hexdigest()


def changed_images(images: StoredImages | None, store: Store, recipe_folder: Path) -> str:
    """Empty while the files are as they were read. Otherwise it identifies how they are now."""
    if not images:
        return ""
    if not store.holds(images.paths):
        return "unknown"
    paths = store.read(images.paths)["path"].to_pylist()
    now = identity(stamp_of(recipe_folder / os.fsdecode(path)) for path in paths)
    return "" if now == images.stamps else now
