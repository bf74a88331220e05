"""The elements of a stream of JSON, cut apart without being parsed."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from dataprep_assets.sources.model import ENCODING_HINT, MAX_ROW_BYTES, Reader, UnreadableFile

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_STRING_BODY = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_STRUCTURE = re.compile(rf'{_STRING}|["\[\]{{}},]', re.DOTALL)
_OUTERMOST = (("[", 1), ("{", 1), ("]", 0), ("}", 0))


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
    span: range
    """Where it stands in the stream, in characters."""


def elements_of(
    reader: Reader, inside: str = "[]", within: Element | None = None
) -> Iterator[Element]:
    """Those of a file, or of one of its values."""
    with reader.open_text(newline="") as stream:
        if within:
            yield from split_elements(stream, inside, within.span, within.line)
        else:
            yield from split_elements(stream, inside)


def split_elements(
    stream: IO[str], inside: str = "[]", span: range = range(2**62), line: int = 1
) -> Iterator[Element]:
    """What stands `inside` these brackets at the top level, or else each top-level value.

    `[{"a": "],"}, {oops}]` gives `{"a": "],"}` and `{oops}`, and `{"a": 1}` inside `{}` gives
    `"a": 1`. Only quotes and brackets are followed here, within a `span` that starts on `line`.
    """
    parts: list[str] = []
    size = depth = count = read = 0
    first_line = line
    floor: int | None = None  # The depth between elements: 1 inside the brackets, else 0.
    in_string, carried = False, ""

    def hold(text: str) -> None:
        nonlocal size, line
        if size <= MAX_ROW_BYTES:
            parts.append(text)
        size, line = size + len(text), line + text.count("\n")

    def held(end: int = 0) -> Element:
        text = "".join(parts)
        blank = len(text) - len(text.lstrip())
        start_line = first_line + text.count("\n", 0, blank)
        return Element(
            text.strip(), start_line, size > MAX_ROW_BYTES, range(end - size + blank, end)
        )

    def element(last: str, end: int) -> Iterator[Element]:
        nonlocal size, count, first_line
        hold(last)
        found = held(end)
        parts.clear()
        size, first_line = 0, line
        if found.text or found.too_large:
            count += 1
            yield found

    while read < span.start and (block := stream.read(min(1 << 20, span.start - read))):
        read += len(block)
    while block := stream.read(min(1 << 20, span.stop - read)):
        offset, read = read - len(carried), read + len(block)
        block, carried, start, position = carried + block, "", 0, 0
        if floor is None:
            if not (opening := block.lstrip()[:1]):
                line = first_line = line + block.count("\n")
                continue
            if opening not in "[{":
                typed = opening.isascii() and opening.isprintable()
                hint = "Remove what stands around the data" if typed else ENCODING_HINT
                raise UnreadableFile(f"JSON starts with [ or {{, not {opening!a}. {hint}")
            floor = int(opening in inside)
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
            outermost = floor and (mark, depth) in _OUTERMOST
            if mark == '"':
                in_string = position == match.start() + 1
            elif depth < 0 or (outermost and mark not in inside):
                hold(block[start:position])
                raise UnreadableFile(
                    f"a bracket or quote is unbalanced in record {count + 1}, from line "
                    f"{held().line}"
                )
            elif outermost or (mark, depth) == (",", floor):
                yield from element(block[start : match.start()], offset + match.start())
                start = position
            elif depth == floor == 0:
                yield from element(block[start:position], offset + position)
                start = position
        hold(block[start:])
    if depth or in_string:
        raise UnreadableFile(
            f"the JSON is not closed: the file is cut short, or a quote or bracket is missing in "
            f"record {count + 1}, from line {held().line}"
        )
    yield from element("", read)
