"""The sentences that many rows share, such as an instruction. They make no two rows alike."""

import numpy as np

from dataprep_assets.annotations.sentences import Sentences
from dataprep_assets.cache.arrow import Ints, flat, ragged
from dataprep_assets.selection.example_pool import ExamplePool

ROWS = 3
"""A sentence is shared if the prompts of this many differently worded rows have it,"""
PROMPTS = 10
"""or if it stands anywhere in rows with this many different prompts."""


def shared_sentences(pool: ExamplePool, rows: Ints) -> list[list[int]]:
    """For each group, the hashes of those of its sentences that many of these rows share."""
    tables = pool.annotation_tables(Sentences.name)

    def frequent(column: str, distinct_in: str, least: int) -> Ints:
        _, first = np.unique(pool.annotation(Sentences.name, distinct_in)[rows], return_index=True)
        counted = np.sort(rows[first])
        by_group = np.split(pool.positions[counted], np.searchsorted(counted, pool.bounds[1:-1]))
        pairs = zip(tables, by_group, strict=True)
        hashes = np.concatenate([ragged(flat(t[column]).take(own))[0] for t, own in pairs])
        hashes.sort()
        often = hashes[least - 1 :] == hashes[: 1 - least]
        often[1:] &= hashes[1 : len(often)] != hashes[: len(often)][:-1]  # Once for each run.
        return np.asarray(hashes[: len(often)][often])

    shared = np.union1d(frequent("asked", "wording", ROWS), frequent("said", "prompt", PROMPTS))
    objects = shared.astype(object)  # So that all groups' lists hold the same numbers, not copies.
    return [objects[np.isin(shared, ragged(table["said"])[0])].tolist() for table in tables]
