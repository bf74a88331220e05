"""Syncing files to disk, so that they survive a power cut."""

import errno
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path


def sync(files: Sequence[Path], root: Path) -> None:
    """Sync some files, and then each folder from theirs up to `root`, which holds their names."""
    inner = {folder for file in files for folder in file.parents if root in folder.parents}
    for path in (*files, *sorted(inner, reverse=True), root):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some mounts cannot sync at all.
                raise
        finally:
            os.close(descriptor)


@contextmanager
def syncing_meanwhile(folder: Path) -> Iterator[None]:
    """The disk takes a folder's Arrow files during this block, so a later `sync` need not wait."""
    with ThreadPoolExecutor(1) as thread:
        synced = thread.submit(sync, list(folder.rglob("*.arrow")), folder)
        yield
        synced.result()  # A second `fsync` would not report a failed write again.
