"""A row's references to images, changed from what its file spells to their pixels' ids."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.cache.arrow import Ints, flat, to_numpy
from dataprep_assets.cache.store import Receipt, Shard, Store
from dataprep_assets.conversations.messages.images import PLACEHOLDER, invalid, mismatch
from dataprep_assets.conversations.model import IMAGE_MARK, Conversation, ImageRef, to_table
from dataprep_assets.conversations.rules.reviewed import reviewed_in
from dataprep_assets.conversations.split_names import SPLITS
from dataprep_assets.images.cleaning import clean
from dataprep_assets.images.files import path_of, permitted, reading
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.secrets import public_location
from dataprep_assets.recipe.source import Source

SHARD_IMAGES = 512
"""An image is a few bytes here and a thousand tokens later, so a shard holds only so many."""


class Outcome(NamedTuple):
    image: ImageRef = {}
    repairs: Sequence[str] = ()
    fault: str | None = None


def references_in(table: pa.Table) -> tuple[pa.StructArray, Ints]:
    """All those of a shard, and the position of each one's row."""
    chats = flat(table["messages"])
    lists = chats.flatten().field("images")
    rows = to_numpy(chats.value_parent_indices())
    return lists.flatten(), rows[to_numpy(lists.value_parent_indices())]


def refer(
    store: Store,
    key: str,
    shard: Shard,
    outcomes: list[Outcome],
    source: Source,
    excluded: dict[str, str],
) -> Receipt:
    """The shard with each reference's outcome. Its counts are what that adds to the shard's."""
    table = store.read_verified(shard)
    chats = flat(table["messages"])
    messages, (references, positions) = chats.flatten(), references_in(table)
    lists, owners = messages.field("images"), positions.tolist()
    faults = _misplaced(messages, to_numpy(chats.value_parent_indices()))
    names = references.field("name").to_pylist()
    for row, name, outcome in zip(owners, names, outcomes, strict=True):
        if outcome.fault and row not in faults:
            faults[row] = _named(name, outcome.fault)
    pairs = zip(owners, outcomes, strict=True)
    counts = Counter(repair for row, one in pairs if row not in faults for repair in one.repairs)

    values = pa.array([outcome.image for outcome in outcomes], lists.type.value_type)
    fields = dict(zip(messages.type.names, messages.flatten(), strict=True))
    fields["images"] = pa.ListArray.from_arrays(lists.offsets, values, mask=lists.is_null())
    messages = pa.StructArray.from_arrays(fields.values(), fields=messages.type)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns["messages"] = pa.ListArray.from_arrays(chats.offsets, messages)
    reviewed = reviewed_in(pa.table(columns, table.schema), source, excluded) if excluded else {}
    if faults := faults | reviewed:
        counts.update([*(fault.reason for fault in faults.values()), *["excluded"] * len(reviewed)])
        splits = table["split"].take(pa.array(faults, pa.int64())).drop_null()
        counts.subtract(SPLITS[split] for split in splits.to_pylist())
        rejects = to_table(
            [*range(len(table))], [faults.get(n, Conversation([])) for n in range(len(table))]
        )
        for name in columns.keys() - {"row", "record", "records"}:
            column = flat(columns[name])
            blank = (
                flat(rejects[name])
                if name in rejects.column_names
                else pa.scalar(None, column.type)
            )
            columns[name] = pc.if_else(flat(rejects["reason"]).is_valid(), blank, column)
    table, rows = pa.table(columns, table.schema), to_numpy(table["row"])
    # At the first record of a source row, so that all of those stay in one shard.
    cuts = sorted({0, *rows.searchsorted(rows[positions[SHARD_IMAGES::SHARD_IMAGES]]), len(rows)})
    shards = [
        store.write(key, table.take(np.arange(start, end)), number, row_offset=shard.row_offset)
        for number, (start, end) in enumerate(pairwise(cuts))
    ]
    return Receipt(shards=shards, counts=counts)


def _misplaced(messages: pa.StructArray, rows: Ints) -> dict[int, Rejected]:
    """Rows whose marks are not their images, and those that lack the image of a placeholder."""
    content = messages.field("content")
    images = to_numpy(messages.field("images").value_lengths().fill_null(0))
    marks = to_numpy(pc.count_substring(content, IMAGE_MARK)) * (images > 0)
    # Elsewhere it may be a word of HTML. In a source with images it stands for one.
    asked = to_numpy(pc.equal(messages.field("role"), "user"))
    marks += to_numpy(pc.count_substring(content, PLACEHOLDER)) * asked
    wanted, given = np.bincount(rows, marks), np.bincount(rows, images)
    return {
        row: mismatch(int(wanted[row]), int(given[row])) for row in rows[marks != images].tolist()
    }


def decoded_now(chat: Conversation | Rejected, folder: Path | None) -> Conversation | Rejected:
    """One row as a shard would hold it, without the cache."""
    if isinstance(chat, Rejected) or not chat.images():
        return chat

    def decoded(image: ImageRef) -> ImageRef:
        try:
            if (data := image.get("data")) is None:
                with reading():
                    data = permitted(path_of(image["name"], folder), folder)[0].read_bytes()
            picture = clean(data)
        except Rejected as rejected:
            raise _named(image.get("name"), rejected.detail) from None
        return {"id": picture.id, "width": picture.width, "height": picture.height}

    try:
        shown = [replace(m, images=m.images and [*map(decoded, m.images)]) for m in chat.messages]
    except Rejected as rejected:
        return rejected
    return replace(chat, messages=shown)


def _named(name: str | None, fault: str) -> Rejected:
    if name is None:
        return invalid(f"an image in the row {fault}")
    return invalid(f"the image {excerpt(public_location(name), 200)} {fault}")
