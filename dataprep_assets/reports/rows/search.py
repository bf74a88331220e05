"""Searching all of a run: the build's examples, and the rows that are in no build."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from dataprep_assets.builds.reading.entries import origin_of
from dataprep_assets.builds.reading.reader import spellings_of
from dataprep_assets.builds.reading.search import holds_text
from dataprep_assets.cache.arrow import Flags, Ints, to_numpy
from dataprep_assets.conversations.model import as_json
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.base import fold
from dataprep_assets.reports.rows.records import Original, Unavailable
from dataprep_assets.reports.rows.run import Run
from dataprep_assets.reports.rows.texts import ids_of
from dataprep_assets.sources.ids import id_text

_SAID = ("messages", "rejected", "tools", "fields")
_BATCH = 20_000
"""How many rows of source files are held at a time."""
_ID_ROWS = 100_000
"""Only the files have ids. In a larger run, they are read only for rows with a fault."""

_Test = Callable[[pa.Table], Flags]


class Search:
    """Flags for a run's entries.

    A kept example is judged by what the build holds. Any other row is judged by its conversation
    or, if it has none, by its source record. One that was cut is judged by both. A row is also
    found by its whole id.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        # Turning a page repeats the search.
        self.holding = lru_cache(maxsize=8)(self._holding)
        self.equal = lru_cache(maxsize=8)(self._equal)
        self._few: list[tuple[Ints, pa.Table]] | None = None
        self.unsearched = 0
        """How many left-out entries the last search could not read."""

    def _holding(self, text: str) -> Flags:
        def test(table: pa.Table) -> Flags:
            names = [name for name in _SAID if name in table.column_names]
            return np.asarray(np.any([holds_text(table[name], text) for name in names], 0))

        run = self._run
        found = self._outside_build(test, ~run.in_build | run.overlong)
        if len(text.split()) == 1:
            found[self._by_id.get(text.strip().lower(), [])] = True
        return (
            found | run.of_entries(run.build.contents.holding(text), False) if run.build else found
        )

    @cached_property
    def _by_id(self) -> dict[str, list[int]]:
        faulty, found = self._run.faulty, defaultdict(list)
        for places, originals in self._originals(
            np.flatnonzero(faulty | (len(faulty) <= _ID_ROWS))
        ):
            for place, original in zip(places.tolist(), originals, strict=True):
                for value in ids_of(original).values():
                    found[id_text(value).lower()].append(place)
        return found

    def _equal(self, column: str, value: str) -> Flags:
        run, wanted = self._run, spellings_of(value)
        if not {column, fold(column)} & set(run.kept_columns):
            known = ", ".join(run.kept_columns) or "none"
            raise RecipeError(
                f"`{column}` is not a kept column, of which there are: {known}. "
                "A source's `keep_columns` adds more."
            )

        def has(fields: str | None) -> bool:
            own = json.loads(fields).get(fold(column)) if fields else None
            return own is not None and bool(wanted & spellings_of(own))

        def test(table: pa.Table) -> Flags:
            return np.fromiter(map(has, table["fields"].to_pylist()), bool, table.num_rows)

        found = self._outside_build(test, ~run.in_build)
        return found | run.of_entries(run.build.equal(column, value), False) if run.build else found

    def _outside_build(self, test: _Test, wanted: Flags) -> Flags:
        entries = self._run.entries
        found = np.zeros(len(entries), bool)
        for own, table in self._run.shards.conversation_tables(entries, wanted):
            found[own] |= np.isin(entries.rows[own], to_numpy(table["row"])[test(table)])
        for places, table in self._records():
            found[places] = test(table)
        return np.asarray(found & wanted)

    @cached_property
    def _unconverted(self) -> Ints:
        """The left-out entries whose row has no conversation in the cache."""
        entries, wanted = self._run.entries, ~self._run.in_build & ~self._run.tokenized
        left = wanted.copy()
        for own, table in self._run.shards.conversation_tables(entries, wanted):
            left[own] &= ~np.isin(entries.rows[own], to_numpy(table["row"]))
        return np.flatnonzero(left)

    def _records(self) -> Iterator[tuple[Ints, pa.Table]]:
        """A few are remembered, since finding them again could mean reading every file."""
        if len(places := self._unconverted) > _BATCH:
            return self._read(places)
        if self._few is None:
            self._few = list(self._read(places))
        return iter(self._few)

    def _originals(self, places: Ints) -> Iterator[tuple[Ints, list[Original]]]:
        for start in range(0, len(places), _BATCH):
            some = places[start : start + _BATCH]
            origins = [origin_of(entry) for entry in self._run.entries.at(some)]
            originals = self._run.originals(origins)
            yield some, [originals[origin] for origin in origins]

    def _read(self, places: Ints) -> Iterator[tuple[Ints, pa.Table]]:
        self.unsearched = 0
        for some, own in self._originals(places):
            self.unsearched += sum(isinstance(original, Unavailable) for original in own)
            lines = [original if isinstance(original, str) else None for original in own]
            fields = [_storable(as_json(o)) if isinstance(o, dict) else None for o in own]
            schema = pa.schema(dict.fromkeys(("messages", "fields"), pa.large_string()))
            yield some, pa.table([lines, fields], schema=schema)


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
