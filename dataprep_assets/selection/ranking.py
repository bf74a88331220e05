"""`rank`: of a source's rows with one prompt in one split, only the best answer stays."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.annotations.hashing import Hashes, splitmix64
from dataprep_assets.annotations.row_keys import RankKeys
from dataprep_assets.cache.arrow import Flags, Ints, to_numpy
from dataprep_assets.causes import Cause
from dataprep_assets.conversations.numbering import record_keys
from dataprep_assets.conversations.rules.column_filters import is_blank
from dataprep_assets.conversations.values import truth
from dataprep_assets.errors import RecipeError
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.ranges import number_in
from dataprep_assets.recipe.source import Rank
from dataprep_assets.selection.example_pool import ExamplePool
from dataprep_assets.selection.ranked_pairs import Sides, join_pairs
from dataprep_assets.selection.row_columns import column_values


def remove_outranked(pool: ExamplePool, splits: Ints) -> None:
    for number, source in enumerate(pool.recipe.sources):
        if source.rank and len(rows := pool.first_of_rows(pool.kept & (pool.source == number))):
            values = column_values(pool, source, rows, "rank.by", source.rank.by)
            _rank(pool, source.rank, rows, values, splits)


def _rank(pool: ExamplePool, rank: Rank, rows: Ints, values: list[Any], splits: Ints) -> None:
    def leave_out(some: Ints, why: str, key: str, reason: Reason = Reason.FILTERED) -> None:
        examples = np.isin(pool.source_row, pool.source_row[some])
        pool.remove(examples, reason, Cause(note=f"rank: {why}", key=key))

    scores, false = _scores(pool, rank, rows, values)
    prompts, contents, answered = _keys(pool, rows)
    leave_out(rows[np.isnan(scores)], f"it has no `{rank.by}`", "rank.by", Reason.MISSING_FIELD)
    leave_out(rows[~answered], "its last answer is left out", "rank")
    # Ties go by what a row says, so that the order of rows and files decides nothing.
    order = np.lexsort((splitmix64(contents, pool.recipe.seed), -scores, prompts, splits[rows]))
    order = order[pool.kept[rows[order]]]
    rows, scores, false, prompts = rows[order], scores[order], false[order], prompts[order]
    starts = np.ones(len(rows), bool)
    starts[1:] = (np.diff(prompts) != 0) | (np.diff(splits[rows]) != 0)
    best = np.flatnonzero(starts)[starts.cumsum() - 1]

    leave_out(rows[false[best]], f"the best `{rank.by}` for its prompt is false", "rank.by")
    if rank.min is not None:
        why = f"the best `{rank.by}` for its prompt is under {rank.min:.15g}"
        leave_out(rows[scores[best] < rank.min], why, "rank.min")
    if rank.keep == "pairs":
        worse = pool.kept[rows] & _apart(scores[best], scores, rank.margin)
        sides, pairs = Sides(pool), dict[int, int]()
        for chosen, other in zip(rows[best[worse]][::-1], rows[worse][::-1], strict=True):
            if chosen not in pairs and sides.make_a_pair(chosen, other):
                pairs[int(chosen)] = int(other)
        by = f" by at least {rank.margin:.15g}" * bool(rank.margin)
        why = f"no two different answers to its prompt differ in `{rank.by}`{by}"
        leave_out(rows[~np.isin(rows[best], [*pairs])], why, "rank.margin")
        chosen_rows, rejected_rows = np.array([*pairs.items()], np.int32).reshape(-1, 2).T
        cause = Cause("is the rejected answer in the pair of {related}", key="rank")
        pool.rows_give_way(rejected_rows, chosen_rows, Reason.OUTRANKED, cause)
        join_pairs(pool, pairs)
    cause = Cause("{related} has the same prompt, and wins by `{note}`", rank.by, key="rank")
    pool.rows_give_way(rows[~starts], rows[best[~starts]], Reason.OUTRANKED, cause)


def _apart(best: NDArray[Any], scores: NDArray[Any], margin: float) -> Flags:
    """0.3 and 0.1 are 0.2 apart, although their floats are a little less."""
    return np.asarray((scores < best) & (best - scores >= margin * (1 - 1e-9)))


def _scores(
    pool: ExamplePool, rank: Rank, rows: Ints, values: list[Any]
) -> tuple[NDArray[np.float64], Flags]:
    """Each row's number, which is NaN if it has none, and whether it stands for false."""
    scores, false = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
    for index, value in enumerate(values):
        if (number := number_in(value)) is not None and math.isfinite(number):
            scores[index] = number
        elif (flag := truth(value)) is not None:
            scores[index], false[index] = flag, not flag
        elif not is_blank(value):
            raise RecipeError(
                f"`rank` needs a number, true or false, but "
                f"{pool.naming(rows[index], Cause()).related} has {excerpt(value)} as its "
                f"`{rank.by}`. Correct it, or leave it out with `filters.exclude`."
            )
    return scores, false


def _keys(pool: ExamplePool, rows: Ints) -> tuple[Hashes, Hashes, Flags]:
    """The hashes of each row's prompt and content, and whether its last example is still there."""
    prompts, contents = np.zeros((2, len(pool.row)), np.uint64)
    last = np.zeros(len(pool.row), bool)
    for number in np.unique(pool.group[rows]).tolist():
        group, own = pool.groups[number], pool.span(number)
        assert group.tokens
        keys = pool.store.read(group.annotations[RankKeys.name]).take(pool.positions[own])
        prompts[own], contents[own] = to_numpy(keys["prompt"]), to_numpy(keys["content"])
        ends = np.diff(record_keys(pool.store.read(group.tokens)), append=-1) != 0
        last[own] = ends[pool.index[own]]
    answered = np.isin(pool.source_row[rows], pool.source_row[last & pool.kept])
    return prompts[rows], contents[rows], answered
