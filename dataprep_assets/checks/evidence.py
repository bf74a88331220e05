"""What checks are given: written files, never the counters of the stage that wrote them."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dataprep_assets.builds.inputs import PreparedSource
from dataprep_assets.builds.manifest import PROVENANCE, REJECTS, Manifest
from dataprep_assets.builds.output_folder import Output
from dataprep_assets.builds.provenance import PROVENANCE_SCHEMA
from dataprep_assets.builds.rejects import read_rejects
from dataprep_assets.cache.arrow import Ints, flat, to_numpy
from dataprep_assets.cache.records import ShardedRecord
from dataprep_assets.cache.store import Store
from dataprep_assets.checks.file_integrity import Listed, Validator
from dataprep_assets.checks.verdicts import Verdict
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.execution.tasks import Runner
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.selection.example_pool import ShardGroup
from dataprep_assets.tokenization.record import TokensRecord
from dataprep_assets.tokenization.vocabulary import LoadedTokenizer

FileKey = tuple[str, str]
"""A source and one of its files."""

PART_BITS = 24
"""An example within a file is the number `row << PART_BITS | part`."""


def example_numbers(table: pa.Table | pa.RecordBatch) -> Ints:
    parts = to_numpy(table["part" if "part" in table.schema.names else "record"])
    return np.asarray(to_numpy(table["row"]) << PART_BITS | parts)


def by_origin(provenance: pa.Table) -> Iterator[tuple[FileKey, Ints]]:
    """Each source file, with the positions of its examples in a provenance table."""
    sources, files = (flat(provenance[name]).dictionary_encode() for name in ("source", "file"))
    group = to_numpy(sources.indices).astype(np.int64) << 32 | to_numpy(files.indices)
    order = np.argsort(group, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(group[order], prepend=-1)))[1:]:
        yield (sources[own[0]].as_py(), files[own[0]].as_py()), own


def of_split(provenance: pa.Table, split: str) -> pa.Table:
    return provenance.filter(pc.equal(provenance["split"], split))


AnyShardedRecord = TypeVar("AnyShardedRecord", bound=ShardedRecord, covariant=True)


@dataclass(frozen=True)
class ShardEvidence(Generic[AnyShardedRecord]):
    """The shards that one stage wrote for one source."""

    recipe: Recipe
    source: Source
    record: AnyShardedRecord
    store: Store
    validator: Validator

    def damaged(self) -> dict[str, str]:
        return self.validator.damaged(self.store.folder, [s for _, s in self.record.shards()])


@dataclass(frozen=True)
class TokenEvidence(ShardEvidence[TokensRecord]):
    conversations: ConversationsRecord
    tokenizer: Callable[[], LoadedTokenizer]


@dataclass(frozen=True)
class BuildEvidence:
    recipe: Recipe
    folder: Path
    manifest: Manifest
    groups: Sequence[ShardGroup]
    upstream: Callable[[str], list[Verdict]]
    """Each source's verdict on its tokens, for the name of a check."""
    output: Output
    accept_drift: bool
    runner: Runner
    validator: Validator
    sources: Callable[[], list[PreparedSource]]
    tokenizer: Callable[[], LoadedTokenizer]

    def damaged(self) -> dict[str, str]:
        files: dict[str, Listed] = {file.name: file for file in self.manifest.files}
        files |= {file.name: file for split in self.manifest.splits.values() for file in split.data}
        return self.validator.damaged(self.folder, list(files.values()))

    @cached_property
    def rejected(self) -> dict[tuple[str, FileKey], Ints]:
        """The examples that `rejected.jsonl` lists, by reason and file, in ascending order."""
        found: dict[tuple[str, FileKey], array[int]] = defaultdict(lambda: array("q"))
        for entry in read_rejects(self.folder / REJECTS):
            number = entry["row"] << PART_BITS | entry["part"]
            found[entry["reason"], (entry["source"], entry["file"])].append(number)
        return {key: np.sort(numbers) for key, numbers in found.items()}

    @cached_property
    def provenance(self) -> pa.Table:
        """Without its kept columns."""
        coded = ["split", "source", "file"]
        with pq.ParquetFile(self.folder / PROVENANCE, read_dictionary=coded) as file:
            return file.read(PROVENANCE_SCHEMA.names, use_threads=False).unify_dictionaries()

    @cached_property
    def kept(self) -> dict[tuple[str, FileKey], Ints]:
        """The examples that the provenance table lists, by split and file, in ascending order."""
        found: dict[tuple[str, FileKey], Ints] = {}
        for split in self.manifest.splits:
            listed = of_split(
                self.provenance.select(["split", "source", "file", "row", "part"]), split
            )
            numbers = example_numbers(listed)
            found |= {(split, origin): np.sort(numbers[own]) for origin, own in by_origin(listed)}
        return found
