"""`provenance.parquet`: where each example of a build came from, and where it stands."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dataprep_assets.cache.arrow import offsets_of
from dataprep_assets.conversations.model import as_json
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.shared import Screens
from dataprep_assets.screening.model import Screen, pattern_set
from dataprep_assets.screening.personal_data import DETECTORS
from dataprep_assets.screening.sensitive_values import mask_all, without_hashes
from dataprep_assets.screening.unescaping import PlainText
from dataprep_assets.selection.arrangement import Arrangement
from dataprep_assets.selection.example_pool import ExamplePool
from dataprep_assets.selection.row_columns import annotated_names, annotated_values, own_values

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
    path: Path, recipe: Recipe, pool: ExamplePool, splits: dict[str, Arrangement]
) -> None:
    sources, files = map(pa.array, zip(*pool.files(), strict=True))
    kept = _kept_columns(recipe, pool)
    schema = pa.schema([*PROVENANCE_SCHEMA, *(field for field, _ in kept)])
    with pq.ParquetWriter(path, schema) as writer:
        for name, arranged in splits.items():
            starts = offsets_of(pool.tokens[arranged.examples])
            for first in range(0, len(arranged.examples), _GROUP_ROWS):
                examples = arranged.examples[first : first + _GROUP_ROWS]
                places = np.arange(first, first + len(examples))
                index = np.searchsorted(arranged.rows, places, "right") - 1
                file, row = pool.origins(examples)
                columns = [
                    pa.repeat(name, len(examples)),
                    index,
                    sources.take(file),
                    files.take(file),
                    row,
                    pool.part[examples],
                    starts[places] - starts[arranged.rows[index]],
                    pool.tokens[examples],
                    *(values.take(examples) for _, values in kept),
                ]
                writer.write_table(pa.table(columns, schema=schema))


def _kept_columns(recipe: Recipe, pool: ExamplePool) -> list[tuple[pa.Field, pa.Array]]:
    """Each kept or annotated column for every example: typed if its values agree, else text."""
    columns = []
    own = [name for source in recipe.sources for name in source.keep_columns]
    names = dict.fromkeys(own + annotated_names(pool))
    for name in names:
        kinds = {_type_of(v) for some in _values(recipe, pool, name) for v in some if v is not None}
        if name not in own and kinds == {pa.int64(), pa.float64()}:  # Scores such as 4 and 4.5.
            kinds = {pa.float64()}
        kind = kinds.pop() if len(kinds) == 1 else pa.string()
        chunks = [
            pa.array(map(_text, some), pa.large_string())
            if kind == pa.string()
            else pa.array(some, kind)
            for some in _values(recipe, pool, name)
        ]
        free_name = name
        while free_name in PROVENANCE_SCHEMA.names or free_name in names.keys() - {name}:
            free_name = f"source_{free_name}"
        columns.append((pa.field(free_name, kind), pa.concat_arrays(chunks)))
    return columns


def _values(recipe: Recipe, pool: ExamplePool, name: str) -> Iterator[list[Any]]:
    """One group at a time, since Python's objects for all of them would not fit in memory."""
    for number, group in enumerate(pool.groups):
        if (values := annotated_values(pool, number, name)) is not None:
            yield values
        elif name in recipe.source(group.source).keep_columns:
            yield _screened(
                own_values(pool, number, name), name, recipe.source(group.source).screen
            )
        else:
            yield [None] * len(pool.row[pool.span(number)])


def _screened(values: list[Any], name: str, screens: Screens) -> list[Any]:
    """Without what the source may not train on. It is no finding here, so its row is kept."""
    if screens.redacted:
        values = json.loads(without_hashes(as_json(values)))
    if Screen.PERSONAL_DATA in screens.dropping:
        hinted, allowed = pattern_set(*(each.hint for each in DETECTORS)), screens.allowed
        for at, value in enumerate(values):
            is_text = isinstance(value, str | list | dict)
            if is_text and hinted(PlainText(f"{name}: {_text(value)}").text.encode()):
                values[at] = mask_all(value, [Screen.PERSONAL_DATA], allowed, name)
    return values


def _type_of(value: Any) -> pa.DataType:
    if type(value) is int and abs(value) < 2**63:
        return pa.int64()
    return {bool: pa.bool_(), float: pa.float64()}.get(type(value), pa.string())


def _text(value: Any) -> str | None:
    return value if isinstance(value, str | None) else as_json(value)
