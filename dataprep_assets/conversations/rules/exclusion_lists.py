"""The files of `filters.exclude_from`: plain text, with one value on each line."""

import re
from functools import lru_cache
from pathlib import Path

from dataprep_assets.cache.files import digest
from dataprep_assets.conversations.rules.listed_values import ListedValues
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.base import fold, user_path
from dataprep_assets.recipe.outside_files import read_outside_text
from dataprep_assets.recipe.shared import Filters

_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl")
_NOT_BARE = r'[\t\0]|^["\[{]|[,;]$|^[^#].*\s#\s'


def exclusion_lists(filters: Filters, folder: Path) -> dict[str, ListedValues]:
    """For each column, the values whose rows are left out."""
    return {column: listed for column, (listed, _) in _read_all(filters, folder).items()}


def exclusion_hashes(filters: Filters, folder: Path) -> dict[str, str]:
    """What each column's list adds to a key. Its order and its blank lines do not count."""
    return {column: content for column, (_, content) in _read_all(filters, folder).items()}


def _read_all(filters: Filters, folder: Path) -> dict[str, tuple[ListedValues, str]]:
    lists = {}
    for column, name in filters.exclude_from.items():
        path = folder / user_path(name)
        try:
            lists[column] = _parsed(read_outside_text(path), column, path)
        except OSError as error:
            raise RecipeError(
                f"`exclude_from` cannot read {path}: {error.strerror}. It may be empty, but has to "
                "exist."
            ) from None
    return lists


@lru_cache(maxsize=8)
def _parsed(text: str, column: str, path: Path) -> tuple[ListedValues, str]:
    """A line that holds several cells would match nothing, and so delete nobody. It is refused."""
    lines = [line.strip() for line in text.split("\n")]
    header = next(filter(None, lines), "")
    table = path.suffix.lower() in _TABLE_SUFFIXES or column in re.split("[,;|]", fold(header))
    for number, line in enumerate(lines, 1):
        if re.search(_NOT_BARE, line) or (table and re.search("[,;|]", line)):
            # The line is not quoted, since it would stay in the history of runs.
            raise RecipeError(
                f"{path}, line {number}: `exclude_from` needs one bare value on each line, in "
                "UTF-8, with no quotes, other cells or comment."
            )
    values = sorted(set(filter(None, lines)))
    return ListedValues(values), digest(values) if values else ""
