"""Files that a recipe names, such as templates and functions. A run reads each of them once.

A task's key hashes such a file, and the task then uses it. If each read the disk, an edit between
the two would store one text's result under the other's key. So both call `read_outside`:

    with OutsideFiles().active():
        key = digest(outside_hash(path))
        path.write_text("edited")
        read_outside(path)  # Still the bytes in the key.

A task on a worker gets a copy of all that its run has read, and can read nothing else.
"""

import errno
import io
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from hashlib import file_digest
from pathlib import Path

import xxhash

from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.file_stamp import Stamp, stamp_of
from dataprep_assets.text_decoding import text_stream

MAX_OUTSIDE_BYTES = 256 << 20

Watched = tuple[tuple[Path, str], ...]
"""Files that the user's code opens for itself, with their hashes."""


@dataclass(frozen=True)
class _Copy:
    content: bytes
    hash: str
    stamp: Stamp | None = None


@dataclass(frozen=True)
class OutsideFiles:
    """What one run has read."""

    copies: dict[Path, _Copy] = field(default_factory=dict)
    watched: dict[Path, tuple[str, Stamp | None]] = field(default_factory=dict)
    """The hash and stamp of each file that the user's code opens for itself."""
    sealed: bool = False
    started_ns: int = field(default_factory=time.time_ns)

    def next_look(self) -> "OutsideFiles":
        """For one who polls: it keeps what was read of each file that has not been written since.

        A file system's clock is coarse, so a file that was new when it was read is read again.
        """

        def has_rested(path: Path, stamp: Stamp | None) -> bool:
            return bool(stamp and stamp.is_reliable(self.started_ns) and stamp_of(path) == stamp)

        return OutsideFiles(
            {path: copy for path, copy in self.copies.items() if has_rested(path, copy.stamp)},
            {path: seen for path, seen in self.watched.items() if has_rested(path, seen[1])},
        )

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)


_ACTIVE: ContextVar[OutsideFiles | None] = ContextVar("outside_files", default=None)


def for_tasks() -> OutsideFiles | None:
    """What this run has read so far. Whatever a task's key hashes is among it."""
    files = _ACTIVE.get()
    return files and OutsideFiles(dict(files.copies), dict(files.watched), sealed=True)


def was_read(path: Path) -> bool:
    return path in (_ACTIVE.get() or OutsideFiles()).copies


def read_outside(path: Path) -> bytes:
    """A file's bytes as this run first saw them. Outside a run, as they are. Raises `OSError`."""
    return _copy(path).content


def read_outside_text(path: Path) -> str:
    """The same as UTF-8, with any line ending as a newline."""
    try:
        return text_stream(io.BytesIO(read_outside(path))).read()
    except UnicodeDecodeError:
        raise RecipeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_optional(path: Path) -> bytes:
    """As `read_outside`, but a file that was not there is empty for the rest of the run."""
    try:
        return read_outside(path)
    except FileNotFoundError:
        empty = _Copy(b"", xxhash.xxh3_128_hexdigest(b""))
        return (_ACTIVE.get() or OutsideFiles()).copies.setdefault(path, empty).content


def outside_hash(path: Path) -> str:
    """What the bytes of `read_outside` add to a key."""
    return _copy(path).hash


def _copy(path: Path) -> _Copy:
    files = _ACTIVE.get() or OutsideFiles()
    if path not in files.copies:
        if files.sealed:
            raise RuntimeError(f"A task reads {path}, which is no part of its key.")
        if _regular(path).st_size > MAX_OUTSIDE_BYTES:
            raise RecipeError(f"{path} is larger than {MAX_OUTSIDE_BYTES >> 20} MiB.")
        stamp, content = stamp_of(path), path.read_bytes()
        files.copies[path] = _Copy(content, xxhash.xxh3_128_hexdigest(content), stamp)
    return files.copies[path]


def watched_hash(path: Path) -> str:
    """What a file adds to a key if the user's code opens it, so that it cannot be handed a copy.

    From here on, a task of this run fails rather than finish after the file changed.
    """
    files = _ACTIVE.get() or OutsideFiles()
    if path not in files.watched:
        _regular(path)
        stamp = stamp_of(path)
        with path.open("rb") as file:
            files.watched[path] = file_digest(file, xxhash.xxh3_128).hexdigest(), stamp
    return files.watched[path][0]


def watched_files() -> Watched:
    files = _ACTIVE.get() or OutsideFiles()
    return tuple((path, content) for path, (content, _) in files.watched.items())


def refuse_changes() -> None:
    """Raise if a watched file was written to, even if it has been restored since."""
    for path, (_, stamp) in (_ACTIVE.get() or OutsideFiles()).watched.items():
        if stamp_of(path) != stamp:
            raise DataprepError(f"{path} changed during the run. Run again.")


def _regular(path: Path) -> os.stat_result:
    """Opening a pipe would wait for ever."""
    if not stat.S_ISREG((status := path.stat()).st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file", str(path))
    return status
