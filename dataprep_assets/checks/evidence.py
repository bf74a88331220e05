"""What checks are given: written files, never the counters of the stage that wrote them."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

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
from dataprep_assets.checks.verdicts import Offender, Verdict
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.execution.tasks import Runner
from dataprep_assets.origins import Origins, number_of
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.selection.example_pool import ShardGroup
from dataprep_assets.tokenization.record import TokensRecord
from dataprep_assets.tokenization.vocabulary import LoadedTokenizer

FilesKey = tuple[str, Origins]
"""A source, and those of its files that share their shards."""

PART_BITS = 24
"""An example within those files is the number `row << PART_BITS | part`, with a shard's `row`."""


def example_numbers(table: pa.Table | pa.RecordBatch) -> Ints:
    parts = to_numpy(table["part" if "part" in table.schema.names else "record"])
    return np.asarray(to_numpy(table["row"]) << PART_BITS | parts)


def offenders_of(key: FilesKey, examples: Ints, detail: str) -> Iterator[Offender]:
    places = map(key[1].at, (examples >> PART_BITS).tolist())
    return (Offender(file=file, row=row, detail=detail) for file, row in places)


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
    def _starts(self) -> dict[tuple[str, str], tuple[FilesKey, int]]:
        return {
            (group.source, file): ((group.source, group.origins), number_of(position) << PART_BITS)
            for group in self.groups
            for position, file in enumerate(group.origins.files)
        }

    def _start_of(self, source: str, file: str) -> tuple[FilesKey, int]:
        """The number from which a file's examples count. One that no shard has stands alone."""
        return self._starts.get((source, file)) or ((source, Origins((file,))), 0)

    def numbered(self, entry: dict[str, Any]) -> tuple[FilesKey, int]:
        """The example that a line of `rejected.jsonl` names."""
        key, start = self._start_of(entry["source"], entry["file"])
        return key, start + (entry["row"] << PART_BITS | entry["part"])

    def by_origin(self, provenance: pa.Table) -> Iterator[tuple[FilesKey, Ints, Ints]]:
        """The positions of some files' examples in a provenance table, and their numbers."""
        sources, files = (flat(provenance[name]).dictionary_encode() for name in ("source", "file"))
        names, labels = sources.dictionary.to_pylist(), files.dictionary.to_pylist()
        codes = to_numpy(sources.indices).astype(np.int64) << 32 | to_numpy(files.indices)
        coded = pa.array(codes).dictionary_encode()
        pairs = (divmod(code, 1 << 32) for code in coded.dictionary.to_pylist())
        found = [self._start_of(names[source], labels[file]) for source, file in pairs]
        ranks: dict[FilesKey, int] = {}
        rank = np.array([ranks.setdefault(key, len(ranks)) for key, _ in found], np.int32)
        start, pair = np.array([start for _, start in found], np.int64), to_numpy(coded.indices)
        numbers, order = example_numbers(provenance), np.argsort(rank[pair], kind="stable")
        runs = np.split(order, np.flatnonzero(np.diff(rank[pair[order]], prepend=-1)))[1:]
        for key, own in zip(ranks, runs, strict=True):
            yield key, own, start[pair[own]] + numbers[own]

    @cached_property
    def rejected(self) -> dict[tuple[str, FilesKey], Ints]:
        """The examples that `rejected.jsonl` lists, by reason and files, in ascending order."""
        found: dict[tuple[str, FilesKey], array[int]] = defaultdict(lambda: array("q"))
        for entry in read_rejects(self.folder / REJECTS):
            key, number = self.numbered(entry)
            found[entry["reason"], key].append(number)
        return {key: np.sort(numbers) for key, numbers in found.items()}

    @cached_property
    def provenance(self) -> pa.Table:
        """Without its kept columns."""
        coded = ["split", "source", "file"]
        with pq.ParquetFile(self.folder / PROVENANCE, read_dictionary=coded) as file:
            return file.read(PROVENANCE_SCHEMA.names, use_threads=False).unify_dictionaries()

    @cached_property
    def kept(self) -> dict[tuple[str, FilesKey], Ints]:
        """The examples that the provenance table lists, by split and files, in ascending order."""
        found: dict[tuple[str, FilesKey], Ints] = {}
        for split in self.manifest.splits:
            listed = of_split(
                self.provenance.select(["split", "source", "file", "row", "part"]), split
            )
            found |= {(split, key): np.sort(numbers) for key, _, numbers in self.by_origin(listed)}
        return found
