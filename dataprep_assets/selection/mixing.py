"""Mixing: the copies of each training example, by caps, repeats, shares and then the budget."""

import numpy as np

from dataprep_assets.cache.arrow import Flags, Ints
from dataprep_assets.causes import Cause
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.selection.budget import cut_to_budget
from dataprep_assets.selection.caps import within_cap
from dataprep_assets.selection.example_pool import ExamplePool

MAX_EXAMPLES = 500_000_000
"""Their order alone takes gigabytes."""


def mix(recipe: Recipe, pool: ExamplePool, training: Flags) -> Ints:
    """The copies of each example. Rows are chosen in a seeded random order."""
    copies = (training & pool.kept).astype(np.int32)
    if recipe.budget or any(s.cap or s.share or s.repeat != 1 for s in recipe.sources):
        mixer = _Mixer(pool, copies, recipe.seed)
        for number, source in enumerate(recipe.sources):
            mixer.cap_and_repeat(source, pool.source == number)
        if any(source.share for source in recipe.sources):
            mixer.share(recipe)
        if (total := int(copies.sum(dtype=np.int64))) > max(MAX_EXAMPLES, len(copies)):
            raise RecipeError(
                f"`repeat` asks for {total:,} examples, and can give at most {MAX_EXAMPLES:,}."
            )
        if recipe.budget and total:
            return cut_to_budget(pool, copies, mixer.random_keys, recipe.budget)
    return copies


class _Mixer:
    """Changes `copies` in place, and tells the pool of each example that falls to none."""

    def __init__(self, pool: ExamplePool, copies: Ints, seed: int) -> None:
        self.pool, self.copies = pool, copies
        # Not the shuffle's keys, or a capped source would crowd the start of the split.
        self.random_keys = pool.random_keys(seed + 1)
        self.one_per_row = np.zeros(len(copies), np.int8)
        self.one_per_row[pool.first_of_rows(copies > 0)] = 1

    def cap_and_repeat(self, source: Source, members: Flags) -> None:
        if source.cap:
            chosen = within_cap(self.pool, source, members & (self.copies > 0), self.random_keys)
            per = f" for its `{source.cap_per}`" if source.cap_per else ""
            self._keep_only(
                members, chosen, Cause(note=f"past `cap: {source.cap}`{per}", key="cap")
            )
        members = members & (self.copies > 0)
        whole, fraction = divmod(source.repeat, 1)
        extra = np.zeros(len(members), bool)
        if fraction:
            rows = self.one_per_row[members].sum(dtype=np.int64)
            extra = self._sample(members, self.one_per_row, fraction * rows)
        if not whole:
            self._keep_only(
                members, extra, Cause(note=f"left out by `repeat: {source.repeat:g}`", key="repeat")
            )
        self.copies[members] = int(whole) + extra[members]

    def share(self, recipe: Recipe) -> None:
        """The scarcest source is used whole and the others are cut to match: nothing repeats."""
        pool, sources = self.pool, enumerate(recipe.sources)
        groups = [(s.name, s.share, pool.source == number) for number, s in sources if s.share]
        others = (self.copies > 0) & np.array([not s.share for s in recipe.sources])[pool.source]
        if others.any():
            groups.append(("the other sources", 1 - sum(share for _, share, _ in groups), others))
        weights = self.copies.astype(np.int64)
        if recipe.mix_by == "trained_tokens":
            weights *= pool.trained
        total = min(weights[members].sum() / share for _, share, members in groups)
        for name, _, members in groups:
            if not weights[members].any():
                raise DataprepError(
                    f"`{name}` has no training row left to fill its `share` with. "
                    "Loosen the settings that removed its rows, or take the source out."
                )
        for name, share, members in groups:
            chosen = self._sample(members, weights, share * total)
            self._keep_only(
                members,
                chosen,
                Cause(note=f"past the share of {share:.1%} for {name}", key="share"),
            )

    def _sample(self, members: Flags, weights: Ints, amount: float) -> Flags:
        """The first rows in the random order whose weights come nearest to an amount."""
        indexes = np.flatnonzero(members & (self.copies > 0))
        _, rank = np.unique(self.random_keys[indexes], return_inverse=True)
        reached = np.cumsum(np.concatenate([[0], np.bincount(rank, weights[indexes])]))
        chosen = np.zeros(len(members), bool)
        chosen[indexes] = rank < np.abs(reached - amount).argmin()
        return chosen

    def _keep_only(self, members: Flags, chosen: Flags, cause: Cause) -> None:
        dropped = members & ~chosen & (self.copies > 0)
        self.pool.remove(dropped, Reason.CAPPED, cause)
        self.copies[dropped] = 0
