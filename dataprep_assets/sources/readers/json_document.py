"""A JSON file, streamed: the elements of an array, or the rows that one object holds."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from dataprep_assets.quoting import excerpt_around
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.base import fold
from dataprep_assets.sources.model import Reader, Record, Records, UnreadableFile, too_large
from dataprep_assets.sources.readers.json_object import Layout, Member, layout_of, members_of
from dataprep_assets.sources.readers.json_splitter import Element, elements_of
from dataprep_assets.sources.readers.json_text import (
    first_item,
    is_message,
    parse_row,
    parse_value,
)

_LINK = re.compile(r"(?<!^)_?id$|^parent|reply_to")
"""A key that ties a message to one of many chats."""


def read_json(reader: Reader) -> Records:
    layout = layout_of(reader)
    if layout and layout.columns:
        rows = _by_column(layout, reader)
    elif layout and layout.listed:
        rows = (_checked(e, row, reader) for row, e in enumerate(layout.listed.items(reader), 1))
    elif layout:
        keyed = enumerate(members_of(reader), 1)
        rows = (_under({"key": m.key}, _checked(m.value, row, reader)) for row, m in keyed)
    else:
        elements = elements_of(reader, "" if lists_one_chat(reader) else "[]")
        rows = (_checked(element, row, reader) for row, element in enumerate(elements, 1))
    shared = _record(layout.shared, 1, reader) if layout else {}
    if isinstance(shared, Rejected):
        raise UnreadableFile(f"beside its rows, {shared.detail}")
    yield from enumerate((_under(shared, row) for row in rows) if shared else rows, 1)


def count_json(reader: Reader) -> int:
    whole = layout_of(reader) or lists_one_chat(reader)
    return sum(1 for _ in (read_json(reader) if whole else elements_of(reader)))


def lists_one_chat(reader: Reader) -> bool:
    """Whether its array is a chat's messages, rather than rows that each hold a message."""
    with reader.open_text(newline="") as stream:
        first = first_item(stream.read(1 << 20).lstrip())
    return is_message(first) and not any(_LINK.search(fold(key)) for key in first)


def _under(shared: Record, row: Record | Rejected) -> Record | Rejected:
    if isinstance(row, Rejected):
        return row
    own = set(map(fold, row))
    return row | {key: value for key, value in shared.items() if fold(key) not in own}


def _by_column(layout: Layout, reader: Reader) -> Iterator[Record | Rejected]:
    names = [column.key for column in layout.columns]
    for row, cells in enumerate(zip_longest(*(c.cells(reader) for c in layout.columns)), 1):
        if len(indexes := [cell and cell.key for cell in cells]) > indexes.count(indexes[0]):
            other = next(n for n, index in zip(names, indexes, strict=True) if index != indexes[0])
            raise UnreadableFile(
                f"it holds columns, but `{names[0]}` and `{other}` do not line up in row {row}"
            )
        named = [Member(name, cell.value) for name, cell in zip(names, cells, strict=True)]
        yield _record(named, row, reader)


def _record(members: Sequence[Member], row: int, reader: Reader) -> Record | Rejected:
    record = {m.key: _checked(m.value, row, reader, parse_value) for m in members}
    return next((value for value in record.values() if isinstance(value, Rejected)), record)


def _checked(
    element: Element, row: int, reader: Reader, parse: Callable[[str, Reader], Any] = parse_row
) -> Any:
    """Broken syntax stops the file: after a stray quote, nothing says where a record starts."""
    value = too_large() if element.too_large else parse(element.text, reader)
    try:
        with suppress(RecursionError):
            if isinstance(value, Rejected):
                json.loads(element.text, parse_int=str)
    except json.JSONDecodeError as error:
        at_the_end = error.msg.startswith("Unterminated") or len(element.text) - error.pos < 12
        if not (element.too_large and at_the_end):
            raise UnreadableFile(
                f"record {row} is not valid JSON on line {element.line + error.lineno - 1}: "
                f"{error.msg.removesuffix(' at')} near {excerpt_around(element.text, error.pos)}"
            ) from None
    return value
