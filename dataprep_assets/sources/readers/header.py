"""A table's header, found below any title, and the records that it makes of the rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.base import fold
from dataprep_assets.sources.model import (
    MAX_ROW_BYTES,
    Reader,
    Record,
    Records,
    UnreadableFile,
    too_large,
)
from dataprep_assets.sources.readers.json_text import parse_exactly

Row = tuple[int, list[str] | Rejected]


class BadCell(Rejected):
    """A row with a cell that cannot be read, and whose other cells can."""

    def __init__(self, fault: Rejected, cells: list[str]) -> None:
        super().__init__(fault.reason, fault.cause)
        self.cells = cells


HEADER_WITHIN = 30
"""The header has to be among this many first rows."""

_MESSAGES = re.compile(
    r"""(?s)\s*\[\s*\{.*?["'](role|from)["']\s*:\s*["'](system|user|assistant|human|gpt)["']"""
)
_PYTHON = re.compile(r"(?s)\s*\[\s*\{\s*'.*\]\s*\Z")
"""A list as Python prints it, which the formats read."""


class Header(NamedTuple):
    known_names: int
    width: int
    row: int

    @property
    def score(self) -> tuple[int, int]:
        return self.known_names, self.width


def find_header(rows: Iterable[Row], reader: Reader) -> Header:
    """The first row with the most known names, or else the first with two cells.

    ```text
    Export of 3 May          a title: one cell, and no known name
    id,question,answer       the header: Header(known_names=2, width=3, row=2)
    1,What is a header?,text
    ```
    """
    best = Header(0, 0, 1)
    for number, cells in rows:
        names = [] if isinstance(cells, Rejected) else [fold(cell) for cell in cells]
        known = len(reader.known_columns.intersection(names))
        # pandas leaves the name of its first column blank.
        width = sum(map(bool, names)) + (len(names) > 1 and not names[0] and bool(names[1]))
        # One known name does not make a title of a row that is as wide: data can say `text` too.
        named = known > best.known_names and (known > 1 or width > best.width or best.width == 1)
        if named or (not best.known_names and best.width < min(width, 2)):
            best = Header(known, width, number)
    return best


def table_records(rows: Iterator[Row], reader: Reader, *, padded: bool) -> Records:
    """Pair each row with the header, which is the first one. A workbook omits trailing blanks."""
    number, header = next(rows, (1, []))
    if isinstance(header, Rejected):
        raise UnreadableFile(f"the header on line {number}: {header.detail}")
    names = [fold(cell) for cell in header]
    if twice := [name for name, uses in Counter(names).items() if name and uses > 1]:
        raise UnreadableFile(f"the header on line {number} has `{twice[0]}` twice")
    width = max((index + 1 for index, name in enumerate(names) if name), default=0)
    for number, cells in rows:
        if isinstance(cells, Rejected):
            if isinstance(cells, BadCell):
                cells.columns = _readable(names, cells.cells, reader)
            yield number, cells
        elif not "".join(cells).strip():
            continue
        elif (len(cells) < width and not padded) or "".join(cells[width:]).strip():
            detail = f"the row has {len(cells)} cells and the header has {width}"
            fault = Rejected(Reason.INVALID_ROW, detail)
            fault.columns = _readable(names, cells[:1], reader)  # The others may have shifted.
            yield number, fault
        elif [fold(cell[:100]) for cell in cells[:width]] == names[:width]:
            yield number, Rejected(Reason.INVALID_ROW, "the row repeats the header")
        elif padded and sum(map(len, cells)) > MAX_ROW_BYTES:
            yield number, too_large()
        else:
            cells += [""] * (width - len(cells))
            record = {name: cell for name, cell in zip(names, cells, strict=False) if name}
            yield number, _with_message_lists(record, reader)


def _readable(names: list[str], cells: list[str], reader: Reader) -> Record:
    pairs = zip(names, cells, strict=False)
    return {name: cell for name, cell in pairs if cell and not reader.misencoded(cell)}


def _with_message_lists(record: Record, reader: Reader) -> Record | Rejected:
    """A cell cannot hold a list of messages, so it holds that list's JSON."""
    try:
        for name, cell in record.items():
            if name in reader.known_columns and _MESSAGES.match(cell):
                record[name] = cell if _PYTHON.match(cell) else parse_exactly(cell)
    except Rejected as rejected:
        rejected.columns = record
        return rejected.with_traceback(None)
    return record
