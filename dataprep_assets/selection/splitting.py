"""Which side each example is on. A row's side depends on its own key and the seed alone."""

import numpy as np

from dataprep_assets.annotations.hashing import Hashes, splitmix64
from dataprep_assets.cache.arrow import Flags
from dataprep_assets.causes import Cause
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.selection.example_pool import ExamplePool


def assigned_to(side: str, recipe: Recipe, pool: ExamplePool) -> Flags:
    """The examples whose whole source is on one side."""
    return np.array([source.split == side for source in recipe.sources])[pool.source]


def split(recipe: Recipe, pool: ExamplePool, keys: Hashes) -> Flags:
    """Which examples go to validation. A validation source evicts other rows with its keys."""
    assigned = assigned_to("validation", recipe, pool)
    holders = np.flatnonzero(assigned & pool.kept)
    held, first = np.unique(keys[holders], return_index=True)
    evicted = np.isin(keys, held) & ~assigned
    others = np.full(len(keys), -1)
    others[evicted] = holders[first[np.searchsorted(held, keys[evicted])]]
    cause = Cause("has the split key of {related}, which is in validation")
    pool.give_way(others, Reason.IN_VALIDATION, cause)
    drawn = splitmix64(keys, recipe.seed) < np.uint64(int(recipe.validation * 2**64))
    pinned = np.isin(keys, keys[assigned_to("train", recipe, pool) & pool.kept])
    validation: Flags = assigned | (drawn & ~pinned)
    return validation
