"""Every example that the sources yielded, as a few numbers each. Tokens stay in their shards."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray
from pydantic import BaseModel

from dataprep_assets.annotations.annotator import Annotator
from dataprep_assets.annotations.hashing import Hashes, splitmix64
from dataprep_assets.annotations.tasks import annotate_shards
from dataprep_assets.cache.arrow import Flags, Ints, offsets_of, to_numpy
from dataprep_assets.cache.records import RecordedOrigins
from dataprep_assets.cache.store import Shard
from dataprep_assets.causes import Cause
from dataprep_assets.conversations.numbering import record_key, record_keys
from dataprep_assets.execution.tasks import Runner
from dataprep_assets.origins import files_and_rows
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.model import Recipe


class ShardGroup(BaseModel, frozen=True):
    """The shards that hold the same run of rows, from each stage that has made one."""

    source: str
    origins: RecordedOrigins
    conversations: Shard
    tokens: Shard | None
    annotations: dict[str, Shard] = {}
    """By annotator."""


@dataclass(frozen=True)
class Removal:
    reason: Reason
    cause: Callable[[int], Cause]
    """That of one example, made only when it is written."""


def first_with(hashes: Hashes, among: Hashes) -> Ints:
    """For each hash, the place of the first that equals it among some others, or -1."""
    return to_numpy(pc.index_in(pa.array(hashes), pa.array(among)).fill_null(-1)).copy()


class ExamplePool:
    """The candidates for a build, as arrays with one entry per example.

    They are ordered by source, file, row and record. Selection never moves an example. It marks
    some as removed, and then lists the indexes of the others:

        pool.remove(pool.tokens < 8, Reason.FILTERED, Cause(note="too short"))
        np.flatnonzero(pool.kept)
    """

    def __init__(self, recipe: Recipe, groups: Sequence[ShardGroup], runner: Runner) -> None:
        self.recipe = recipe
        self.runner, self.store, self.groups = runner, runner.store, list(groups)
        names = ("row", "record", "part", "tokens", "trained_tokens")
        columns: dict[str, list[Ints]] = {name: [] for name in (*names, "index")}
        for group in groups:
            assert group.tokens
            table = self.store.read(group.tokens)
            kept = np.flatnonzero(to_numpy(table["reason"].is_null())).astype(np.int32)
            columns["index"].append(kept)
            for name in names:
                columns[name].append(to_numpy(table[name])[kept])
        self.bounds = offsets_of([len(kept) for kept in columns["index"]])
        self.row, self.record, self.part, self.tokens, self.trained, self.index = (
            np.concatenate(arrays) for arrays in columns.values()
        )
        self.group = np.repeat(np.arange(len(groups), dtype=np.int32), np.diff(self.bounds))
        sources = [source.name for source in recipe.sources]
        owners = np.array([sources.index(group.source) for group in groups], np.int32)
        self.source = owners[self.group]
        starts_row = np.diff(record_key(self.row, self.record), prepend=-1) != 0
        starts_row |= np.diff(self.group, prepend=-1) != 0
        self.source_row = np.cumsum(starts_row, dtype=np.int32) - 1
        """The record that an example came from, numbered across all sources."""
        self.removals: list[Removal] = []
        self.removed_by = np.full(len(self.row), -1, np.int32)
        self.gave_way_to = np.full(len(self.row), -1, np.int32)
        """For a removed example, the one that it repeats or continues."""
        self.past_budget = np.zeros(len(self.row), bool)
        """The examples that only the budget removed."""
        self.pairs: dict[int, int] = {}
        """For an example that `rank` made a pair of, the one that is its rejected answer."""

    @property
    def kept(self) -> Flags:
        return np.asarray(self.removed_by < 0)

    def span(self, number: int) -> slice:
        """The examples of one group."""
        return slice(int(self.bounds[number]), int(self.bounds[number + 1]))

    def remove(
        self, examples: Flags, reason: Reason, cause: Cause | Callable[[int], Cause]
    ) -> None:
        """The first reason given for an example is the one that it keeps."""
        self.removed_by[examples & self.kept] = len(self.removals)
        self.removals.append(Removal(reason, cause if callable(cause) else lambda _: cause))

    def remove_each(self, notes: Mapping[int, str], reason: Reason) -> None:
        """Remove the examples that have a note."""
        if notes:
            examples = np.zeros(len(self.row), bool)
            examples[list(notes)] = True
            self.remove(examples, reason, lambda example: Cause(note=notes[example]))

    def give_way(self, others: Ints, reason: Reason, cause: Cause | Callable[[int], Cause]) -> None:
        """Remove each example for which `others` names another one, and not -1."""
        examples = (others >= 0) & self.kept
        self.gave_way_to[examples] = others[examples]
        self.remove(examples, reason, cause)

    def rows_give_way(self, rows: Ints, others: Ints, reason: Reason, cause: Cause) -> None:
        """The same for all the examples of some rows, each given by one of them."""
        by_row = np.full(len(self.source_row), -1, np.int32)
        by_row[self.source_row[rows]] = others
        self.give_way(by_row[self.source_row], reason, cause)

    def cause(self, example: int) -> Cause:
        """Why an example was removed, with the one that it gave way to."""
        cause = self.removals[self.removed_by[example]].cause(example)
        other = self.gave_way_to[example]
        return cause if other < 0 else self.naming(other, cause)

    def origin(self, example: int) -> tuple[str, int]:
        """Its file, and its row there. `row` holds both in one number: see `Origins`."""
        return self.groups[int(self.group[example])].origins.at(self.row[example])

    def files(self) -> list[tuple[str, str]]:
        """The source and the label of each file of each group."""
        return [(group.source, file) for group in self.groups for file in group.origins.files]

    def origins(self, examples: Ints | slice = slice(None)) -> tuple[Ints, Ints]:
        """For some examples, the place of each one's file among the `files`, and its row there."""
        firsts = offsets_of([len(group.origins.files) for group in self.groups])
        positions, rows = files_and_rows(self.row[examples])
        return firsts[self.group[examples]] + positions, rows

    def naming(self, example: int, cause: Cause) -> Cause:
        """A cause whose related row is an example's."""
        file, row = self.origin(example)
        return cause._replace(
            related_source=self.groups[self.group[example]].source,
            related_file=file,
            related_row=row,
            related_part=int(self.part[example]) if self.record[example] else None,
        )

    def first_of_rows(self, examples: Flags) -> Ints:
        """The first of these examples from each source row."""
        indexes = np.flatnonzero(examples)
        return indexes.compress(np.diff(self.source_row[indexes], prepend=-1) != 0)

    def annotate(self, kind: type[Annotator], own: Sequence[Mapping[str, Any]] = ()) -> None:
        """Add one annotator's tables. `own` has further settings of it for each group."""
        plain = {s.name: kind.for_source(self.recipe, s) for s in self.recipe.sources}
        work = []
        for number, group in enumerate(self.groups):
            annotator = plain[group.source]
            assert annotator
            changed = annotator.model_copy(update=own[number] if own else {})
            work.append((group.origins, group.conversations, [changed]))
        made = annotate_shards(f"training set: finding {kind.name}", work, self.runner)
        for number, (group, (receipt,)) in enumerate(zip(self.groups, made, strict=True)):
            shard = receipt.shards[0].at(group.conversations.row_offset)
            annotations = group.annotations | {kind.name: shard}
            self.groups[number] = group.model_copy(update={"annotations": annotations})

    def annotation_tables(self, annotator: str) -> list[pa.Table]:
        """One for each group."""
        return [self.store.read(group.annotations[annotator]) for group in self.groups]

    def record_keys(self, number: int) -> Ints:
        """For each example of one group, the key of its record."""
        return record_key(self.row[self.span(number)], self.record[self.span(number)])

    @cached_property
    def positions(self) -> Ints:
        """Each example's line in an annotator's table, which has one per valid conversation."""
        found = []
        for number, group in enumerate(self.groups):
            conversations = self.store.read(group.conversations)
            keys = record_keys(conversations)[to_numpy(conversations["reason"].is_null())]
            found.append(np.searchsorted(keys, self.record_keys(number)).astype(np.int32))
        return np.concatenate(found)

    def annotation(self, annotator: str, column: str) -> NDArray[Any]:
        """For each example, its row's value in one of an annotator's columns."""
        lines = np.split(self.positions, self.bounds[1:-1])
        pairs = zip(self.annotation_tables(annotator), lines, strict=True)
        return np.concatenate([to_numpy(table[column])[own] for table, own in pairs])

    def random_keys(self, seed: int) -> Hashes:
        """A random number for each example's row, which does not change as others come or go."""
        hashes = [xxhash.xxh3_64_intdigest("\0".join(file).encode()) for file in self.files()]
        files, rows = self.origins()
        records = splitmix64(rows + (self.record.astype(np.int64) << 40))
        return splitmix64(np.array(hashes, np.uint64)[files] ^ records, seed)
