"""Listing the files that a source's `path` or `hub` stands for."""

import glob
import os
import time
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path, PurePosixPath
from typing import IO, Any

from dataprep_assets.cache.files import digest
from dataprep_assets.errors import DataprepError
from dataprep_assets.file_stamp import stamp_of
from dataprep_assets.quoting import printable
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.secrets import public_location, without_credentials
from dataprep_assets.recipe.source import Files, Hub
from dataprep_assets.sources.hub import prepared_split
from dataprep_assets.sources.local_files import files_matching, files_under
from dataprep_assets.sources.readers import COMPRESSIONS, READERS
from dataprep_assets.sources.remote_files import remote_files

_VERSION_MARKS = ("etag", "content-md5", "generation", "blob_id", "lastmodified", "mtime")
"""What fsspec's drivers call the parts of an entry that a write changes."""


@dataclass(frozen=True)
class Found:
    label: str
    """The name that is shown and recorded. It has no credentials and no control characters."""
    location: str
    filesystem: Any = None
    """The fsspec filesystem of a file that is not local."""
    stamp: str = ""
    """Changes with any write to the file, and comes from the listing alone. Empty if unknown."""
    url: str = field(default="", repr=False)
    """What the recipe says, for `without_credentials`."""
    size: int | None = None
    """Its bytes, if the listing tells."""

    def open_remote(self) -> IO[bytes]:
        """A stream from start to end, which an HTTP server can give without knowing ranges."""
        options = {"block_size": 0} if "http" in self.filesystem.protocol else {}
        stream: IO[bytes] = self.filesystem.open(self.location, **options)
        return stream


@dataclass
class Listing:
    files: list[Found] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Files in a folder or glob that are not data, and links to a file that is read already."""
    commit: str | None = None
    """The commit of a Hub data set that the files hold."""


def suffixes(name: str) -> tuple[str, str | None]:
    """A file's type and compression, going by its name."""
    *_, before, last = f"..{PurePosixPath(name).name.lower()}".split(".")
    return (before, COMPRESSIONS[last]) if last in COMPRESSIONS else (last, None)


def find_files(settings: Files, folder: Path, output: Path) -> Listing:
    """List a source's files in a stable order. Nothing under `output` is ever a source."""
    if settings.hub:
        return _hub(settings.hub, folder)
    wanted: dict[str, Found] = {}
    seen: set[str] = set()
    for path in settings.path:
        found, named = _remote(path, settings) if "://" in path else _local(path, folder, output)
        data = found if named or settings.file_type else _data_among(found)
        if not data:
            others = f", only {', '.join(file.label for file in found[:3])}" if found else ""
            raise DataprepError(f"{printable(public_location(path))} matches no data file{others}.")
        for file in data:
            _refuse_unreadable(file)
            if wanted.setdefault(file.label, file).location != file.location and file.filesystem:
                raise DataprepError(
                    f"Two URLs would both be recorded as {file.label}, since their queries are "
                    "not. Give each its own source."
                )
        seen.update(file.label for file in found)
    files = _each_once(list(wanted.values()))
    return Listing(files, sorted(seen - {file.label for file in files}))


def _data_among(files: list[Found]) -> list[Found]:
    """The files of a known type. A text file beside other data is a note, such as a README."""
    known = [file for file in files if suffixes(file.label)[0] in READERS]
    return [file for file in known if suffixes(file.label)[0] != "txt"] or known


def _refuse_unreadable(file: Found) -> None:
    try:
        file.location.encode()
    except UnicodeEncodeError:
        raise DataprepError(f"The name of {file.label} is not UTF-8. Rename it.") from None
    if not file.filesystem and (path := Path(file.location)).exists() and not path.is_file():
        raise DataprepError(
            f"{file.label} is a pipe or a device, not a file. A source is read more than once, so "
            "save its content as a file."
        )


def _each_once(files: list[Found]) -> list[Found]:
    """Of the names that lead to one file, its own; or else the first."""
    chosen: dict[str, Found] = {}
    for file in files:
        real = file.label if file.filesystem else os.path.realpath(file.location)
        if real not in chosen or real == os.path.normpath(file.location):
            chosen[real] = file
    labels = {file.label for file in chosen.values()}
    return [file for file in files if file.label in labels]


def _local(pattern: str, folder: Path, output: Path) -> tuple[list[Found], bool]:
    """The files, and whether the pattern names them one by one."""
    written = user_path(pattern)
    path = folder / written
    if named := path.exists() and not path.is_dir():
        paths = [path]
    elif path.is_dir() or glob.has_magic(pattern):
        paths = files_under(path) if path.is_dir() else files_matching(written, folder)
        paths = [file for file in paths if output not in Path(os.path.realpath(file)).parents]
    else:
        raise DataprepError(printable(f"{pattern} does not exist. Paths are relative to {folder}."))

    def label(file: Path) -> str:
        file = Path(os.path.normpath(file))
        relative = not written.is_absolute() or folder in file.parents
        return printable((Path(os.path.relpath(file, folder)) if relative else file).as_posix())

    return [_local_file(label(file), file) for file in paths], named


def _local_file(label: str, path: Path) -> Found:
    if stamp := stamp_of(path):
        return Found(label, str(path), stamp=digest(*stamp), size=stamp.size)
    return Found(label, str(path))


def _remote_stamp(info: dict[str, Any]) -> str:
    """A size alone proves nothing, and some HTTP servers give no more."""
    marks = {key.lower(): str(value) for key, value in info.items() if value}
    versions = [marks[key] for key in _VERSION_MARKS if key in marks]
    # HTTP's time counts whole seconds, so it proves nothing of a file that was just written.
    if (sent := parsedate_tz(marks.get("last-modified"))) and mktime_tz(sent) < time.time() - 5:
        versions = versions or [marks["last-modified"]]
    return digest(info.get("size"), versions) if versions else ""


def _remote(url: str, settings: Files) -> tuple[list[Found], bool]:
    options = {key: value.get_secret_value() for key, value in settings.storage_options.items()}
    try:
        filesystem, paths, named = remote_files(url, options)
    except Exception as error:  # Each filesystem raises its own kinds.
        problem = without_credentials(f"Cannot list {url}: {error}", url)
        raise DataprepError(printable(problem)) from None

    def label(path: str) -> str:
        name = url if named else filesystem.unstrip_protocol(path)
        return printable(public_location(name))

    files = [
        Found(label(p), p, filesystem, _remote_stamp(info), url, info.get("size"))
        for p, info in paths.items()
    ]
    return files, named


def _hub(hub: Hub, folder: Path) -> Listing:
    split = prepared_split(hub, folder)
    files = [
        _local_file(f"{hub.id}/{hub.split}-{index:05}.arrow", Path(path))
        for index, path in enumerate(split.files)
    ]
    return Listing(files, commit=split.commit)
