"""Of chats that continue one another, only the longest is kept."""

import numpy as np

from dataprep_assets.annotations.hashing import Hashes, splitmix64
from dataprep_assets.annotations.prefix_keys import PrefixKeys
from dataprep_assets.cache.arrow import Flags, Ints, flat, ragged, to_numpy
from dataprep_assets.causes import Cause
from dataprep_assets.conversations.numbering import record_keys
from dataprep_assets.reasons import Reason
from dataprep_assets.selection.example_pool import ExamplePool, first_with


def remove_prefixes(pool: ExamplePool, among: Flags, splits: Ints) -> None:
    """A chat counts as continued only by one in its own split that is kept whole."""

    def on_its_side(hashes: Hashes, examples: Ints) -> Hashes:
        return hashes ^ splitmix64(splits[examples])

    pool.annotate(PrefixKeys)
    longer = _kept_whole(pool)
    hashes, holders, sizes = _prefixes(pool, longer[among[longer]])
    hashes = on_its_side(hashes, holders)
    order = np.lexsort((-sizes, hashes))  # Of those that share a beginning, the longest is named.
    hashes, holders = hashes[order], holders[order]
    whole = on_its_side(pool.annotation(PrefixKeys.name, "whole"), np.arange(len(pool.row)))
    longer = np.where(among, np.append(holders, -1)[first_with(whole, hashes)], -1)
    pool.give_way(longer, Reason.PREFIX, Cause("continued by {related}"))


def _kept_whole(pool: ExamplePool) -> Ints:
    """The first example of each row that has lost no example and no token."""
    whole = pool.kept.copy()
    for number, group in enumerate(pool.groups):
        assert group.tokens
        table, own = pool.store.read(group.tokens), pool.span(number)
        lost = to_numpy(table["reason"].is_valid())
        lost = lost | (to_numpy(table["length"]) > to_numpy(table["tokens"]))
        keys = record_keys(table)
        whole[own] &= ~np.isin(keys[pool.index[own]], keys[lost])
    return pool.first_of_rows(~np.isin(pool.source_row, pool.source_row[~whole]))


def _prefixes(pool: ExamplePool, examples: Ints) -> tuple[Hashes, Ints, Ints]:
    """Every prefix of some examples' chats, with its example and that chat's length."""
    positions, hashes, sizes = pool.positions, [], []
    by_group = np.split(examples, np.searchsorted(examples, pool.bounds[1:-1]))
    for table, own in zip(pool.annotation_tables(PrefixKeys.name), by_group, strict=True):
        values, offsets = ragged(flat(table["prefixes"]).take(positions[own]))
        hashes.append(values)
        sizes.append(np.diff(offsets))
    counts = np.concatenate(sizes)
    return np.concatenate(hashes), np.repeat(examples, counts), np.repeat(counts, counts)
