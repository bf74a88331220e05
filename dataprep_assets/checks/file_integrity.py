"""Proving that written files reopen as they were written."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dataprep_assets.builds.manifest import FileHash
from dataprep_assets.cache.files import hash_file
from dataprep_assets.cache.store import ArrowFile

Listed = ArrowFile | FileHash
_WORTH_THREADS = 4 << 20
"""Fewer bytes are read sooner than a thread starts."""


class Validator:
    """Remembers the files that it found whole, for as long as nothing has touched them."""

    def __init__(self, threads: int, proven: Iterable[ArrowFile] = ()) -> None:
        """`proven` files passed full validation once, so their checksum proves all the rest."""
        self._threads, self._proven = threads, {file.checksum for file in proven}
        self._whole: set[tuple[object, ...]] = set()

    def damaged(self, folder: Path, files: Sequence[Listed]) -> dict[str, str]:
        """What is wrong with each file that is not whole."""
        states = {file: _state(folder, file) for file in files}
        due = [file for file, state in states.items() if state not in self._whole]
        with ThreadPoolExecutor(self._threads) as threads:
            each = threads.map if sum(file.size for file in due) > _WORTH_THREADS else map
            damages = each(lambda file: self._damage(folder, file), due)
            found = dict(zip(due, damages, strict=True))
        self._whole.update(states[file] for file, damage in found.items() if not damage)
        return {file.name: damage for file, damage in found.items() if damage}

    def _damage(self, folder: Path, file: Listed) -> str | None:
        path = folder / file.name
        if not path.is_file():
            return "the file is missing"
        if isinstance(file, FileHash):
            same = hash_file(path) == file.checksum
            return None if same else "its checksum is not the one written"
        if file.checksum in self._proven and hash_file(path) == file.checksum:
            return None
        return file.damage(folder)


def _state(folder: Path, file: Listed) -> tuple[object, ...]:
    try:
        stat = (folder / file.name).stat()
    except OSError:
        return (file,)
    return (file, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
