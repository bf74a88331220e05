"""Twins: training rows that would give a held-out row away, whatever their split keys."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dataprep_assets.annotations.hashing import Hashes, splitmix64
from dataprep_assets.annotations.split_keys import SplitKeys
from dataprep_assets.cache.arrow import Flags, Ints, offsets_of, stretches, to_numpy
from dataprep_assets.selection.example_pool import ExamplePool, first_with

FORMULA_BYTES = 200
FORMULA_RATIO = 5
"""A short exchange is a formula, such as a sign-off, if it is this many times as common as the
rarest thing that its chat says."""
_HOLDERS = 16
"""The most held-out rows that one exchange is looked up in, so that the work stays linear."""


def twins(pool: ExamplePool, held_out: Ints, training: Flags) -> Ints:
    """For each training example, one of the `held_out` examples that it gives away, or -1.

    It does so if it shows one of that one's images, if it asks its whole prompt, or
    if the same answers to the same questions are
    over half of the trained text of either. What is common is counted over all rows that were
    read, so the result does not depend on what else has been removed.
    """
    tables = pool.annotation_tables(SplitKeys.name)
    table = pa.concat_tables(tables)
    lines = offsets_of([len(own) for own in tables])[pool.group] + pool.positions
    first = np.sort(np.unique(lines[held_out], return_index=True)[1])
    holders, trained = lines[held_out[first]], np.zeros(len(table), bool)
    trained[lines[training]] = True
    found = _by_exchanges(table, holders, trained)
    for surer in (_by_prompt(table, holders), _by_image(table, holders)):
        found = np.where(surer >= 0, surer, found)
    found = found[lines]
    return np.where(training, np.append(held_out[first], -1)[found], -1)


def _counts(hashes: Hashes, among: Hashes) -> Ints:
    distinct, counts = np.unique(among, return_counts=True)
    return np.asarray(counts.astype(np.int32)[np.searchsorted(distinct, hashes)])


def _entries(table: pa.Table, column: str) -> tuple[NDArray[Any], Ints]:
    """The values in a column of lists, and the line of each."""
    lines = to_numpy(pc.list_parent_indices(table[column]))
    return to_numpy(pc.list_flatten(table[column])), lines.astype(np.int32)


def _by_image(table: pa.Table, holders: Ints) -> Ints:
    """For each line, the place among the holders of one that shows one of its images."""
    images, lines = _entries(table, "images")
    held, places = _entries(table.select(["images"]).take(holders), "images")
    first, found = first_with(images, held), np.full(len(table), -1)
    found[lines[first >= 0]] = places[first[first >= 0]]
    return found


def _by_prompt(table: pa.Table, holders: Ints) -> Ints:
    """For each line, the place among the holders of one whose whole prompt it asks."""
    prompt, system = to_numpy(table["prompt"]), to_numpy(table["system"])
    both = prompt ^ splitmix64(system)
    once = np.unique(both, return_index=True)[1]
    # "Summarize it", under a different system text each time, asks something else each time.
    formula = _counts(prompt, prompt[once]) > FORMULA_RATIO * _counts(system, system[once])
    whole = np.where(formula, both, prompt)
    parts, lines = _entries(table, "parts")
    found, in_part = first_with(whole, whole[holders]), first_with(parts, whole[holders])
    inside = (in_part >= 0) & (found[lines] < 0)
    found[lines[inside]] = in_part[inside]
    return found


def _by_exchanges(table: pa.Table, holders: Ints, trained: Flags) -> Ints:
    """For each trained line, the place of a holder with which it shares most of either's text."""
    (hashes, lines), (sizes, _) = _entries(table, "exchanges"), _entries(table, "sizes")
    system, counts = to_numpy(table["system"]), _counts(hashes, hashes)
    rarest = _counts(system, system)
    np.minimum.at(rarest, lines, counts)
    telling = (sizes > FORMULA_BYTES) | (counts <= FORMULA_RATIO * rarest[lines])
    totals = np.bincount(lines[telling], sizes[telling], len(table))

    place = np.full(len(table), -1, np.int32)
    place[holders] = np.arange(len(holders))
    held = np.flatnonzero(telling & (place[lines] >= 0))
    held = held[np.lexsort((place[lines[held]], hashes[held]))]
    own = np.flatnonzero(telling & trained[lines] & (first_with(hashes, hashes[held]) >= 0))
    start, end = (np.searchsorted(hashes[held], hashes[own], side) for side in ("left", "right"))
    matches = np.minimum(end - start, _HOLDERS)
    own, theirs = np.repeat(own, matches), held[stretches(start, matches)]
    pairs, pair = np.unique(lines[own].astype(np.int64) << 32 | lines[theirs], return_inverse=True)
    line, other = np.divmod(pairs, 1 << 32)
    most = 2 * np.bincount(pair, sizes[own]) > np.minimum(totals[line], totals[other])
    found = np.full(len(table), -1)
    found[line[most][::-1]] = place[other[most][::-1]]
    return found
