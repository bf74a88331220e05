"""A second count of a file's rows, by other code than the readers'.

Each line, element or table row of a file has to be one of the rows that were stored, or else be
blank, a header, or the rest of a stored row. If this file gave the rows 1 and 4,

    1  {"text": "a"}
    2
    3  {"text": "b"}
    4  {"text": "c"}

line 2 is blank and row 3 is missing.
"""

import csv
import json
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import IO, Any
from xml.etree.ElementTree import iterparse

import pyarrow as pa
from pydantic import BaseModel

from dataprep_assets.recipe.base import fold
from dataprep_assets.sources.model import MAX_ROW_BYTES, Reader
from dataprep_assets.sources.readers.json_document import lists_one_chat
from dataprep_assets.text_decoding import line_text

_BLOCK = 1 << 20
_BETWEEN_VALUES = re.compile(r"[\s,]*(?:\][\s,]*\[?[\s,]*)*")


class Census(BaseModel, frozen=True):
    missing: list[int] = []
    """The rows that the file holds, and that were not stored."""
    last: int | None = None
    """The highest number that a row can have, where that is known."""


def take_census(reader: Reader, stored: set[int], until: int | None = None) -> Census:
    """With `until`, the rows after that one are of no concern."""
    until = until or sys.maxsize
    census = COUNTERS[reader.file.file_type](reader, stored, until)
    return Census(missing=[row for row in census.missing if row <= until], last=census.last)


def numbered_lines(reader: Reader, newline: str | None, until: int) -> Iterator[tuple[int, Any]]:
    """A chunk's lines. A long one comes in several fragments, which share its number."""
    chunk, undecoded = reader.chunk, newline == "\n" and reader.settings.encoding == "utf-8"
    stream: IO[Any] = reader.open_bytes() if undecoded else reader.open_text(newline)
    number, left = chunk.first_row, chunk.size if chunk.lines else float("inf")
    with stream:
        if chunk.start:
            stream.seek(chunk.start)
        for fragment in iter(partial(stream.readline, _BLOCK), b"" if undecoded else ""):
            yield number, fragment
            number += fragment[-1] in (10, "\n")
            if (left := left - len(fragment)) <= 0 or number > until:
                return


def _json_lines(reader: Reader, stored: set[int], until: int) -> Census:
    missing, number = dict[int, None](), reader.chunk.first_row - 1
    for number, line in numbered_lines(reader, "\n", until):
        if number not in stored and line_text(line).strip():
            missing[number] = None
    return Census(missing=list(missing), last=number)


def _documents(reader: Reader, stored: set[int], until: int) -> Census:
    unit, number = reader.settings.documents, 0
    starts, previous = set(), -1
    for number, line in numbered_lines(reader, None, until):
        if line.strip():
            if unit == "line" or number > previous + 1:
                starts.add(1 if unit == "file" else number)
            previous = number
    return Census(missing=sorted(starts - stored), last=number)


def _delimited(reader: Reader, stored: set[int], until: int) -> Census:
    """A line that starts no row has to be blank, or stand in a quoted cell of the row before."""
    delimiters = reader.settings.delimiter or ",;\t|"
    separator = re.compile(rf'["\n{re.escape(delimiters)}]')
    first, number = min(stored, default=0), 0
    above = {}
    for number, line in numbered_lines(reader, None, until):
        if number >= first:
            break
        above[number] = separator.split(line[:10_000])
    header = _header(above, reader)

    missing, doubtful, lines, size, quotes = list[int](), list[int](), list[str](), 0, 0
    previous = 0
    for number, line in numbered_lines(reader, None, until):
        if number != previous and number in stored:
            missing += doubtful if doubtful and not _one_record(lines, delimiters) else ()
            doubtful, lines, size, quotes = [], [], 0, 0
        elif number > max(previous, header) and not quotes % 2 and separator.sub("", line).strip():
            doubtful.append(number)
        previous, size, quotes = number, size + len(line), quotes + line.count('"')
        lines += [line] * (size <= MAX_ROW_BYTES)
    missing += doubtful if doubtful and not _one_record(lines, delimiters) else ()
    return Census(missing=missing, last=number)


def _header(above: dict[int, list[str]], reader: Reader) -> int:
    """Of the rows above the first stored one, the last that has the most known names."""
    known = {
        number: len(reader.known_columns.intersection(map(fold, cells)))
        for number, cells in above.items()
    }
    return max(known, key=lambda number: (known[number], number), default=0)


def _one_record(lines: list[str], delimiters: str) -> bool:
    """For where counting quotes misleads, as the inch sign in an unquoted cell does."""
    csv.field_size_limit(2**31 - 1)
    for delimiter in delimiters:
        for spaced in (False, True):
            records = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced)
            filled = (cells for cells in records if "".join(cells).strip())
            if next(filled, None) and not next(filled, None):
                return True
    return False


def _json(reader: Reader, stored: set[int], until: int) -> Census:
    """By the standard library. Past an element that is too large or deep, nothing is counted."""
    decode, count, value = json.JSONDecoder(parse_int=str).raw_decode, 0, None
    with reader.open_text("") as stream:
        text = stream.read(_BLOCK).lstrip()
        at = int(text.startswith("[") and not lists_one_chat(reader))
        is_object = text.startswith("{")

        def read_more() -> bool:
            nonlocal text, at
            if more := stream.read(max(_BLOCK, len(text) - at)):
                text, at = text[at:] + more, 0
            return bool(more)

        while count <= until:
            if len(text) - at < _BLOCK // 2:
                read_more()
            at = _BETWEEN_VALUES.match(text, at).end()  # type: ignore[union-attr]
            if at == len(text) and not read_more():
                break
            try:
                (value, at), count = decode(text, at), count + 1
            except (ValueError, RecursionError):
                if len(text) - at > MAX_ROW_BYTES or not read_more():
                    return Census(missing=_up_to(count + 1, stored).missing)
    if is_object and count == 1 and isinstance(value, dict) and len(stored) > 1:
        # Its rows are in the shortest of its parts that has room for the stored ones.
        sizes = [len(part) for part in (value, *value.values()) if isinstance(part, list | dict)]
        count = min((size for size in sizes if size >= max(stored)), default=1)
    return _up_to(count, stored)


def _up_to(count: int, stored: set[int]) -> Census:
    return Census(missing=[row for row in range(1, count + 1) if row not in stored], last=count)


def _random_access(reader: Reader) -> pa.NativeFile:
    if not reader.file.compression:
        return pa.memory_map(str(reader.file.path))
    with reader.open_bytes() as stream:
        return pa.BufferReader(stream.read())


def _parquet(reader: Reader, stored: set[int], until: int) -> Census:
    import pyarrow.parquet as pq

    with _random_access(reader) as source:
        return _up_to(pq.read_metadata(source).num_rows, stored)


def _arrow(reader: Reader, stored: set[int], until: int) -> Census:
    with _random_access(reader) as source:
        if source.read_at(6, 0) == b"ARROW1":
            file = pa.ipc.open_file(source)
            return _up_to(
                sum(len(file.get_batch(n)) for n in range(file.num_record_batches)), stored
            )
        return _up_to(sum(map(len, pa.ipc.open_stream(source))), stored)


def _workbook(reader: Reader, stored: set[int], until: int) -> Census:
    """The sheet that was read is the one whose filled rows are nearest to the stored ones."""
    with reader.open_bytes() as stream, zipfile.ZipFile(BytesIO(stream.read())) as book:
        names = book.namelist()
        strings = [
            "".join(item.itertext())
            for name in names
            if name.lower().endswith("sharedstrings.xml")
            for item in _elements(book, name, "si")
        ]
        first, sheets = min(stored, default=0), []
        for name in (name for name in names if re.search(r"worksheets/[^/]+\.xml$", name)):
            above, filled = {}, set()
            for number, cells in _sheet_rows(book, name, strings):
                if number > until:
                    break
                filled.add(number)
                if number < first:
                    above[number] = cells
            header = _header(above, reader)
            sheets.append({number for number in filled if number > header})
    nearest = min(sheets, key=lambda filled: len(filled ^ stored), default=set())
    return Census(missing=sorted(nearest - stored))


def _sheet_rows(
    book: zipfile.ZipFile, name: str, strings: list[str]
) -> Iterator[tuple[int, list[str]]]:
    number = 0
    for row in _elements(book, name, "row"):
        number, cells = int(float(row.get("r", number + 1))), []
        for cell in row:
            text = "".join(t for e in cell if e.tag.endswith(("}v", "}is")) for t in e.itertext())
            cells.append(strings[int(text)] if text and cell.get("t") == "s" else text)
        if re.sub("_x00(0[9AD]|20)_", "", "".join(cells)).strip():
            yield number, cells


def _elements(book: zipfile.ZipFile, name: str, tag: str) -> Iterator[Any]:
    with book.open(name) as xml:
        for _, element in iterparse(xml):
            if element.tag.endswith(f"}}{tag}"):
                yield element
                element.clear()


COUNTERS: dict[str, Callable[[Reader, set[int], int], Census]] = {
    **dict.fromkeys(("jsonl", "ndjson"), _json_lines),
    "json": _json,
    **dict.fromkeys(("csv", "tsv"), _delimited),
    "xlsx": _workbook,
    **dict.fromkeys(("parquet", "pq"), _parquet),
    **dict.fromkeys(("arrow", "feather"), _arrow),
    "txt": _documents,
}
