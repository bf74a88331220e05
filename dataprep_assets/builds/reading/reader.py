"""The one reader of builds, under `open_build`, the browser, `find`, `why`, `diff` and `verify`."""

import os
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from dataprep_assets.builds import findings
from dataprep_assets.builds.manifest import (
    CUTS,
    FINDINGS,
    MANIFEST,
    PROVENANCE,
    REJECTS,
    Manifest,
    parse_manifest,
)
from dataprep_assets.builds.provenance import PROVENANCE_SCHEMA
from dataprep_assets.builds.reading.contents import Contents
from dataprep_assets.builds.reading.entries import Entries, entry_table
from dataprep_assets.builds.reading.location import Location, locate
from dataprep_assets.cache.arrow import Flags, Ints, offsets_of, to_numpy
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.recipe.base import fold

if TYPE_CHECKING:
    from pandas import DataFrame

_ORIGIN = {"source": pa.string(), "file": pa.string(), "row": pa.int64()}
_CAUSE = {f"related_{name}": kind for name, kind in (_ORIGIN | {"part": pa.int32()}).items()}
_CAUSE |= {"similarity": pa.float64(), "length": pa.int64(), "least_length": pa.int64()}
_CAUSE |= {"key": pa.string(), "decision": pa.string()}
REJECTS_SCHEMA = pa.schema(
    _ORIGIN | {"part": pa.int32(), "reason": pa.string(), "detail": pa.string()} | _CAUSE
)
NO_FINDINGS = findings.SCHEMA.empty_table()


def rejects_in(location: Location) -> pa.Table:
    """The `rejected.jsonl` of a build or of a blocked run's report."""
    if not (content := location.buffer(REJECTS)).size:
        return REJECTS_SCHEMA.empty_table()
    options = pyarrow.json.ParseOptions(
        explicit_schema=REJECTS_SCHEMA, unexpected_field_behavior="ignore"
    )
    with location.reading(REJECTS):
        return pyarrow.json.read_json(pa.BufferReader(content), parse_options=options)


class BuildFiles:
    """A build as Arrow tables. Each file is read when it is first needed."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.manifest = parse_manifest(location.buffer(MANIFEST).to_pybytes(), location.label)
        self.contents = Contents(location, self.manifest)

    def _parquet(self, name: str, columns: list[str] | None = None, **options: Any) -> pa.Table:
        with self.location.reading(name):
            return pq.ParquetFile(self.location.buffer(name), **options).read(columns)

    def provenance(self, columns: list[str] | None = None) -> pa.Table:
        return self._parquet(PROVENANCE, columns)

    def lists(self, name: str) -> bool:
        return any(file.name == name for file in self.manifest.files)

    def rejects(self) -> pa.Table:
        """Empty for a copy that was pushed without them."""
        return rejects_in(self.location) if self.lists(REJECTS) else REJECTS_SCHEMA.empty_table()

    @cached_property
    def findings(self) -> pa.Table:
        """Empty for a build that was not screened."""
        return self._parquet(FINDINGS) if self.lists(FINDINGS) else NO_FINDINGS

    @cached_property
    def uncut_lengths(self) -> Ints:
        """For each example, its tokens before it was cut, or -1 if no cut is recorded."""
        lengths = np.full(sum(split.examples for split in self.manifest.splits.values()), -1)
        if self.lists(CUTS):
            cuts = self._parquet(CUTS)
            lengths[to_numpy(cuts["example"])] = to_numpy(cuts["uncut_length"])
        return lengths

    @cached_property
    def kept_columns(self) -> list[str]:
        with self.location.reading(PROVENANCE):
            names = pq.read_schema(self.location.buffer(PROVENANCE)).names
        return [name for name in names if name not in PROVENANCE_SCHEMA.names]

    def kept_values(self, example: int) -> dict[str, Any]:
        """One example's kept columns. Only its group of rows is read."""
        with self.location.reading(PROVENANCE):
            file = pq.ParquetFile(self.location.buffer(PROVENANCE))
            sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
            group = int(offsets_of(sizes).searchsorted(example, "right")) - 1
            table = file.read_row_group(group, self.kept_columns)
        return {
            name: table[name][example - sum(sizes[:group])].as_py() for name in self.kept_columns
        }

    @cached_property
    def entries(self) -> Entries:
        coded = ["split", "source", "file"]
        kept = self._parquet(PROVENANCE, PROVENANCE_SCHEMA.names, read_dictionary=coded)
        kept = kept.append_column("example", pa.array(np.arange(kept.num_rows)))
        tables = [entry_table("kept", kept), entry_table("rejected", self.rejects())]
        return Entries(tables, list(self.manifest.sources))

    def column_named(self, name: str) -> str | None:
        """A column of the provenance, however its name is typed. A kept one goes first."""
        spellings = [name, fold(name)]
        names = [*self.kept_columns, *PROVENANCE_SCHEMA.names]
        return next((spelling for spelling in spellings if spelling in names), None)

    def equal(self, name: str, value: object) -> Flags:
        """Which examples have a value in a column of the provenance."""
        if not (column := self.column_named(name)):
            known = ", ".join([*PROVENANCE_SCHEMA.names, *self.kept_columns])
            raise RecipeError(
                f"Build {self.manifest.id} has no column `{name}`, only: {known}. "
                "A source's `keep_columns` adds more."
            )
        values = self.provenance([column])[column]
        found = np.zeros(len(values), bool)
        for spelling in spellings_of(value):
            with suppress(pa.ArrowInvalid):  # No value of the column's type is written so.
                wanted = pa.scalar(spelling).cast(values.type)
                found |= to_numpy(pc.equal(values, wanted).fill_null(False))
        return found


def spellings_of(value: object) -> set[str]:
    """A value as text. 7 and 7.0 are one, since each kind of file spells an id in its own way."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    whole = text.removesuffix(".0")
    return {whole, f"{whole}.0"} if whole.removeprefix("-").isdecimal() else {text}


class Build:
    """A published training set. Its tables are pandas DataFrames.

    build = open_build("output/support_bot")
    build.find("refund", source="chats")[["file", "row", "text"]]
    """

    def __init__(self, files: BuildFiles) -> None:
        self._files = files

    def __repr__(self) -> str:
        return f"<Build {self.id} at {self._files.location.label}>"

    @property
    def id(self) -> str:
        return self.manifest.id

    @property
    def manifest(self) -> Manifest:
        """`manifest.json`, with its keys as attributes."""
        return self._files.manifest

    def examples(self, split: str | None = None, *, content: bool = True) -> "DataFrame":
        """Each example with its origin and kept columns, in the order of training.

        `content` adds the build's own columns, cut out of their packs, and what the ids spell as
        `text`. Without it, no data file is read.
        """
        if split is not None and split not in self.manifest.splits:
            known = ", ".join(self.manifest.splits)
            raise RecipeError(f"Build {self.id} has no split `{split}`, only: {known}.")
        origins = self._files.provenance()
        own = origins.filter(self._files.equal("split", split)) if split else origins
        return self._frame(own, content)

    def find(self, text: str | None = None, /, **columns: object) -> "DataFrame":
        """The examples that hold a text, in any case, and have these values in these columns."""
        origins = self._files.provenance()
        chosen = np.ones(origins.num_rows, bool)
        for name, value in columns.items():
            chosen &= self._files.equal(name, value)
        if text:
            chosen &= self._files.contents.holding(text)
        order = self._files.entries.numbers("example")
        order = order[order >= 0]
        return self._frame(origins.take(order[chosen[order]]), content=True)

    def rejects(self) -> "DataFrame":
        """Each row or example that was left out, with its reason and the fields that any has."""
        self._require(REJECTS)
        table = self._files.rejects()
        table = table.drop_columns([n for n in _CAUSE if table[n].null_count == len(table)])
        whole = [n for n in _CAUSE if n in table.column_names and pa.types.is_integer(_CAUSE[n])]
        return table.to_pandas().astype(dict.fromkeys(whole, "Int64"))

    def findings(self) -> "DataFrame":
        """What the screens found."""
        self._require(FINDINGS)
        return self._files.findings.to_pandas()

    def _require(self, name: str) -> None:
        """An empty table would say that there was nothing."""
        if not self._files.lists(name) and any(f.name == name for f in self.manifest.withheld):
            raise DataprepError(f"{self._files.location.label} was copied without its {name}.")

    def _frame(self, origins: pa.Table, content: bool) -> "DataFrame":
        import pandas as pd

        # pandas' own default would make floats of integer ids where some rows have none.
        gaps = any(column.null_count for column in origins.columns)
        frame = origins.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get if gaps else None)
        if not content:
            return frame
        contents = self._files.contents
        rows = contents.read(origins.select(["split", "index", "offset", "length"]).to_pylist())
        names = [name for name in self.manifest.columns if name != "seq_lengths"]
        columns = {name: [row[name] for row in rows] for name in names}
        if contents.tokenized:
            columns["text"] = [contents.text(ids) for ids in columns["input_ids"]]
        frame = frame.rename(columns={name: f"source_{name}" for name in columns})
        return frame.assign(**{name: pd.Series(v, dtype=object) for name, v in columns.items()})


def open_build(
    path: str | os.PathLike[str], *, storage_options: dict[str, Any] | None = None
) -> Build:
    """Open a build by its folder or any fsspec URL. It needs no recipe.

    An output folder, or a URL that was pushed to, stands for its latest build. `storage_options`
    go to fsspec.
    """
    return Build(BuildFiles(locate(path, storage_options)))
