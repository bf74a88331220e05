"""Where every row went: `provenance.parquet` and `rejected.jsonl`."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from dataprep_assets.conversations.model import as_json
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.storage.arrow import offsets_of, to_numpy
from dataprep_assets.storage.store import Store
from dataprep_assets.training_set.arranging import Arrangement
from dataprep_assets.training_set.pool import Pool, Slice

PROVENANCE_SCHEMA = pa.schema(
    {
        "split": pa.string(),
        "index": pa.int64(),
        "source": pa.string(),
        "file": pa.string(),
        "row": pa.int64(),
        "part": pa.int32(),
        "offset": pa.int32(),
        "length": pa.int32(),
    }
)
_GROUP_ROWS = 1 << 18


def write_provenance(
    path: Path, recipe: Recipe, pool: Pool, splits: dict[str, Arrangement]
) -> None:
    sources = pa.array([piece.source for piece in pool.slices])
    files = pa.array([piece.file for piece in pool.slices])
    kept = _kept_columns(recipe, pool)
    schema = pa.schema([*PROVENANCE_SCHEMA, *(pa.field(name, a.type) for name, a in kept.items())])
    with pq.ParquetWriter(path, schema) as writer:
        for name, arranged in splits.items():
            index = np.repeat(np.arange(len(arranged.rows) - 1), np.diff(arranged.rows))
            starts = offsets_of(pool.tokens[arranged.examples])
            offset = starts[:-1] - starts[arranged.rows[index]]
            for first in range(0, len(index), _GROUP_ROWS):
                group = slice(first, first + _GROUP_ROWS)
                examples = arranged.examples[group]
                columns = [
                    pa.repeat(name, len(examples)),
                    index[group],
                    sources.take(pool.slice[examples]),
                    files.take(pool.slice[examples]),
                    pool.row[examples],
                    pool.part[examples],
                    offset[group],
                    pool.tokens[examples],
                    *(values.take(examples) for values in kept.values()),
                ]
                writer.write_table(pa.table(columns, schema=schema))


def _kept_columns(recipe: Recipe, pool: Pool) -> dict[str, pa.Array]:
    """Each `keep_columns` column for every example: typed if all its values agree, else text."""
    values: dict[str, list[Any]] = {n: [] for source in recipe.sources for n in source.keep_columns}
    for number, piece in enumerate(pool.slices if values else ()):
        table, own = pool.store.read(piece.conversations), recipe.source(piece.source).keep_columns
        at = np.searchsorted(
            to_numpy(table["row"]), pool.row[pool.bounds[number] : pool.bounds[number + 1]]
        )
        for text in table["fields"].take(at).to_pylist():
            fields = json.loads(text or "{}")
            for name, column in values.items():
                column.append(fields.get(name) if name in own else None)
    arrays = {}
    for name, column in values.items():
        kinds = {type(value) for value in column if value is not None}
        fits = kinds in ({bool}, {float}) or (
            kinds == {int} and all(abs(v or 0) < 2**63 for v in column)
        )
        texts = (v if isinstance(v, str | None) else as_json(v) for v in column)
        free_name = f"source_{name}" if name in PROVENANCE_SCHEMA.names else name
        arrays[free_name] = pa.array(column) if fits else pa.array(texts, pa.string())
    return arrays


def rejects(store: Store, slices: Sequence[Slice], pool: Pool | None) -> Iterator[dict[str, Any]]:
    """Everything that was left out so far, in the order of the files."""
    for number, piece in enumerate(slices):
        found = []
        for shard in filter(None, (piece.conversations, piece.tokens)):
            table = store.read(shard)
            table = table.select(
                [n for n in ("row", "part", "reason", "detail") if n in table.schema.names]
            )
            for entry in table.filter(table["reason"].is_valid()).to_pylist():
                found.append((entry["row"], entry.get("part", 0), entry["reason"], entry["detail"]))
        if pool:
            start, end = pool.bounds[number : number + 2]
            for example in (start + np.flatnonzero(pool.removed_by[start:end] >= 0)).tolist():
                removal = pool.removals[pool.removed_by[example]]
                place = int(pool.row[example]), int(pool.part[example])
                found.append((*place, removal.reason.value, removal.detail(example)))
        for values in sorted(found):
            entry = dict(zip(("row", "part", "reason", "detail"), values, strict=True))
            yield {"source": piece.source, "file": piece.file, **entry}


def write_rejects(path: Path, entries: Iterator[dict[str, Any]]) -> dict[str, Counter[str]]:
    """Returns each source's count of lines by reason."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    with path.open("wb") as file:
        for entry in entries:
            counts[entry["source"]][entry["reason"]] += 1
            file.write(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE))
    return counts


def read_rejects(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:
        yield from map(orjson.loads, file)
