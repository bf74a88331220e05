"""The manifest's counts of rows, examples and tokens, by split and by source."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from dataprep_assets.builds.inputs import PreparedSource
from dataprep_assets.builds.manifest import Amount, SourceCounts, Split
from dataprep_assets.cache.arrow import Ints
from dataprep_assets.cache.store import ArrowFile
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.selection.arrangement import Arrangement
from dataprep_assets.selection.example_pool import ExamplePool


def count_splits(
    pool: ExamplePool, splits: dict[str, Arrangement], data: dict[str, list[ArrowFile]]
) -> dict[str, Split]:
    return {
        name: Split(rows=len(own.rows) - 1, data=data[name], **dict(_amount(pool, own.examples)))
        for name, own in splits.items()
    }


def count_sources(
    recipe: Recipe,
    sources: Sequence[PreparedSource],
    pool: ExamplePool,
    splits: dict[str, Arrangement],
    rejected: Mapping[str, Counter[str]],
) -> dict[str, SourceCounts]:
    measure = "examples" if recipe.mix_by == "rows" else recipe.mix_by
    total = getattr(_amount(pool, splits["train"].examples), measure)
    kept, before_budget = (
        np.bincount(pool.source[pool.first_of_rows(examples)], minlength=len(sources))
        for examples in (pool.kept, pool.kept | pool.past_budget)
    )
    counts = {}
    for number, prepared in enumerate(sources):
        amounts = {
            name: _amount(pool, own.examples[pool.source[own.examples] == number])
            for name, own in splits.items()
        }
        final = {
            "rows_kept": int(kept[number]),
            "rows_past_budget": int(before_budget[number] - kept[number]),
            "rejected": dict(rejected[prepared.source.name].most_common()),
            "splits": amounts,
            "share_reached": getattr(amounts["train"], measure) / total,
        }
        counts[prepared.source.name] = prepared.counts().model_copy(update=final)
    return counts


def _amount(pool: ExamplePool, examples: Ints) -> Amount:
    return Amount(
        examples=len(examples),
        tokens=int(pool.tokens[examples].sum(dtype=np.int64)),
        trained_tokens=int(pool.trained[examples].sum(dtype=np.int64)),
    )
