"""The rows that all variants can hold. Each selects by itself, and then gives up the others.

Rows are only taken out of a split, never moved, so no variant trains on what another holds out.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dataprep_assets.cache.arrow import Ints, offsets_of, to_numpy
from dataprep_assets.cache.records import Record
from dataprep_assets.cache.store import Shard
from dataprep_assets.causes import Cause
from dataprep_assets.conversations.split_names import SPLITS, TEST, TRAIN, VALIDATION
from dataprep_assets.errors import DataprepError
from dataprep_assets.reasons import Reason
from dataprep_assets.selection.example_pool import ExamplePool


class CommonRecord(Record, frozen=True):
    variants: list[str]
    """One of each group of variants that can hold the same rows. The recipe itself is `""`."""
    shards: dict[str, Shard]
    """Each source's table from `Lacking`."""

    def content(self) -> object:
        return self.variants, self.shards


class Lacking:
    """For each row and split, the number of the first variant that lacks it there, or -1."""

    def __init__(self, rows: Mapping[str, int]) -> None:
        """`rows` are each source's conversations."""
        self._first = {name: np.full((len(SPLITS), n), -1, np.int16) for name, n in rows.items()}
        self._anywhere = {name: np.zeros(first.shape, bool) for name, first in self._first.items()}
        self._partners: dict[str, Ints] = {}

    def add(self, number: int, pool: ExamplePool, splits: Ints) -> None:
        lines = _lines(pool)
        for name, first in self._first.items():
            held = np.zeros(first.shape, bool)
            if name in lines:
                own, line = lines[name]
                held[splits[own][pool.kept[own]], line[pool.kept[own]]] = True
                self._anywhere[name] |= held
                if pool.pairs:  # A ranked pair is the same only with the same rejected answer.
                    partners = np.full(first.shape[1], -1, np.int32)
                    pairs = np.array([*pool.pairs.items()])
                    chosen, rejected = line[own.searchsorted(pairs[np.isin(pairs[:, 0], own)].T)]
                    partners[chosen] = rejected
                    held &= partners == self._partners.setdefault(name, partners)
            else:  # To train without a source is the experiment, so the others keep it.
                held[TRAIN] = True
            first[~held & (first < 0)] = number

    def require_held_out(self, variants: Sequence[str]) -> None:
        """Refuse to empty a held-out split, even one that only a file's name asks for."""
        for split in (VALIDATION, TEST):
            own = [first[split][self._anywhere[name][split]] for name, first in self._first.items()]
            if len(numbers := np.unique(np.concatenate(own))) and numbers[0] >= 0:
                raise DataprepError(
                    f"The variants have no {SPLITS[split]} row in common: "
                    f"{' or '.join(_who(variants[number]) for number in numbers)} lacks each. "
                    "They hold out only rows that all can hold, and so none of a source that one "
                    f"is `without`. Add a source with `split: {SPLITS[split]}`, or hold out more."
                )

    def tables(self) -> dict[str, pa.Table]:
        return {name: pa.table(list(first), list(SPLITS)) for name, first in self._first.items()}


def remove_uncommon(pool: ExamplePool, splits: Ints, common: CommonRecord) -> None:
    lacking = np.empty(len(splits), np.int16)
    for name, (own, line) in _lines(pool).items():
        first = np.stack(list(map(to_numpy, pool.store.read_verified(common.shards[name]).columns)))
        lacking[own] = first[splits[own], line]

    def cause(example: int) -> Cause:
        who = _who(common.variants[lacking[example]])
        key = "same_rows" if splits[example] == TRAIN else "variants"
        return Cause(note=f"{who} cannot hold it in {SPLITS[splits[example]]}", key=key)

    shared = (splits != TRAIN) | pool.recipe.same_rows
    pool.remove((lacking >= 0) & shared, Reason.NOT_COMMON, cause)


def _who(variant: str) -> str:
    return f"the variant `{variant}`" if variant else "the recipe itself"


def _lines(pool: ExamplePool) -> dict[str, tuple[Ints, Ints]]:
    """Each source's examples, and the line of each in that source's table."""
    starts = offsets_of([group.conversations.rows for group in pool.groups])
    lines, owners = starts[pool.group] + pool.positions, [group.source for group in pool.groups]
    return {
        source.name: (own, lines[own] - starts[owners.index(source.name)])
        for number, source in enumerate(pool.recipe.sources)
        for own in [np.flatnonzero(pool.source == number)]
    }
