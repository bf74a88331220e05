"""The budget: all training examples take turns in one order, and it keeps the first that fit.

The order does not depend on the budget, so a smaller one's examples are among a larger one's.
"""

import numpy as np

from dataprep_assets.annotations.hashing import Hashes
from dataprep_assets.cache.arrow import Ints, offsets_of
from dataprep_assets.causes import Cause
from dataprep_assets.errors import DataprepError
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.model import Budget
from dataprep_assets.selection.example_pool import ExamplePool


def cut_to_budget(pool: ExamplePool, copies: Ints, random_keys: Hashes, budget: Budget) -> Ints:
    """The copies that remain of each example. The pool is told of those that fall to none."""
    ((unit, limit),) = budget.model_dump(exclude_none=True).items()
    sizes = {"rows": np.ones_like(copies), "tokens": pool.tokens, "trained_tokens": pool.trained}
    order = in_proportion(copies, pool.source, random_keys, sizes[pool.recipe.mix_by])
    spent = np.cumsum(sizes[unit][order], dtype=np.int64)
    asked = f"`budget` of {limit:,} {unit.replace('_', ' ')}"
    if spent[-1] < limit:
        shares = " at these shares" * any(source.share for source in pool.recipe.sources)
        raise DataprepError(
            f"The data cannot fill the {asked}. The most that is possible{shares} is "
            f"{spent[-1]:,}. Lower the budget, or add data."
        )
    if spent[0] > limit:
        raise DataprepError(f"The {asked} holds no example. Raise it to at least {spent[0]:,}.")
    left = np.bincount(order[spent <= limit], minlength=len(copies))
    pool.past_budget = (copies > 0) & (left == 0)
    pool.remove(pool.past_budget, Reason.CAPPED, Cause(note=f"past the {asked}", key="budget"))
    return left


def in_proportion(copies: Ints, sources: Ints, random_keys: Hashes, weights: Ints) -> Ints:
    """Every copy of every example, so ordered that each beginning has the shares of the whole.

    A source gives its rows in random order, and all of them before a second copy of any. Sources
    `a` and `b` of four and two equal examples take the turns a, b, a, a, b, a.
    """
    examples = np.repeat(np.arange(len(copies)), copies)
    copy = np.arange(len(examples)) - offsets_of(copies)[examples]
    examples = examples[np.lexsort((random_keys[examples], copy, sources[examples]))]
    progress = []
    for own in np.split(examples, np.flatnonzero(np.diff(sources[examples])) + 1):
        weight = weights[own].clip(min=1).astype(np.int64)
        progress.append((weight.cumsum() - weight / 2) / weight.sum())
    return np.asarray(examples[np.argsort(np.concatenate(progress), kind="stable")])
