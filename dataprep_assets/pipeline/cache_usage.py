"""The unused files under `.dataprep/`: those that no recipe in the folder needs any more."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from dataprep_assets.cache.files import final_name
from dataprep_assets.cache.records import Record
from dataprep_assets.cache.store import key_of
from dataprep_assets.pipeline.graph import assets_of
from dataprep_assets.pipeline.state import (
    BLOCKED,
    JOURNAL,
    RECIPE_FILE,
    RECORDS,
    State,
    read_record,
)
from dataprep_assets.recipe.model import Recipe

_ENTRY = re.compile(r"[0-9a-f]{32}\.(json|\d+\.arrow|download)")


def unused_cache_files(recipe: Recipe) -> Iterator[Path]:
    """Only to be acted on while no run is live. Files that we did not write are never named.

    A stale record holds its shards too, so that undoing an edit costs nothing.
    """
    state = State(recipe)
    keys = {state.path(asset.key).stem for asset in assets_of(recipe)}
    needed = set[str]()
    for folder in sorted(state.folder.parent.iterdir()):
        is_own = folder == state.folder
        for path in _files(folder / RECORDS):
            held = _held_by(path)
            if path.stem in keys if is_own else _has_recipe(folder, recipe.work_path):
                needed.update(held or ())
            elif held is not None:
                yield path
    # Release 0.1 kept a cache for each recipe, which nothing reads now.
    yield from (p for p in _files(state.folder / "shards") if _is_entry(p) or final_name(p))
    entries = _files(state.store.folder)
    yield from filter(final_name, entries + _files(state.records))
    reports = {State(each).blocked for each in recipe.family}
    for folder in sorted(state.folder.glob(f"{BLOCKED}*")):
        yield from (path for path in _files(folder) if final_name(path) or folder not in reports)
    unused = [path for path in entries if _is_entry(path) and key_of(path.name) not in needed]
    # Receipts go first, so that none outlives its shards.
    yield from sorted(unused, key=lambda path: path.suffix != ".json")


def _held_by(path: Path) -> list[str] | None:
    """The keys that a record or a journal names. `None` for any other file."""
    if path.suffix == JOURNAL:
        return path.read_text(encoding="ascii", errors="replace").split()
    record = read_record(path, Record) if path.suffix == ".json" else None
    return record.cache_keys if record and record.settings else None


def _has_recipe(folder: Path, project: Path) -> bool:
    """Whether the recipe that last ran under a folder's name is still there."""
    noted = folder / RECIPE_FILE
    return not noted.exists() or (project / os.fsdecode(noted.read_bytes())).exists()


def _is_entry(path: Path) -> bool:
    return bool(_ENTRY.fullmatch(path.name))


def _files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("*")) if path.is_file() and not path.is_symlink()]
