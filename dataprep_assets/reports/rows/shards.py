"""The last run's cached shards: conversations, uncut lengths, and rows that no build has."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.builds.reading.entries import Entries, Origin
from dataprep_assets.cache.arrow import Flags, Ints, to_numpy
from dataprep_assets.cache.store import Shard, Store
from dataprep_assets.conversations.model import Conversation, from_table
from dataprep_assets.conversations.numbering import record_key
from dataprep_assets.errors import DataprepError
from dataprep_assets.origins import file_spans, files_and_rows, number_of
from dataprep_assets.selection.example_pool import ShardGroup


class RunShards:
    """A shard is mapped only while it is read, so memory does not grow with their number."""

    def __init__(self, store: Store, groups: Sequence[ShardGroup]) -> None:
        self._store, self.groups = store, groups

    def _read(self, shard: Shard) -> pa.Table:
        try:
            return self._store.read(shard)
        except (OSError, pa.ArrowException):
            raise DataprepError(
                f"The cached shard {shard.name} is gone or damaged. The next run rebuilds it."
            ) from None

    def _rows_of(self, shard: Shard, position: int) -> pa.Table:
        """The part of a shard that is of one file, with that file's own row numbers."""
        table = self._read(shard)
        numbers, first = to_numpy(table["row"]), number_of(position)
        start, end = numbers.searchsorted([first, number_of(position + 1)])
        rows = pa.array(numbers[start:end] - first)
        return table.slice(start, end - start).set_column(0, "row", rows)

    @cached_property
    def _spans(self) -> dict[tuple[str, str], list[tuple[int, int, ShardGroup, int]]]:
        """For each file: its first and last row in each of its groups, and its position there."""
        spans: dict[tuple[str, str], list[tuple[int, int, ShardGroup, int]]] = {}
        for group in self.groups:
            numbers = to_numpy(self._read(group.conversations)["row"])
            for position, first, last in file_spans(numbers):
                own = spans.setdefault((group.source, group.origins.files[position]), [])
                own.append((first, last, group, position))
        return spans

    def conversations(self, origin: Origin) -> list[Conversation]:
        """One for each of a row's records that was not rejected while it was read."""
        for first, last, group, position in self._spans.get(origin[:2], ()):
            if first <= origin.row <= last:
                table = self._rows_of(group.conversations, position)
                start, end = to_numpy(table["row"]).searchsorted([origin.row, origin.row + 1])
                if start < end:
                    return [chat for _, chat in from_table(table.slice(start, end - start))]
        return []

    def passed(self) -> Iterator[pa.Table]:
        """The origin of all that the last stage to see it has not rejected."""
        for group in self.groups:
            table = self._read(group.tokens or group.conversations)
            own = table.select(["row", "part" if group.tokens else "record"])
            own = own.filter(table["reason"].is_null())
            size, (positions, rows) = own.num_rows, files_and_rows(to_numpy(own["row"]))
            yield pa.table(
                {
                    "source": pa.DictionaryArray.from_arrays(np.zeros(size, "i4"), [group.source]),
                    "file": pa.DictionaryArray.from_arrays(
                        positions.astype("i4"), list(group.origins.files)
                    ),
                    "row": rows,
                    "part": to_numpy(own[1]).copy(),
                }
            )

    def _beside(self, entries: Entries) -> Iterator[tuple[slice, ShardGroup, int]]:
        for (source, file), spans in self._spans.items():
            for first, last, group, position in spans:
                yield entries.of_rows(source, file, first, last), group, position

    def token_columns(self, entries: Entries, names: Sequence[str]) -> dict[str, Ints]:
        """For each entry, some integers of its token shard, or -1 if it is in none."""
        columns = {name: np.full(len(entries), -1, np.int32) for name in names}
        for own, group, position in self._beside(entries):
            if group.tokens and (table := self._rows_of(group.tokens, position)).num_rows:
                theirs = record_key(to_numpy(table["row"]), to_numpy(table["part"]))
                ours = record_key(entries.rows[own], entries.parts[own])
                order = np.argsort(theirs, kind="stable")
                at = order[theirs.searchsorted(ours, sorter=order).clip(max=len(theirs) - 1)]
                there = theirs[at] == ours
                for name, values in columns.items():
                    values[own][there] = to_numpy(table[name])[at[there]]
        return dict(columns)

    def conversation_tables(
        self, entries: Entries, wanted: Flags
    ) -> Iterator[tuple[slice, pa.Table]]:
        """The conversations of the wanted entries' rows, beside the entries of each shard."""
        for own, group, position in self._beside(entries):
            if len(rows := entries.rows[own][wanted[own]]):
                table = self._rows_of(group.conversations, position)
                chosen = pc.and_(pc.is_in(table["row"], pa.array(rows)), table["reason"].is_null())
                yield own, table if pc.all(chosen).as_py() else table.filter(chosen)
