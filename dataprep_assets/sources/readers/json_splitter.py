"""The elements of a stream of JSON, cut apart without being parsed."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from dataprep_assets.sources.model import ENCODING_HINT, MAX_ROW_BYTES, UnreadableFile

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_STRING_BODY = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_STRUCTURE = re.compile(rf'{_STRING}|["\[\]{{}},]', re.DOTALL)


def _balanced(levels: int) -> str:
    nested = rf"|[\[{{]{_balanced(levels - 1)}[\]}}]" if levels else ""
    return rf'(?:[^"\[\]{{}}]++|{_STRING}{nested})*+'


_BALANCED = re.compile(_balanced(4), re.DOTALL)
"""Text that leaves the depth as it was. One match passes over most of a record."""


class Element(NamedTuple):
    text: str
    """Of one that is too large, only the start."""
    line: int
    too_large: bool


def split_elements(stream: IO[str]) -> Iterator[Element]:
    """Each element of a top-level array, or of each top-level object.

    `[{"a": "],"}, {oops}]` gives `{"a": "],"}` and `{oops}`.

    Only quotes and brackets are followed here.
    """
    parts: list[str] = []
    size = depth = count = 0
    line = first_line = 1
    floor: int | None = None  # The depth between elements: 1 in an array, 0 between objects.
    in_string, carried = False, ""

    def hold(text: str) -> None:
        nonlocal size, line
        if size <= MAX_ROW_BYTES:
            parts.append(text)
        size, line = size + len(text), line + text.count("\n")

    def start_line() -> int:
        text = "".join(parts)
        return first_line + text.count("\n", 0, len(text) - len(text.lstrip()))

    def element(last: str) -> Iterator[Element]:
        nonlocal size, count, first_line
        hold(last)
        found = Element("".join(parts).strip(), start_line(), size > MAX_ROW_BYTES)
        parts.clear()
        size, first_line = 0, line
        if found.text or found.too_large:
            count += 1
            yield found

    while block := stream.read(1 << 20):
        block, carried, start, position = carried + block, "", 0, 0
        if floor is None:
            if not (opening := block.lstrip()[:1]):
                line = first_line = line + block.count("\n")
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
                hold(block[start:position])
                raise UnreadableFile(
                    f"a bracket or quote is unbalanced in record {count + 1}, from line "
                    f"{start_line()}"
                )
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
            f"record {count + 1}, from line {start_line()}"
        )
    yield from element("")
