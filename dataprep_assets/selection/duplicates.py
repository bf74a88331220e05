"""Exact duplicates across sources, and equal prompts whose ground truths conflict."""

import numpy as np

from dataprep_assets.annotations.row_keys import RowKeys
from dataprep_assets.cache.arrow import Ints
from dataprep_assets.causes import Cause
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.selection.caps import merits
from dataprep_assets.selection.example_pool import ExamplePool


def precedence(recipe: Recipe, pool: ExamplePool, assigned: Ints, drawn: Ints) -> Ints:
    """One example for each kept row. Of rows that are alike, the one that comes first here stays.

    Rows that are assigned to a held-out split lead. Sources with one `cap_prefer` are ranked
    together by it, after any of their rows that the draw holds out. Else the earlier row leads.
    """
    rows = pool.first_of_rows(pool.kept).astype(np.int32)
    team, merit = pool.source[rows], np.zeros(len(rows))
    preferences = [source.cap_prefer for source in recipe.sources]
    for number, source in enumerate(recipe.sources):
        if source.cap_prefer and (own := pool.source[rows] == number).any():
            team[own] = preferences.index(source.cap_prefer)
            merit[own] = merits(pool, source, pool.kept, rows[own])
    ranked = np.array(list(map(bool, preferences)))[pool.source[rows]]
    order = np.lexsort((-merit, -drawn[rows] * ranked, team, -assigned[rows].clip(0)))
    return np.asarray(rows[order])


def _firsts(pool: ExamplePool, rows: Ints) -> Ints:
    """For each of some rows, the place among them of the first with its content."""
    high, low = (pool.annotation(RowKeys.name, f"content_{h}")[rows] for h in ("high", "low"))
    order = np.lexsort((low, high))  # Stable, so each run of copies starts with the first.
    starts = np.ones(len(rows), bool)
    starts[1:] = (np.diff(high[order]) != 0) | (np.diff(low[order]) != 0)
    firsts = np.empty(len(rows), np.int32)
    firsts[order] = order[starts][np.cumsum(starts, dtype=np.int32) - 1]
    return firsts


def remove_exact(pool: ExamplePool, rows: Ints) -> None:
    """`rows` are in their order of `precedence`."""
    originals = rows[_firsts(pool, rows)]
    copy = originals != rows
    pool.rows_give_way(rows[copy], originals[copy], Reason.DUPLICATE, Cause("same as {related}"))


def remove_conflicting(pool: ExamplePool) -> None:
    """Nothing tells which of a prompt's ground truths is right, so none of its rows stays."""
    truth = pool.annotation(RowKeys.name, "ground_truth")
    rows = pool.first_of_rows(pool.kept & (truth != 0))
    firsts = _firsts(pool, rows)
    dissents = truth[rows] != truth[rows[firsts]]
    dissenter = np.full(len(rows), -1)
    dissenter[firsts[dissents]] = rows[dissents]
    others = np.where(dissents, rows[firsts], dissenter[firsts])
    cause = Cause("{related} has the same prompt, and another ground truth")
    pool.rows_give_way(rows, others, Reason.CONFLICTING, cause)
