"""Leases, which tell a process that was killed from one that is merely slow.

A lease is a marker file whose holder also holds a lock, which the system frees however the process
ends. A marker with a free lock was therefore abandoned.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def lease(folder: Path, holder: str) -> Iterator[None]:
    """One holder may have several at once."""
    marker = folder / f"{holder}.{uuid.uuid4().hex}.running"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(marker.with_suffix(".lock"), thread_local=False):
            marker.touch()
            try:
                yield
            finally:
                marker.unlink(missing_ok=True)
    finally:
        marker.with_suffix(".lock").unlink(missing_ok=True)


def abandoned(folder: Path) -> set[str]:
    """The holders of abandoned leases, which are left as they are."""
    holders = set()
    for marker in folder.glob("*.running"):
        with suppress(Timeout), FileLock(marker.with_suffix(".lock"), blocking=False):
            holders |= {marker.name.partition(".")[0]} if marker.exists() else set()
    return holders


def clear_abandoned(folder: Path, report: Callable[[str], None] = lambda holder: None) -> int:
    """Report and remove each abandoned lease. Returns how many are still held."""
    held = 0
    for marker in folder.glob("*.running"):
        try:
            with FileLock(marker.with_suffix(".lock"), blocking=False):
                if marker.exists():  # Else it has just ended by itself.
                    report(marker.name.partition(".")[0])
                    marker.unlink(missing_ok=True)
            marker.with_suffix(".lock").unlink(missing_ok=True)
        except Timeout:
            held += 1
    return held
