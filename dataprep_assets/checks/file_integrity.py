"""Proving that written files reopen as they were written."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from dataprep_assets.builds.manifest import FileHash
from dataprep_assets.cache.files import hash_once
from dataprep_assets.cache.store import ArrowFile
from dataprep_assets.execution.tasks import Runner
from dataprep_assets.file_stamp import Stamp, stamp_of

Listed = ArrowFile | FileHash
_WORTH_A_WORKER = 1 << 20
"""The bytes from which validating a file takes longer than handing it over."""


class Validator:
    """Remembers the files that it found whole, for as long as nothing has touched them."""

    def __init__(self, runner: Runner, proven: Iterable[ArrowFile] = ()) -> None:
        """`proven` files passed full validation once, so their checksum proves all the rest."""
        self._runner, self._proven = runner, {file.checksum for file in proven}
        self._whole: set[tuple[Listed, Stamp | None]] = set()

    def damaged(self, folder: Path, files: Sequence[Listed]) -> dict[str, str]:
        """What is wrong with each file that is not whole."""
        states = {file: (file, stamp_of(folder / file.name)) for file in files}
        due = [file for file, state in states.items() if state not in self._whole]
        new = [file for file in due if file.checksum not in self._proven]
        large = [file for file in new if file.size >= _WORTH_A_WORKER]
        calls = [(file.name, _damage, (folder, file, False)) for file in large]
        found = dict(zip(large, self._runner.each("validating files", calls), strict=True))
        for file in due:
            if file not in found:
                found[file] = _damage(folder, file, file.checksum in self._proven)
        self._whole.update(states[file] for file, damage in found.items() if not damage)
        return {file.name: damage for file in due if (damage := found[file])}


def _damage(folder: Path, file: Listed, proven: bool) -> str | None:
    path = folder / file.name
    if not path.is_file():
        return "the file is missing"
    if isinstance(file, FileHash):
        return None if hash_once(path) == file.checksum else "its checksum is not the one written"
    return None if proven and hash_once(path) == file.checksum else file.damage(folder)
