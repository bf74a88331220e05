"""How many times each training example appears: caps, then repeats, then shares."""

import numpy as np

from dataprep_assets.errors import DataprepError
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.storage.arrow import Flags, Ints
from dataprep_assets.training_set.pool import Pool


def mix(recipe: Recipe, pool: Pool, training: Flags) -> Ints:
    """The copies of each example. Rows are chosen whole, by a lottery that the seed decides."""
    copies = (training & pool.alive).astype(np.int32)
    if not any(source.cap or source.share or source.repeat != 1 for source in recipe.sources):
        return copies
    lottery = pool.lottery(recipe.seed + 1)

    def first(members: Flags, weights: Ints, amount: float) -> Flags:
        """The luckiest rows among some examples whose weights come nearest to an amount."""
        indexes = np.flatnonzero(members & (copies > 0))
        _, rank = np.unique(lottery[indexes], return_inverse=True)
        reached = np.cumsum(np.concatenate([[0], np.bincount(rank, weights[indexes])]))
        chosen = np.zeros(len(members), bool)
        chosen[indexes] = rank < np.abs(reached - amount).argmin()
        return chosen

    def keep_only(members: Flags, chosen: Flags, why: str) -> None:
        pool.remove(members & ~chosen & (copies > 0), Reason.CAPPED, lambda example: why)
        copies[members & ~chosen] = 0

    one_per_row = np.zeros(len(copies), np.int32)
    one_per_row[pool.first_of_rows(copies > 0)] = 1
    for number, source in enumerate(recipe.sources):
        own = (pool.source == number) & (copies > 0)
        if source.cap:
            keep_only(own, first(own, one_per_row, source.cap), f"past `cap: {source.cap}`")
            own &= copies > 0
        whole, fraction = divmod(source.repeat, 1)
        extra = (
            first(own, one_per_row, fraction * one_per_row[own].sum()) if fraction else own & False
        )
        if not whole:
            keep_only(own, extra, f"left out by `repeat: {source.repeat:g}`")
        copies[own] = int(whole) + extra[own]

    shares = [(s.name, s.share, pool.source == n) for n, s in enumerate(recipe.sources) if s.share]
    if not shares:
        return copies
    others = (copies > 0) & ~np.any([members for _, _, members in shares], axis=0)
    if others.any():
        shares.append(("the other sources", 1 - sum(share for _, share, _ in shares), others))
    weights = copies.astype(np.int64) * (pool.trained if recipe.mix_by == "trained_tokens" else 1)
    # The scarcest source is used whole and the others are cut to match, so nothing is repeated.
    total = min(weights[members].sum() / share for _, share, members in shares)
    for name, share, members in shares:
        if not weights[members].any():
            raise DataprepError(f"`{name}` has no training row left to fill its share with.")
        chosen = first(members, weights, share * total)
        keep_only(members, chosen, f"past the share of {share:.1%} for {name}")
    return copies
