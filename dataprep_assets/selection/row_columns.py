"""The values that examples' rows have in a named column: their own, or one from `annotate`."""

import json
from typing import Any

import numpy as np

from dataprep_assets.annotations.user_function import COLUMN, UserFunction, annotated_columns
from dataprep_assets.cache.arrow import Ints
from dataprep_assets.causes import Cause
from dataprep_assets.conversations.numbering import record_keys
from dataprep_assets.errors import RecipeError
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.source import Source
from dataprep_assets.selection.example_pool import ExamplePool


def own_values(pool: ExamplePool, number: int, name: str) -> list[Any]:
    """For each example of one group, its row's value in one of its source's `kept_fields`."""
    table = pool.store.read(pool.groups[number].conversations)
    fields = table["fields"].take(np.searchsorted(record_keys(table), pool.record_keys(number)))
    return [json.loads(text or "{}").get(name) for text in fields.to_pylist()]


def annotated_names(pool: ExamplePool) -> list[str]:
    shards = (group.annotations.get(UserFunction.name) for group in pool.groups)
    return annotated_columns(pool.store.read(shard) for shard in shards if shard)


def annotated_values(pool: ExamplePool, number: int, name: str) -> list[Any] | None:
    """The same for a column from `annotate`. `None` if no row of the group has it."""
    texts = _from_function(pool, number, COLUMN + name)
    return texts and [text and json.loads(text) for text in texts]


def column_values(
    pool: ExamplePool, source: Source, rows: Ints, setting: str, name: str
) -> list[Any]:
    """For some ascending examples of a source, either value in the column that a setting names."""
    values = []
    for number in np.unique(pool.group[rows]).tolist():
        own = own_values(pool, number, name)
        annotated = annotated_values(pool, number, name) or own
        span = pool.span(number)
        for at in rows[slice(*np.searchsorted(rows, [span.start, span.stop]))] - span.start:
            values.append(own[at] if annotated[at] is None else annotated[at])
    if all(value is None for value in values):
        raise RecipeError(f"No row of `{source.name}` has the `{setting}` column `{name}`.")
    return values


def remove_by_annotations(pool: ExamplePool) -> None:
    """Remove the rows that a filter leaves out for what `annotate` said of them."""
    if not any(UserFunction.name in group.annotations for group in pool.groups):
        return
    reasons, details, keys = np.full((3, len(pool.row)), None, object)
    for number in range(len(pool.groups)):
        reasons[pool.span(number)] = _from_function(pool, number, "left_out_as") or None
        details[pool.span(number)] = _from_function(pool, number, "left_out_detail") or None
        keys[pool.span(number)] = _from_function(pool, number, "left_out_by") or None
    for reason in sorted(set(filter(None, reasons))):
        pool.remove(
            reasons == reason, Reason(reason), lambda i: Cause(note=details[i], key=keys[i])
        )


def _from_function(pool: ExamplePool, number: int, column: str) -> list[str | None] | None:
    shard = pool.groups[number].annotations.get(UserFunction.name)
    if not shard or column not in (table := pool.store.read(shard)).schema.names:
        return None
    return list(table[column].take(pool.positions[pool.span(number)]).to_pylist())
