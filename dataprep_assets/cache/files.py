"""Hashing files, and writing them so that they appear whole or not at all."""

import json
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import xxhash
from pydantic import BaseModel

from dataprep_assets.file_stamp import Stamp, stamp_of

_PARTIAL = re.compile(r"\.(.+)\.[0-9a-f]{12}\.partial")


def digest(*parts: object) -> str:
    """Hash JSON-like values. Key order counts, since it can change a rendered text."""
    text = json.dumps(parts, separators=(",", ":"), default=_plain)
    return xxhash.xxh3_128_hexdigest(text.encode())


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise TypeError(type(value))


def hash_file(path: Path, start: int = 0, size: int | None = None) -> str:
    """The XXH3-128 hash of a file, or of a range of its bytes."""
    hasher = xxhash.xxh3_128()
    left = path.stat().st_size - start if size is None else size
    block = memoryview(bytearray(min(left, 1 << 18)))
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        while count := file.readinto(block[:left]):
            hasher.update(block[:count])
            left -= count
    return hasher.hexdigest()


def hash_once(path: Path, start: int = 0, size: int | None = None) -> str:
    """`hash_file`, but a process does not read a file again that nothing has written to since."""
    if (stamp := stamp_of(path)) and stamp.is_reliable(time.time_ns()):
        return _hash_at(stamp, path, start, size)
    return hash_file(path, start, size)


@lru_cache(maxsize=1 << 14)
def _hash_at(stamp: Stamp, path: Path, start: int, size: int | None) -> str:
    return hash_file(path, start, size)


def partial_name(path: Path) -> Path:
    """A hidden name for `path` to have while it is being written."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}.partial")


def final_name(path: Path) -> str | None:
    """The name that a partial file was to get. `None` for any other file."""
    return match[1] if (match := _PARTIAL.fullmatch(path.name)) else None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = partial_name(path)
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_checked(path: Path, model: BaseModel) -> None:
    """Write JSON whose first key is a checksum of the rest: `{"checksum":"3fa1…","rows":7}`."""
    rest = model.model_dump_json()[1:]
    write_atomically(path, _checksum_entry(rest.encode()) + rest)


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` wrote, unless it is missing, unreadable or altered."""
    try:
        entry, comma, rest = (content := path.read_bytes()).partition(b",")
    except OSError:
        return None
    return content if entry + comma == _checksum_entry(rest).encode() else None


def _checksum_entry(rest: bytes) -> str:
    return f'{{"checksum":"{xxhash.xxh3_64_hexdigest(rest)}",'
