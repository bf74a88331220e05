"""Where the rows are in a file that is one JSON object. Unless one of these fits, it is a row.

{"version": 2, "data": [{"text": "a"}, {"text": "b"}]}     listed under a key
{"id": [1, 2], "text": ["a", "b"]}                         by column
{"id": {"0": 1, "1": 2}, "text": {"0": "a", "1": "b"}}     by column, as pandas writes
{"x7": {"text": "a"}, "x8": {"text": "b"}}                 each under a key of its own
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from dataprep_assets.quoting import excerpt
from dataprep_assets.recipe.base import fold
from dataprep_assets.sources.model import Reader, UnreadableFile
from dataprep_assets.sources.readers.json_splitter import Element, elements_of
from dataprep_assets.sources.readers.json_text import first_item, is_chat, is_message

_KEY = re.compile(r'\s*("(?:[^"\\]|\\.)*+")\s*:\s*')
_MOST_KEYS = 200
_FOR_ALL_ROWS = frozenset({"system", "system_prompt", "tools", "functions", "context", "label"})
"""The known columns that do not make a row of the object that has them."""
_OF_A_LOG = frozenset(
    {"request", "request_body", "body", "params", "inputs", "contents", "modelinput"}
    | {"attributes", "resourcespans", "resource_spans"}
)
"""Keys of one logged exchange or trace, whose lists of headers or events are no rows."""


class Member(NamedTuple):
    key: str
    value: Element

    def items(self, reader: Reader) -> Iterator[Element]:
        return elements_of(reader, "[]", self.value)

    def cells(self, reader: Reader) -> Iterator["Member"]:
        """A column's values, each under its index."""
        if self.value.text.startswith("{"):
            return members_of(reader, self.value)
        return (Member("", item) for item in self.items(reader))


class Layout(NamedTuple):
    """With neither `listed` nor `columns`, each of the object's values is a row."""

    listed: Member | None = None
    columns: Sequence[Member] = ()
    shared: Sequence[Member] = ()
    """The object's other keys, which each row gets too."""


def members_of(reader: Reader, within: Element | None = None) -> Iterator[Member]:
    for text, line, too_large, span in elements_of(reader, "{}", within):
        key = None
        with suppress(ValueError):
            key = (match := _KEY.match(text)) and json.loads(match[1])
        if key is None or not match:
            raise UnreadableFile(f"line {line} is not valid JSON: no key at {excerpt(text)}")
        at = match.end()
        yield Member(key, Element(text[at:], line + match[0].count("\n"), too_large, span[at:]))


def layout_of(reader: Reader) -> Layout | None:
    """`None` for any other file, and for an object that is a row."""
    field = reader.settings.field
    if not ((field or reader.settings.finds_rows) and _is_one_object(reader)):
        if field:
            raise UnreadableFile("it is not one JSON object, so remove `field`")
        return None
    members = list(islice(members_of(reader), _MOST_KEYS + 1))
    known = reader.known_columns - _FOR_ALL_ROWS
    names = {fold(member.key) for member in members}
    if len(names) < len(members):
        raise UnreadableFile("its object has a key twice")
    firsts = {m: first_item(m.value.text) for m in members if m.value.text.startswith("[")}
    tables = [m for m, item in firsts.items() if _is_row(item, fold(m.key) in known, known)]
    if field:
        listed = next((m for m in firsts if fold(m.key) == field), None)
        if not listed or len(members) > _MOST_KEYS:
            keys = ", ".join(member.key for member in firsts) or "none"
            raise UnreadableFile(f"`field` names `{field}`, but its lists are: {keys}")
        return Layout(listed, shared=[m for m in members if m is not listed and m not in tables])
    if not firsts:
        index, *more = {_first_key(member.value.text) for member in members} or {""}
        if more or not index:
            return None
        if index.isdigit():
            return Layout(columns=members) if len(members) <= _MOST_KEYS else None
        return Layout() if len(members) > 1 and names.isdisjoint(known | _OF_A_LOG) else None
    if len(members) > _MOST_KEYS or any(map(is_message, firsts.values())):
        return None
    columns = [m for m in members if fold(m.key) in known and m not in tables]
    if columns or not tables:
        # A list of objects in such a column is a chat's turns or a message's parts.
        flat = all(m in firsts and not isinstance(firsts[m], dict) for m in columns)
        shared = [member for member in members if member not in firsts]
        return (
            Layout(columns=[*firsts], shared=shared) if flat and (columns or not shared) else None
        )
    telling = [m for m in tables if not isinstance(firsts[m], dict) or _known(firsts[m], known)]
    if not telling and names & _OF_A_LOG:
        return None
    listed, *rivals = telling or tables
    if rivals:
        keys = ", ".join(member.key for member in (listed, *rivals))
        raise UnreadableFile(f"choose one of its lists of rows with `field:` ({keys})")
    return Layout(listed, shared=[member for member in members if member is not listed])


def _is_one_object(reader: Reader) -> bool:
    with reader.open_text(newline="") as stream:
        if not stream.read(1 << 20).lstrip().startswith("{"):
            return False
    return sum(1 for _ in islice(elements_of(reader), 2)) == 1


def _is_row(item: Any, in_column: bool, known: frozenset[str]) -> bool:
    """In a column such as `conversations`, only what holds a chat is no turn of one."""
    if not isinstance(item, dict):
        return not in_column and is_chat(item)
    return any(map(is_chat, _known(item, known))) if in_column else not is_message(item)


def _known(item: dict[str, Any], known: frozenset[str]) -> list[Any]:
    return [value for key, value in item.items() if fold(key) in known]


def _first_key(text: str) -> str:
    match = text.startswith("{") and _KEY.match(text, 1)
    return match[1][1:-1] if match else ""
