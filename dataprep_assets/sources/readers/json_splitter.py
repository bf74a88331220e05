"""Cutting a stream of JSON into its records without parsing them."""

import re
from collections.abc import Iterator
from typing import IO

from dataprep_assets.quoting import excerpt
from dataprep_assets.sources.model import ENCODING_HINT, MAX_ROW_BYTES, UnreadableFile

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_STRING_BODY = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_STRUCTURE = re.compile(rf'{_STRING}|["\[\]{{}},]', re.DOTALL)
_TOLERANT = re.compile(
    r'(?<=[\[{,:])\s*+(?P<string>"(?:[^"]++|"(?!\s*+[,:\]}]))*+")(?P<is_key>\s*+:)?|[\[\]{}]'
)
"""A bracket, or a string whose quotes stand where JSON allows one to start and to end."""
_SPACE = re.compile(r"\s*+")
_FIRST_KEY = re.compile(r'\{\s*+("[^"]*+")\s*+:')


def _balanced(levels: int) -> str:
    nested = rf"|[\[{{]{_balanced(levels - 1)}[\]}}]" if levels else ""
    return rf'(?:[^"\[\]{{}}]++|{_STRING}{nested})*+'


_BALANCED = re.compile(_balanced(4), re.DOTALL)
"""Text that leaves the depth as it was. One match passes over most of a record."""


def split_elements(stream: IO[str]) -> Iterator[str | None]:
    """The text of each element of a top-level array, or of each top-level object.

    `[{"a": "],"}, {oops}]` gives `{"a": "],"}` and `{oops}`.

    Only quotes and brackets are followed here. `None` stands for an element that is too large.
    """
    parts: list[str] = []
    size = depth = count = 0
    floor: int | None = None  # The depth between elements: 1 in an array, 0 between objects.
    in_string, carried = False, ""

    def hold(text: str) -> None:
        nonlocal size
        if size <= MAX_ROW_BYTES:
            parts.append(text)
            if size + len(text) > MAX_ROW_BYTES:
                refuse_merged_records("".join(parts), count + 1)
                parts.clear()
        size += len(text)

    def element(last: str) -> Iterator[str | None]:
        nonlocal size, count
        hold(last)
        text = None if size > MAX_ROW_BYTES else "".join(parts).strip()
        parts.clear()
        size = 0
        if text != "":
            count += 1
            yield text

    while block := stream.read(1 << 20):
        block, carried, start, position = carried + block, "", 0, 0
        if floor is None:
            if not (opening := block.lstrip()[:1]):
                continue
            if opening not in "[{":
                typed = opening.isascii() and opening.isprintable()
                hint = "Remove what stands around the data" if typed else ENCODING_HINT
                raise UnreadableFile(f"JSON starts with [ or {{, not {opening!a}. {hint}")
            floor = int(opening == "[")
        while position < len(block):
            if in_string:
                position = _STRING_BODY.match(block, position).end()  # type: ignore[union-attr]
                if block[position : position + 1] == "\\":
                    block, carried = block[:-1], "\\"
                in_string, position = position >= len(block), position + 1
                continue
            if depth > floor:
                position = _BALANCED.match(block, position).end()  # type: ignore[union-attr]
            if not (match := _STRUCTURE.search(block, position)):
                break
            position, mark = match.end(), block[match.start()]
            depth += (mark in "[{") - (mark in "]}")
            if mark == '"':
                in_string = position == match.start() + 1
            elif depth < 0 or (floor and (mark, depth) in (("}", 0), ("{", 1))):
                refuse_merged_records("".join([*parts, block[start:position]]), count + 1)
                raise UnreadableFile(f"a bracket or quote is unbalanced near record {count + 1}")
            elif (mark, depth) == (",", floor) or (floor and (mark, depth) in (("[", 1), ("]", 0))):
                yield from element(block[start : match.start()])
                start = position
            elif depth == floor == 0:
                yield from element(block[start:position])
                start = position
        hold(block[start:])
    if depth or in_string:
        raise UnreadableFile(
            f"the JSON is not closed: the file is cut short, or a quote or bracket is missing in "
            f"record {count + 1}"
        )
    yield from element("")


def refuse_merged_records(element: str, number: int) -> None:
    """Refuse the file if an element that does not parse is really several records.

    A stray quote turns strings inside out until the next stray one, and all between is one element:

    ```text
    {"text": "a 5" disk"}, {"text": "fine"}, {"text": "a 3" disk"}
    ```

    Another record shows as an object that opens where no value can, or that follows a `}` and
    starts as this record does. It is taken for one if the quotes before it are odd in number, or
    if it has this record's keys. Text in a broken string, such as `"use {"a": 1}"`, is neither.
    """
    text = re.sub(r"(?s)\\.", "__", element)
    if not (first := re.search(r'"[^"]*"', text)):
        return
    keys, misplaced = _outline(text)
    suspects = {position: key in (first[0], *keys) for position, key in misplaced}
    for match in re.finditer(rf"\}}[\s,]*+(?=\{{\s*+{re.escape(first[0])}\s*+:)", text):
        whole = _BALANCED.match(text, match.end() + 1)
        alike = whole and len(keys) > 1 and all(key in whole[0] for key in keys)
        suspects[match.end()] = bool(alike) or suspects.get(match.end(), False)
    quotes = counted = 0
    for position in sorted(suspects):
        quotes, counted = quotes + text.count('"', counted, position), position
        if quotes % 2 or suspects[position]:
            raise UnreadableFile(
                f"record {number} runs on into those after it: it has a stray quote, or lacks a "
                f"quote, bracket or comma. It starts with {excerpt(element.lstrip()[:200], 120)}"
            )


def _outline(text: str) -> tuple[list[str], list[tuple[int, str]]]:
    """A record's first keys, and the place and first key of each object that is no value.

    Only quotes that stand where JSON allows them are trusted.
    """
    opened: list[str] = []
    keys, misplaced, value_at = list[str](), list[tuple[int, str]](), 0
    for match in _TOLERANT.finditer(text):
        mark, position = match[0], match.start()
        if match["is_key"]:
            value_at = match.end()
            if len(opened) == 1 and len(keys) < 8 and not misplaced:
                keys.append(match["string"])
        elif mark in ("[", "{"):
            is_value = opened[-1:] == ["["] or _SPACE.fullmatch(text, value_at, position)
            if not is_value and (key := _FIRST_KEY.match(text, position)):
                misplaced.append((position, key[1]))
            opened.append(mark)
        elif mark in ("]", "}"):  # It closes whatever was left open inside it, too.
            while opened and opened.pop() + mark not in ("[]", "{}"):
                pass
    return keys, misplaced
