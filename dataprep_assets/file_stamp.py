"""A local file's stamp: what `stat` tells of it that changes with any write."""

import time
from pathlib import Path
from typing import NamedTuple

_COARSEST_CLOCK_SECONDS = 3


class Stamp(NamedTuple):
    inode: int
    size: int
    modified_ns: int
    changed_ns: int
    """No program can set this one back, as a copy does with the modification time."""

    def is_reliable(self, taken_ns: int) -> bool:
        """Whether each write after it was taken changes it. One in the same instant may not."""
        return taken_ns - self.changed_ns > _COARSEST_CLOCK_SECONDS * 1e9

    @property
    def age(self) -> float:
        """The seconds since the file was written, by a clock that may run ahead of ours."""
        return min(abs(time.time() - ns / 1e9) for ns in (self.modified_ns, self.changed_ns))


def stamp_of(path: Path) -> Stamp | None:
    """`None` for a file that is missing or out of reach."""
    try:
        status = path.stat()
    except OSError:
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
