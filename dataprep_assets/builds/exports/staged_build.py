"""`StagedBuild`: a build that is not yet published, as its exports read it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dataprep_assets.builds.data_files import WritePlan
from dataprep_assets.cache.arrow import Flags, read_arrow
from dataprep_assets.cache.store import ArrowFile
from dataprep_assets.conversations.model import Conversation, from_table
from dataprep_assets.conversations.numbering import record_keys
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.selection.arrangement import Arrangement
from dataprep_assets.selection.example_pool import ExamplePool


@dataclass(frozen=True)
class StagedBuild:
    """A build that is not yet published, whose data files are on disk."""

    recipe: Recipe
    plan: WritePlan
    data: dict[str, list[ArrowFile]]
    pool: ExamplePool
    splits: dict[str, Arrangement]
    pad_id: int

    def tables(self, split: str) -> Iterator[pa.Table]:
        return (read_arrow(self.plan.folder / file.name) for file in self.data[split])


def chosen_conversations(
    pool: ExamplePool, number: int, chosen: Flags
) -> Iterator[tuple[int, list[int], Conversation]]:
    """The records of one group that have chosen examples: each one's key, those, and its chat."""
    own = pool.span(number)
    keys, examples = pool.record_keys(number)[chosen[own]], own.start + np.flatnonzero(chosen[own])
    by_key: dict[int, list[int]] = defaultdict(list)
    for key, example in zip(keys.tolist(), examples.tolist(), strict=True):
        by_key[key].append(example)
    table = pool.store.read(pool.groups[number].conversations)
    stored = from_table(table.filter(np.isin(record_keys(table), keys))) if by_key else ()
    for key, (_, conversation) in zip(sorted(by_key), stored, strict=True):
        yield key, by_key[key], conversation
