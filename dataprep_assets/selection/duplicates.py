"""Exact duplicates, across sources. The earliest row is kept."""

import numpy as np

from dataprep_assets.annotations.row_keys import RowKeys
from dataprep_assets.cache.arrow import Flags, Ints
from dataprep_assets.causes import Cause
from dataprep_assets.reasons import Reason
from dataprep_assets.selection.example_pool import ExamplePool


def in_order(pool: ExamplePool, preferred: Flags) -> Ints:
    """One example for each kept row, those of preferred sources first."""
    rows = pool.first_of_rows(pool.kept).astype(np.int32)
    return rows[np.argsort(~preferred[rows], kind="stable")]


def remove_exact(pool: ExamplePool, preferred: Flags) -> None:
    rows = in_order(pool, preferred)
    high, low = (pool.annotation(RowKeys.name, f"content_{h}")[rows] for h in ("high", "low"))
    order = np.lexsort((low, high))  # Stable, so each run of copies starts with the one to keep.
    copy = np.zeros(len(rows), bool)
    copy[1:] = (np.diff(high[order]) == 0) & (np.diff(low[order]) == 0)
    rows = rows[order]
    original = np.full(len(pool.source_row), -1, np.int32)
    original[pool.source_row[rows[copy]]] = rows[~copy][np.cumsum(~copy, dtype=np.int32)[copy] - 1]
    pool.give_way(original[pool.source_row], Reason.DUPLICATE, Cause("same as {related}"))
