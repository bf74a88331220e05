"""Which rows a source's `cap` keeps."""

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.annotations.hashing import Hashes
from dataprep_assets.cache.arrow import Flags, Ints
from dataprep_assets.causes import Cause
from dataprep_assets.conversations.rules.column_filters import is_blank
from dataprep_assets.errors import RecipeError
from dataprep_assets.quoting import excerpt
from dataprep_assets.recipe.ranges import number_in
from dataprep_assets.recipe.source import Source
from dataprep_assets.selection.example_pool import ExamplePool
from dataprep_assets.selection.row_columns import column_values
from dataprep_assets.sources.ids import id_text


def within_cap(pool: ExamplePool, source: Source, members: Flags, random_keys: Hashes) -> Flags:
    """The members whose rows are among the first `cap` of their `cap_per` value.

    Rows are ranked by what `cap_prefer` names, highest first, and then by their random keys.
    """
    rows = pool.first_of_rows(members)
    if not len(rows):
        return members
    groups = _groups(pool, source, rows)
    order = np.lexsort((random_keys[rows], -merits(pool, source, members, rows), groups))
    rank = np.arange(len(rows)) - np.searchsorted(groups[order], groups[order])
    return members & np.isin(pool.source_row, pool.source_row[rows[order][rank < source.cap]])


def _groups(pool: ExamplePool, source: Source, rows: Ints) -> Ints:
    """A number for each row's value. Rows without one share a number."""
    if not source.cap_per:
        return np.zeros(len(rows), np.int64)
    numbers: dict[str, int] = {}
    values = column_values(pool, source, rows, "cap_per", source.cap_per)
    return np.array([numbers.setdefault(id_text(v).casefold(), len(numbers)) for v in values])


def merits(pool: ExamplePool, source: Source, members: Flags, rows: Ints) -> NDArray[np.float64]:
    """Higher is better. A row without the column comes last."""
    if not source.cap_prefer:
        return np.zeros(len(rows))
    if source.cap_prefer == "longest_answer":
        trained = np.bincount(pool.source_row[members], pool.trained[members])
        return trained[pool.source_row[rows]].astype(np.float64)
    merits = np.full(len(rows), -np.inf)
    for index, value in enumerate(
        column_values(pool, source, rows, "cap_prefer", source.cap_prefer)
    ):
        if (number := number_in(value)) is not None:
            merits[index] = number
        elif not is_blank(value):
            raise RecipeError(
                f"`cap_prefer` needs numbers, but {pool.naming(rows[index], Cause()).related} has "
                f"{excerpt(value)} as its `{source.cap_prefer}`."
            )
    return merits
