"""The split that a file's name or a row's column says a row is in."""

import re
from collections.abc import Collection
from functools import lru_cache
from os.path import commonprefix

from dataprep_assets.conversations.values import maybe_structured
from dataprep_assets.errors import DataprepError
from dataprep_assets.sources.model import Record

SPLITS = ("train", "validation", "test")
"""A split's number is its place here, so the higher of two is the more strictly held out."""
TRAIN, VALIDATION, TEST = range(3)
COLUMNS = frozenset({"split", "data_split", "dataset_split", "split_name", "partition"})
_HOLDERS = frozenset({"metadata", "meta", "extra_info"})
"""Objects whose key `split` counts too."""
PATHS = tuple(f"{holder}.split" for holder in sorted(_HOLDERS))
_KEYS = COLUMNS | _HOLDERS
_WORDS = (
    "train|training",
    "validation|valid|dev|val",
    "test|testing|eval|evaluation|holdout|held[-_ ]?out",
)
"""Those that `datasets` knows, and the last two."""
_NAMES = [re.compile(rf"(?i)(?<![^-._ 0-9/])({words})(?![^-._ 0-9/])") for words in _WORDS]


@lru_cache(maxsize=1024)
def _splits_in(name: str) -> list[int]:
    return [split for split, pattern in enumerate(_NAMES) if pattern.search(name)]


def split_of_row(record: Record) -> int | None:
    """The held-out split that a row's own column names."""
    if _KEYS.isdisjoint(record):
        return None
    holders = (maybe_structured(record[key]) for key in _HOLDERS.intersection(record))
    values = [record[key] for key in COLUMNS.intersection(record)]
    values += [holder.get("split") for holder in holders if isinstance(holder, dict)]
    names = (value for value in values if isinstance(value, str) and len(value) < 40)
    return max((split for name in names for split in _splits_in(name)), default=None) or None


def splits_of_files(labels: Collection[str]) -> dict[str, int]:
    """The held-out files among some, if their names differ in split.

    Only what stands below their common folder counts: `dev/a.csv` and `dev/b.csv` name none.
    """
    start = commonprefix(list(labels)).rfind("/") + 1
    named = {label: _splits_in(label[start:]) or [TRAIN] for label in labels}
    if len(set(map(tuple, named.values()))) < 2:
        return {}
    for label, splits in named.items():
        if len(splits) > 1:
            raise DataprepError(
                f"Which split is {label} in? Its name says "
                f"{' and '.join(SPLITS[split] for split in splits)}. Rename it, or make it a "
                "source of its own with a `split`. `split: train` on its source trains all files."
            )
    return {label: split for label, (split,) in named.items() if split != TRAIN}
