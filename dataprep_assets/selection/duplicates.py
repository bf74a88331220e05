"""Exact and near duplicates, across sources. The earliest row is kept, unless one continues it."""

import numpy as np

from dataprep_assets.annotations.minhash import MinHashBands, band_columns
from dataprep_assets.annotations.row_keys import RowKeys
from dataprep_assets.cache.arrow import Flags, Ints, ragged
from dataprep_assets.reasons import Reason
from dataprep_assets.selection.example_pool import ExamplePool
from dataprep_assets.selection.lsh_buckets import Buckets

COMPARISONS = 32
"""The most kept rows that one row is compared with: those with which it shares most bands."""
_BEGINNING = 0.9
"""The share of a row's n-grams that a row with more turns must have to count as continuing it."""


def _in_order(pool: ExamplePool, preferred: Flags) -> Ints:
    """One example for each kept row, those of preferred sources first."""
    rows = pool.first_of_rows(pool.kept).astype(np.int32)
    return rows[np.argsort(~preferred[rows], kind="stable")]


def remove_exact(pool: ExamplePool, preferred: Flags) -> None:
    rows = _in_order(pool, preferred)
    high, low = (pool.annotation(RowKeys.name, f"content_{h}")[rows] for h in ("high", "low"))
    order = np.lexsort((low, high))  # Stable, so each run of copies starts with the one to keep.
    copy = np.zeros(len(rows), bool)
    copy[1:] = (np.diff(high[order]) == 0) & (np.diff(low[order]) == 0)
    rows = rows[order]
    original = np.full(len(pool.source_row), -1, np.int32)
    original[pool.source_row[rows[copy]]] = rows[~copy][np.cumsum(~copy, dtype=np.int32)[copy] - 1]

    def detail(example: int) -> str:
        return f"same as {pool.origin(original[pool.source_row[example]])}"

    pool.remove(original[pool.source_row] >= 0, Reason.DUPLICATE, detail)


def remove_near(pool: ExamplePool, threshold: float, preferred: Flags) -> None:
    """MinHash bands propose pairs, and the exact Jaccard similarity decides."""
    name = MinHashBands.name
    shingles = [ragged(table["shingles"]) for table in pool.annotation_tables(name)]
    positions, rows = pool.positions, _in_order(pool, preferred)
    rows = rows[pool.annotation(name, "has_words")[rows]]
    buckets = Buckets(band[rows] for band in pool.annotations(name, band_columns(threshold)))

    def shingles_of(example: int) -> Ints:
        values, offsets = shingles[pool.group[example]]
        return np.asarray(values[offsets[positions[example]] : offsets[positions[example] + 1]])

    turns = pool.annotation(name, "turns")
    original = np.full(len(pool.source_row), -1, np.int32)
    similarity = np.zeros(len(pool.source_row), np.float32)
    for index, own_buckets in buckets.shared():
        example = rows[index]
        for other in buckets.neighbours(own_buckets)[:COMPARISONS]:
            own, theirs = shingles_of(example), shingles_of(other)
            common = len(np.intersect1d(own, theirs, assume_unique=True))
            if (score := common / (len(own) + len(theirs) - common)) < threshold:
                continue
            # A chat is no copy of its own beginning, which is the one to go.
            continues = turns[example] > turns[other] and common >= len(theirs) * _BEGINNING
            if not continues or preferred[other] > preferred[example]:
                original[pool.source_row[example]] = other
                similarity[pool.source_row[example]] = score
                break
            if original[pool.source_row[other]] < 0:
                original[pool.source_row[other]] = example
                similarity[pool.source_row[other]] = score
        else:
            buckets.keep(example, own_buckets)

    def detail(example: int) -> str:
        row = pool.source_row[example]
        return f"{similarity[row]:.0%} like {pool.origin(original[row])}"

    pool.remove(original[pool.source_row] >= 0, Reason.NEAR_DUPLICATE, detail)
