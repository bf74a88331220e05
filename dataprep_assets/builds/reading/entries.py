"""Every example of a run and its fate, in the order of the source files."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.cache.arrow import Flags, Ints, flat, to_numpy

_CODE = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    {
        "source": _CODE,
        "file": _CODE,
        "row": pa.int64(),
        "part": pa.int32(),
        "fate": _CODE,  # kept, rejected, or held by a blocked run.
        "split": _CODE,
        "index": pa.int64(),
        "offset": pa.int32(),
        "length": pa.int32(),
        "example": pa.int64(),  # A kept one's position in the provenance.
        "reason": _CODE,
        "detail": pa.large_string(),
    }
)


class Origin(NamedTuple):
    source: str
    file: str
    row: int

    def __str__(self) -> str:
        return f"{self.file}:{self.row}"


def entry_table(fate: str, columns: pa.Table) -> pa.Table:
    """Entries of one fate. The columns that are not given are null."""
    size = columns.num_rows
    given = dict(zip(columns.column_names, columns.columns, strict=True))
    if fate != "kept":
        given.pop("length", None)  # A reject's `length` is a number that was out of bounds.
    given["fate"] = pa.DictionaryArray.from_arrays(np.zeros(size, np.int32), [fate])
    arrays = [given[f.name] if f.name in given else pa.nulls(size, f.type) for f in SCHEMA]
    return pa.table(arrays, names=SCHEMA.names).cast(SCHEMA)


class Entries:
    """One entry for each line of the provenance and of the rejects, sorted by origin.

        source  file     row  part  fate      split  index  reason
        chats   a.jsonl  1    0     kept      train  7
        chats   a.jsonl  2    0     rejected                duplicate

    A selection of entries is an array with one flag for each, so selections combine with `&`.
    """

    def __init__(self, tables: Iterable[pa.Table], sources: Sequence[str]) -> None:
        table = pa.concat_tables([SCHEMA.empty_table(), *tables]).unify_dictionaries()
        self._sources = _ranks([*sources, *flat(table["source"]).dictionary.to_pylist()])
        self._files = _ranks(sorted(flat(table["file"]).dictionary.to_pylist()))
        files = self._file_numbers(table)
        order = np.lexsort((to_numpy(table["part"]), to_numpy(table["row"]), files))
        self.table = pa.table([flat(c).take(order) for c in table.columns], schema=SCHEMA)
        self.files, self.rows = files[order], to_numpy(self.table["row"])
        self.parts = to_numpy(self.table["part"])

    def __len__(self) -> int:
        return len(self.rows)

    def _file_numbers(self, table: pa.Table) -> Ints:
        """One number for each pair of a source and a file, in the order of the entries."""
        source, file = (
            np.array([ranks[name] for name in coded.dictionary.to_pylist()], np.int32)[
                to_numpy(coded.indices)
            ]
            for name, ranks in (("source", self._sources), ("file", self._files))
            for coded in [flat(table[name])]
        )
        return np.asarray(source * len(self._files) + file)

    @cached_property
    def starts_row(self) -> Flags:
        """Which entries are the first of their source row."""
        return np.logical_or(np.diff(self.rows, prepend=-1), np.diff(self.files, prepend=-1))

    @cached_property
    def row_numbers(self) -> Ints:
        """Each entry's source row, numbered across all files."""
        return np.cumsum(self.starts_row, dtype=np.int32) - 1

    @cached_property
    def distinct(self) -> Flags:
        """All but the further copies of an example that the mixture repeats."""
        again = ~self.starts_row & (np.diff(self.parts, prepend=-1) == 0)
        return np.asarray(~(again & self.among("fate", "kept")))

    def numbers(self, column: str) -> Ints:
        """A column of integers, with -1 for null."""
        return to_numpy(self.table[column].fill_null(-1))

    def among(self, column: str, *values: str) -> Flags:
        coded = flat(self.table[column])
        wanted = pc.is_in(coded.dictionary, pa.array(map(str, values), pa.string()))
        return to_numpy(wanted.take(coded.indices).fill_null(False))

    def values(self, column: str) -> list[str]:
        return sorted(flat(self.table[column]).dictionary.to_pylist())

    def of_file(self, source: str, file: str) -> slice:
        if source not in self._sources or file not in self._files:
            return slice(0, 0)
        number = self._sources[source] * len(self._files) + self._files[file]
        return slice(*self.files.searchsorted(np.array([number, number + 1], np.int32)).tolist())

    def of_rows(self, source: str, file: str, first: int, last: int) -> slice:
        own = self.of_file(source, file)
        rows = self.rows[own]
        start, end = rows.searchsorted(first), rows.searchsorted(last, "right")
        return slice(own.start + int(start), own.start + int(end))

    def of_row(self, origin: Origin) -> Ints:
        own = self.of_rows(*origin, origin.row)
        return np.arange(own.start, own.stop)

    def named_by(self, origins: pa.Table) -> Flags:
        """The entries of the rows that a table names by `source`, `file` and `row`."""
        found = np.zeros(len(self), bool)
        grouped = origins.group_by(["source", "file"]).aggregate([("row", "list")])
        for source, file, rows in zip(*grouped.select(["source", "file", "row_list"]), strict=True):
            own = self.of_file(source.as_py(), file.as_py())
            found[own] = np.isin(self.rows[own], to_numpy(rows.values))
        return found

    def first_of_rows(self, chosen: Flags) -> Ints:
        """The first chosen entry of each source row."""
        places = np.flatnonzero(chosen)
        return places.compress(np.diff(self.row_numbers[places], prepend=-1) != 0)

    def at(self, places: Ints) -> list[dict[str, Any]]:
        return list(self.table.take(pa.array(places, pa.int64())).to_pylist())


def origin_of(entry: dict[str, Any]) -> Origin:
    return Origin(entry["source"], entry["file"], entry["row"])


def _ranks(names: Iterable[str]) -> dict[str, int]:
    return {name: rank for rank, name in enumerate(dict.fromkeys(names))}
