"""Proving that written Arrow files reopen as they were written."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dataprep_assets.storage.store import ArrowFile


class Validator:
    """Remembers the files that it found whole, for as long as nothing has touched them."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._whole: set[tuple[object, ...]] = set()

    def damaged(self, folder: Path, files: Sequence[ArrowFile]) -> dict[str, str]:
        """What is wrong with each file that is not whole."""
        states = {file: _state(folder, file) for file in files}
        due = [file for file, state in states.items() if state not in self._whole]
        with ThreadPoolExecutor(self._threads) as threads:
            found = dict(zip(due, threads.map(lambda file: file.damage(folder), due), strict=True))
        self._whole.update(states[file] for file, damage in found.items() if not damage)
        return {file.name: damage for file, damage in found.items() if damage}


def _state(folder: Path, file: ArrowFile) -> tuple[object, ...]:
    try:
        stat = (folder / file.name).stat()
    except OSError:
        return (file,)
    return (file, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
