"""Each file's size and content hash, in chunks that tasks can read."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.files import digest, hash_file, hash_once, partial_name
from dataprep_assets.cache.store import Receipt, Store, key_of
from dataprep_assets.errors import DataprepError
from dataprep_assets.file_stamp import stamp_of
from dataprep_assets.quoting import printable
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.secrets import first_line, public_location, without_credentials
from dataprep_assets.recipe.source import Files, Source
from dataprep_assets.sources.bundles import bundle_names
from dataprep_assets.sources.chunking import first_lines, line_chunks, seekable_by_line
from dataprep_assets.sources.listing import Found, find_files, suffixes
from dataprep_assets.sources.model import Chunk, Reader, SourceFile, SourceRecord
from dataprep_assets.sources.readers import READERS
from dataprep_assets.sources.readers.json_lines import holds_lines

_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5", b"\x50\x2a")
"""How gzip starts, and Zstandard with or without a skippable frame."""


class _Cut(NamedTuple):
    hash: str
    chunks: list[Chunk]
    bundle: str


class _Cuts(Receipt, frozen=True):
    """How the files of a `path` were last divided. Recipes that read it alike so share shards."""

    files: dict[str, _Cut] = {}


def fingerprint(recipe: Recipe, settings: Files, store: Store) -> SourceRecord:
    """Hash every byte, each time: names and timestamps prove nothing. Never raises for a file."""
    try:
        listing = find_files(settings, recipe.folder, recipe.output_folder)
    except (DataprepError, OSError) as error:
        return SourceRecord(problems=[str(error)])
    where = list(map(public_location, settings.path)), settings.hub and settings.hub.id
    key = cache_key(__name__, where, settings.file_type, settings.encoding, settings.field)
    old = (store.get(key, _Cuts) or _Cuts()).files
    hashed, problems = [], []
    for found in listing.files:
        try:
            hashed.append(_hashed(describe(found, settings, store), settings, old.get(found.label)))
        except DataprepError as error:
            problems.append(str(error))
    files = [file for file, _ in hashed]
    names = bundle_names(files, {label: cut.bundle for label, cut in old.items()})
    files = [file.model_copy(update={"bundle": n}) for file, n in zip(files, names, strict=True)]
    cuts = {
        file.label: _Cut(file.hash, file.chunks, file.bundle)
        for file, (_, lasting) in zip(files, hashed, strict=True)
        if lasting
    }
    if cuts != old:
        store.put(_Cuts(key=key, files=cuts))
    keys = [key, *(key_of(file.path.name) for file in files if file.path.parent == store.folder)]
    return SourceRecord(
        files=files,
        skipped=listing.skipped,
        problems=problems,
        commit=listing.commit,
        cache_keys=keys,
    )


def describe(found: Found, settings: Files, store: Store) -> SourceFile:
    """A file's true type and its size, with no hash or chunks yet. A remote one is fetched."""
    file_type, compression = suffixes(found.label)
    file_type = settings.file_type or file_type
    if file_type not in READERS:
        raise DataprepError(
            f"{found.label} is of no type that can be read ({', '.join(READERS)}). Convert it, "
            "or say what it is with `file_type:`."
        )
    with _reading(found.label):
        path = _download(found, settings, store) if found.filesystem else Path(found.location)
        if compression and found.filesystem:  # A server may send it as `Content-Encoding`.
            with path.open("rb") as download:
                compression = compression if download.read(2) in _COMPRESSED else None
        file = SourceFile(
            label=found.label,
            path=path,
            file_type=file_type,
            compression=compression,
            size=path.stat().st_size,
            hash="",
            chunks=[],
            stamp=found.stamp,
        )
        if READERS[file_type] not in (READERS["json"], READERS["jsonl"]):
            return file
        with Reader(file, file.whole, settings).open_text(newline="") as stream:
            stated = settings.file_type and file_type != "json"  # Lines of JSON are JSON too.
            lines = stated or (not settings.field and holds_lines(stream.read(1 << 20), file_type))
        file = file.model_copy(update={"file_type": "jsonl" if lines else "json"})
        if seekable_by_line(file, settings):
            return file.model_copy(update={"first_lines": first_lines(file)})
    return file


@contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataprepError(without_credentials(f"Cannot read {label}: {cause}")) from None


def _hashed(file: SourceFile, settings: Files, old: _Cut | None) -> tuple[SourceFile, bool]:
    """The file with its hash and chunks, and whether those were seen to be of the same bytes."""
    with _reading(file.label):
        file, lasting = file.model_copy(update={"hash": hash_file(file.path, 0, file.size)}), True
        if not (file.size and seekable_by_line(file, settings)):
            chunks = [file.whole]
        elif old and old.hash == file.hash:
            chunks = old.chunks
        else:
            chunks = line_chunks(file, old.chunks if old else [])
            again = hash_file(file.path, 0, file.size) if chunks[1:] else chunks[0].hash
            lasting = again == file.hash
    return file.model_copy(update={"chunks": chunks}), lasting


def _download(found: Found, settings: Files, store: Store) -> Path:
    """Copy a remote file into the store, under its content's hash.

    A source that redacts deletes its copy once it is read, so it shares that with no other.
    """
    owner = settings.name if isinstance(settings, Source) and settings.screen.redacted else ""
    store.folder.mkdir(parents=True, exist_ok=True)
    temporary = partial_name(store.folder / digest(os.getpid()))
    try:
        with found.open_remote() as remote, temporary.open("wb") as local:
            shutil.copyfileobj(remote, local, 1 << 20)
        return temporary.replace(store.folder / f"{digest(hash_file(temporary), owner)}.download")
    except Exception as error:  # Each filesystem raises its own kinds.
        problem = first_line(error, found.url)
        raise DataprepError(f"Cannot read {found.label}: {printable(problem)}") from None
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def unchanged(file: SourceFile, chunk: Chunk) -> Iterator[None]:
    """Wraps reading, so that no result is stored under the hash of other bytes."""
    before = stamp_of(file.path)
    try:
        yield
    finally:
        after = stamp_of(file.path)
        # Lines appended after a finished one do no harm: the next run takes them. Any other write
        # does, even of the same bytes, since the file may have been read while it was half there.
        if (
            not (before and after)
            or after.size < before.size
            or (after.size == before.size and after.modified_ns != before.modified_ns)
            or (not chunk.ends_line and after.size != file.size)
            or hash_once(file.path, chunk.start, chunk.size) != chunk.hash
        ):
            raise DataprepError(
                f"{file.label} changed after it was fingerprinted. Run again, starting from its "
                "source asset, once it is fully written."
            ) from None
