"""`cut.parquet`: how long each example was that had to be cut. A build with none has no file."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dataprep_assets.cache.arrow import to_numpy
from dataprep_assets.selection.arrangement import Arrangement
from dataprep_assets.selection.example_pool import ExamplePool


def write_cuts(path: Path, pool: ExamplePool, splits: Iterable[Arrangement]) -> None:
    """`example` is a line of the provenance, from 0."""
    by_group = [
        to_numpy(pool.store.read(group.tokens)["length"])[pool.index[pool.span(number)]]
        for number, group in enumerate(pool.groups)
        if group.tokens
    ]
    lengths = np.concatenate(by_group)[np.concatenate([split.examples for split in splits])]
    if len(cut := np.flatnonzero(lengths > pool.recipe.max_length)):
        pq.write_table(pa.table({"example": cut, "uncut_length": lengths[cut]}), path)
