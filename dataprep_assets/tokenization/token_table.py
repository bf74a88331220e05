"""The table of a `<name>_tokens` shard: one row per example, kept or rejected."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dataprep_assets.cache.arrow import Flags, Ints, list_array, offsets_of, ragged, to_numpy
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.reasons import Rejected
from dataprep_assets.tokenization.examples import Ending
from dataprep_assets.tokenization.token_batch import TokenBatch, Tokens

_PLACED = {"id": pa.string(), **dict.fromkeys(("width", "height", "start", "end"), pa.int32())}
SCHEMA = pa.schema(
    {
        "row": pa.int64(),
        "record": pa.int32(),
        "part": pa.int32(),  # The example's number within its row.
        "input_ids": pa.list_(pa.int32()),
        "trained": pa.list_(pa.int32()),  # The start and end of each trained span, flat.
        "token_type_ids": pa.list_(pa.int32()),
        "images": pa.list_(pa.struct(_PLACED)),  # Each with the tokens that stand for it.
        "length": pa.int32(),  # Before truncation.
        "tokens": pa.int32(),
        "trained_tokens": pa.int32(),
        "ending": pa.int8(),
        "checksum": pa.uint64(),  # Taken when the ids were seen to spell the text.
        "trainer_columns": pa.string(),  # Of a prompt or of preference data, as JSON.
        "arguments": pa.string(),  # The row's own template variables. See `stored_arguments`.
        "reason": pa.string(),
        "detail": pa.string(),
        "cause": pa.string(),
    }
)

_NO_TOKENS = Tokens(np.zeros(0, np.int32), np.zeros((0, 3), np.int64))


@dataclass
class Outcome:
    """An example that needed attention of its own: it was truncated, compared or rejected."""

    row: int
    part: int
    result: Tokens | Rejected
    length: int = 0
    ending: int = Ending.CLOSED
    trainer_columns: str | None = None


def batch_table(batch: TokenBatch, **columns: Any) -> pa.Table:
    """A batch with its other columns. Those that are not given are null."""
    spans, offsets = batch.trained()
    long = batch.has_long_terminator() * Ending.SEVERAL_TOKENS
    columns |= {
        "input_ids": list_array(batch.ids, batch.offsets),
        "trained": list_array(spans[:, :2].astype(np.int32).ravel(), offsets * 2),
        "checksum": batch.checksums,
        "tokens": np.diff(batch.offsets),
        "trained_tokens": batch.trained_counts()[0],
        "ending": np.maximum(columns["ending"], long),
    }
    if batch.types is not None:
        columns["token_type_ids"] = list_array(batch.types, batch.offsets)
    size = len(batch.offsets) - 1
    if batch.images:
        columns["images"] = [
            [{**image, "start": start, "end": end} for image, start, end in own] or None
            for own in (batch[index].placed_images() for index in range(size))
        ]
    arrays = [
        pa.array(columns[f.name], f.type) if f.name in columns else pa.nulls(size, f.type)
        for f in SCHEMA
    ]
    return pa.Table.from_arrays(arrays, schema=SCHEMA)


def outcome_table(outcomes: Sequence[Outcome]) -> pa.Table:
    results = [outcome.result for outcome in outcomes]
    rejections = [result if isinstance(result, Rejected) else None for result in results]
    names = ("row", "part", "length", "ending", "trainer_columns")
    return batch_table(
        TokenBatch.of([result if isinstance(result, Tokens) else _NO_TOKENS for result in results]),
        reason=[rejected and rejected.reason.value for rejected in rejections],
        detail=[rejected and rejected.detail for rejected in rejections],
        cause=[rejected and rejected.cause.stored for rejected in rejections],
        **{name: [getattr(outcome, name) for outcome in outcomes] for name in names},
    )


def with_replaced(table: pa.Table, replaced: Flags, *others: pa.Table) -> pa.Table:
    """Other examples in place of some, and all in order."""
    if replaced.all():
        table, replaced = table.slice(0, 0), replaced[:0]
    both = pa.concat_tables([table, *others]).combine_chunks()
    order = np.lexsort([to_numpy(both[name].fill_null(0)) for name in ("part", "record", "row")])
    order = order[~np.isin(order, np.flatnonzero(replaced))]
    if np.array_equal(order, np.arange(len(both))):
        return both
    # Arrow takes the items of a list one by one, and bytes ten times as fast.
    ids, offsets = ragged(both["input_ids"])
    buffers = [None, pa.py_buffer(offsets * np.int64(ids.itemsize)), pa.py_buffer(ids)]
    taken = pa.Array.from_buffers(pa.large_binary(), len(both), buffers).take(order)
    offsets = offsets_of(np.diff(offsets)[order])
    ordered = list_array(np.frombuffer(taken.buffers()[2], ids.dtype, offsets[-1]), offsets)
    rest = both.drop_columns("input_ids").take(order)
    return rest.add_column(SCHEMA.get_field_index("input_ids"), "input_ids", ordered)


def with_arguments(table: pa.Table, arguments: dict[int, str]) -> pa.Table:
    """`arguments` is by the table's `row`."""
    values = pa.array(map(arguments.get, to_numpy(table["row"]).tolist()), pa.string())
    return table.set_column(SCHEMA.get_field_index("arguments"), "arguments", values)


def with_origins(table: pa.Table, rows: Sequence[tuple[int, Conversation]]) -> pa.Table:
    """Give examples their true `row`, `record` and `part`, where `row` was an index into `rows`."""
    owner = to_numpy(table["row"])
    row = np.array([row for row, _ in rows], np.int64)[owner]
    record = np.array([conversation.record for _, conversation in rows], np.int32)[owner]
    records = np.array([conversation.records for _, conversation in rows], np.int32)[owner]
    columns = {"row": row, "record": record, "part": record + to_numpy(table["part"]) * records}
    for name, values in columns.items():
        table = table.set_column(SCHEMA.get_field_index(name), name, pa.array(values))
    return table


def trained_mask(edges: Ints, size: int) -> Any:
    """For each of some tokens, whether it lies in a span. `edges` are starts and ends, in order."""
    runs = np.diff(edges, prepend=0, append=size)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)
