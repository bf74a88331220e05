"""The date since which a recipe has used its `exclude_from` lists. `gc` erases what is older."""

import time
from pathlib import Path

from pydantic import BaseModel, ValidationError

from dataprep_assets.cache.files import write_atomically
from dataprep_assets.conversations.rules.exclusion_lists import exclusion_hashes
from dataprep_assets.recipe.model import Recipe

_FILE_NAME = "exclusions.json"


class ExclusionNote(BaseModel, frozen=True):
    lists: dict[str, dict[str, str]]
    """For each source and column, a hash of its list."""
    since: float
    builds: list[str] = []
    """The builds that have been published with these lists."""
    erased: bool = False
    """Whether `gc` has removed what is older."""

    @classmethod
    def read(cls, folder: Path) -> "ExclusionNote | None":
        try:
            return cls.model_validate_json((folder / _FILE_NAME).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def write(self, folder: Path) -> None:
        write_atomically(folder / _FILE_NAME, self.model_dump_json())


def current_lists(recipe: Recipe) -> dict[str, dict[str, str]]:
    """Of the sources that exclude anything."""
    lists = {s.name: exclusion_hashes(s.filters, recipe.folder) for s in recipe.sources}
    return {name: hashes for name, hashes in lists.items() if any(hashes.values())}


def note_publication(recipe: Recipe, folder: Path, build: str) -> None:
    lists, note = current_lists(recipe), ExclusionNote.read(folder)
    if not (lists or note):
        return
    if not note or note.lists != lists:
        note = ExclusionNote(lists=lists, since=time.time())
    if build not in note.builds:
        note.model_copy(update={"builds": [*note.builds, build]}).write(folder)
