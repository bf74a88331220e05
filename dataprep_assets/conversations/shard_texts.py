"""The texts of a shard of conversations, as the screens read them."""

import json
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.cache.arrow import Ints, flat, to_numpy
from dataprep_assets.conversations.model import as_json
from dataprep_assets.screening.model import TextPlace
from dataprep_assets.screening.texts import Texts

_BY_ROLE = {
    "system": TextPlace.SYSTEM,
    "developer": TextPlace.SYSTEM,
    "user": TextPlace.PROMPT,
    "assistant": TextPlace.ANSWER,
    "tool": TextPlace.RESULT,
}
_BY_NAME = {
    "reasoning": TextPlace.REASONING,
    "tool_calls": TextPlace.CALLS,
    "tools": TextPlace.TOOLS,
    "fields": TextPlace.KEPT,
    "detail": TextPlace.KEPT,
}
CODES = ("role", "reason", "cause", "think_opening")
"""The only text columns that hold nothing of the user's. A new column is screened by itself."""

_Stretch = tuple[pa.Array, Ints | int, Ints, Ints | int]
"""Texts, with their places, rows and messages."""


def texts_of(table: pa.Table, layout_columns: Collection[str] = ()) -> Texts:
    """A pair's rejected messages are numbered on from its chosen ones."""
    stretches = [*_of_messages(table), *_of_rows(table), *_of_layout(table, layout_columns)]
    values, numbers = [pa.array([], pa.large_string())], [np.zeros((3, 0), np.int64)]
    for array, *positions in stretches:
        values.append((array.drop_null() if array.null_count else array).cast(pa.large_string()))
        numbers.append(np.stack(np.broadcast_arrays(*positions))[:, to_numpy(array.is_valid())])
    return Texts(pa.concat_arrays(values), *np.concatenate(numbers, axis=1))


def _has_text(name: str, array: pa.Array) -> bool:
    return name not in CODES and array.type == pa.string() and array.null_count < len(array)


def _of_messages(table: pa.Table) -> Iterator[_Stretch]:
    before = np.zeros(len(table), np.int64)
    undesirable = ~to_numpy(table["label"].fill_null(True))
    answer_at = to_numpy(table["answer_at"].fill_null(0))
    for side in ("messages", "rejected"):
        lists = flat(table[side])
        messages, lengths = lists.flatten(), to_numpy(lists.value_lengths())
        rows = np.repeat(np.arange(len(table)), lengths)
        numbers = np.arange(len(rows)) - (np.cumsum(lengths) - lengths - before)[rows]
        before = before + lengths
        bad = (side == "rejected") | (undesirable[rows] & (numbers >= answer_at[rows]))
        roles = pc.index_in(messages.field("role"), pa.array(list(_BY_ROLE))).fill_null(-1)
        by_role = np.array([*_BY_ROLE.values(), TextPlace.DOCUMENT])[to_numpy(roles)]
        for name, array in zip(messages.type.names, messages.flatten(), strict=True):
            if _has_text(name, array):
                places = by_role if name == "content" else _BY_NAME.get(name, TextPlace.SETTING)
                yield array, np.where(bad, TextPlace.BAD_ANSWER, places), rows, numbers


def _of_rows(table: pa.Table) -> Iterator[_Stretch]:
    for name in table.column_names:
        if _has_text(name, table[name]):
            yield (
                flat(table[name]),
                _BY_NAME.get(name, TextPlace.SETTING),
                np.arange(len(table)),
                -1,
            )


def _of_layout(table: pa.Table, columns: Collection[str]) -> Iterator[_Stretch]:
    fields = [json.loads(text or "{}") for text in table["fields"].to_pylist()] if columns else []
    for name in columns:
        values = (row.get(name) for row in fields)
        texts = [v if v is None or isinstance(v, str) else as_json(v) for v in values]
        yield pa.array(texts, pa.string()), TextPlace.COLUMN, np.arange(len(table)), -1
