"""The files under a local folder or glob. Links are followed, but never in circles."""

import glob
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from dataprep_assets.cache.saved_dataset import INFO_FILE, SPLITS_FILE, STATE_FILE, listed_names
from dataprep_assets.errors import DataprepError
from dataprep_assets.quoting import printable


def is_hidden(path: str | Path, pattern: str | Path = "") -> bool:
    """Whether a path is hidden in a part that its folder or glob does not spell out."""
    spelled = len(list(takewhile(lambda part: not glob.has_magic(part), Path(pattern).parts)))
    return any(part.startswith((".", "~$", "__MACOSX")) for part in Path(path).parts[spelled:])


def files_under(root: Path) -> list[Path]:
    """A folder's files in the order of their paths. Of a saved data set, those that it lists."""
    placed: list[tuple[Path, int, Path]] = []
    for folder, entries in _walk(root, stop_at_saved=True):
        if _is_saved(folder):
            placed += [(folder, index, file) for index, file in enumerate(_saved_files(folder))]
        placed += [(entry, 0, entry) for entry in entries]
    return [file for *_, file in sorted(placed)]


def files_matching(pattern: Path, folder: Path) -> list[Path]:
    """The files that a glob matches, and those under the folders that it matches."""
    matches = sorted(str(m) for m in _matches(pattern, folder) if not is_hidden(m, pattern))
    paths = (folder / match for match in matches)
    return [file for path in paths for file in (files_under(path) if path.is_dir() else [path])]


def _matches(pattern: Path, folder: Path) -> Iterator[Path]:
    """As `glob` gives them, except that its `**` follows a link to `.` round and round."""
    parts = pattern.parts
    if "**" not in parts:
        matches = map(Path, glob.glob(str(pattern), root_dir=folder))  # noqa: PTH207
        by_wildcard = glob.has_magic(pattern.name)
        yield from (m for m in matches if not (by_wildcard and _leads_back(folder / m)))
        return
    before, after = parts[: parts.index("**")], parts[parts.index("**") + 1 :]
    for start in _matches(Path(*before), folder) if before else [Path()]:
        if not after:
            yield start
        elif (root := folder / start).is_dir():
            for below, _ in _walk(root, stop_at_saved=False):
                inside = start / below.relative_to(root)
                yield from (inside / match for match in _matches(Path(*after), below))


def _walk(root: Path, *, stop_at_saved: bool) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder once, with its files. A link comes last, so a folder keeps its own name."""
    seen: set[Path] = set()
    folders, links = [root], list[Path]()
    while folders or links:
        folder = folders.pop() if folders else links.pop(0)
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        files: list[Path] = []
        for entry in [] if stop_at_saved and _is_saved(folder) else sorted(folder.iterdir()):
            if is_hidden(entry.name) or _leads_back(entry):
                continue
            kind = files if not entry.is_dir() else links if entry.is_symlink() else folders
            kind.append(entry)
        yield folder, files


def _leads_back(path: Path) -> bool:
    """Whether it is a link to a folder that it lies in."""
    if not (path.is_symlink() and path.is_dir()):
        return False
    return path.parent.resolve().is_relative_to(path.resolve())


def _is_saved(folder: Path) -> bool:
    is_split = (folder / STATE_FILE).is_file() and (folder / INFO_FILE).is_file()
    return is_split or (folder / SPLITS_FILE).is_file()


def _saved_files(folder: Path) -> list[Path]:
    index = folder / (SPLITS_FILE if (folder / SPLITS_FILE).is_file() else STATE_FILE)
    if not (names := listed_names(index, index.read_bytes())):
        raise DataprepError(f"{printable(str(index))} is damaged: it lists nothing. Save it again.")
    if index.name == STATE_FILE:
        return [folder / name for name in names]
    if len(names) > 1:
        raise DataprepError(
            printable(
                f"{folder} holds the splits {', '.join(names)}. Point `path` at one of them, "
                f"such as {folder.name}/{names[0]}."
            )
        )
    return files_under(folder / names[0])
