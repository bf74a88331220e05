"""CSV, TSV and workbooks. Cells are text, and the header is found below any title."""

import csv
import datetime
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.recipe.base import fold
from dataprep_assets.sources.model import (
    ENCODING_HINT,
    MAX_ROW_BYTES,
    Reader,
    Record,
    Records,
    UnreadableFile,
    too_large,
)
from dataprep_assets.sources.readers.json_text import parse_exactly
from dataprep_assets.sources.readers.lines import bounded_lines

Row = tuple[int, list[str] | Rejected]

HEADER_WITHIN = 30
"""The header has to be among this many first rows."""

_MESSAGES = re.compile(
    r"""(?s)\s*\[\s*\{.*?["'](role|from)["']\s*:\s*["'](system|user|assistant|human|gpt)["']"""
)


def read_delimited(reader: Reader) -> Records:
    with reader.open_text(newline=None) as stream:
        head = [line or "" for line in islice(bounded_lines(stream), HEADER_WITHIN)]
    if sum("\0" in line for line in head) > len(head) // 2:  # As in UTF-16 read as UTF-8.
        raise UnreadableFile(f"this is not {reader.settings.encoding} text. {ENCODING_HINT}")
    choices = reader.settings.delimiter or ("\t,;|" if reader.file.file_type == "tsv" else ",;\t|")
    # Each line is split alone, so that a wrong delimiter cannot open a quote and swallow the rest.
    csv.field_size_limit(2**31 - 1)
    headers = {
        choice: _header(
            enumerate(
                (next(csv.reader([s], delimiter=choice, skipinitialspace=True), []) for s in head),
                1,
            ),
            reader,
        )
        for choice in choices
    }
    delimiter = max(headers, key=lambda choice: headers[choice][0])
    header_row = headers[delimiter][1]
    # Where the header has a space after each delimiter, that space is no part of a cell.
    gaps = "".join(head[header_row - 1 : header_row]).split(delimiter)[1:]
    spaced = bool(gaps) and all(gap.startswith(" ") for gap in gaps)
    with reader.open_text(newline=None) as stream:
        lines = islice(bounded_lines(stream), header_row - 1, None)
        rows = _split(lines, header_row, delimiter, spaced, reader)
        yield from _records(rows, reader, padded=False)


def _split(
    lines: Iterable[str | None], line: int, delimiter: str, spaced: bool, reader: Reader
) -> Iterator[Row]:
    size, skipped = 0, line - 1

    def fed() -> Iterator[str]:
        nonlocal size
        for text in lines:
            size += MAX_ROW_BYTES + 1 if text is None else len(text)
            if text is not None and size > MAX_ROW_BYTES:
                raise csv.Error(f"a row runs past {MAX_ROW_BYTES >> 20} MiB")
            yield text or "\n"

    rows = csv.reader(fed(), delimiter=delimiter, skipinitialspace=spaced, strict=True)
    while True:
        size, line = 0, skipped + rows.line_num + 1
        try:
            cells = next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            if (last := skipped + rows.line_num) > line:
                problem = f"the quote opened on line {line} is still open on line {last}: {error}"
                raise UnreadableFile(problem) from None
            yield line, Rejected(Reason.INVALID_ROW, f"broken quoting: {error}")
        else:
            text = "".join(cells)
            fault = too_large() if size > MAX_ROW_BYTES else reader.misencoded(text)
            if not fault and "\0" in text:
                fault = Rejected(Reason.INVALID_ENCODING, f"it holds NUL. {ENCODING_HINT}")
            yield line, fault or cells


def read_workbook(reader: Reader) -> Records:
    import openpyxl  # Slow to import, and most runs never need it.

    with reader.open_bytes() as stream:
        content = io.BytesIO(stream.read())
    try:
        workbook = openpyxl.load_workbook(content, read_only=True, data_only=True)
    except (KeyError, ValueError) as error:
        raise UnreadableFile(f"this is not a workbook: {error}") from None
    with closing(workbook):
        sheets = {sheet.title: sheet for sheet in workbook.worksheets}
        headers = {
            title: _header(islice(_cells(sheet), HEADER_WITHIN), reader)
            for title, sheet in sheets.items()
        }
        filled = [title for title, ((_, width), _) in headers.items() if width]
        fitting = [title for title in filled if headers[title][0][0]] or filled or [*sheets][:1]
        title = reader.settings.sheet or (fitting[0] if len(fitting) == 1 else None)
        if title not in sheets:
            raise UnreadableFile(f"choose one of its sheets with `sheet:` ({', '.join(sheets)})")
        if not reader.settings.sheet:
            reader.repairs[Repair.OTHER_SHEETS_UNREAD] += len(filled[1:])
        rows = islice(_cells(sheets[title]), headers[title][1] - 1, None)
        for number, record in _records(rows, reader, padded=True):
            if not isinstance(record, Rejected):
                converted = {name for name, text in record.items() if type(text) is _Converted}
                reader.repairs[Repair.VALUE_AS_TEXT] += len(converted & reader.known_columns)
                record.update((name, str(record[name])) for name in converted)
            yield number, record


class _Converted(str):
    """The text of a cell that holds a number, a date or a boolean."""

    __slots__ = ()


def _cells(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some writers state a smaller range than they fill.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if failed := next((cell for cell in cells if cell.data_type == "e"), None):
            yield number, Rejected(Reason.WRONG_TYPE, f"{failed.coordinate} holds {failed.value}")
            continue
        texts = ((_cell_text(cell.value), isinstance(cell.value, str | None)) for cell in cells)
        yield number, [text if as_is else _Converted(text) for text, as_is in texts]


def _cell_text(value: Any) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # A spreadsheet shows 15 digits.
    return "" if value is None else unescape(str(value)).replace("\r\n", "\n")


def _header(rows: Iterable[Row], reader: Reader) -> tuple[tuple[int, int], int]:
    """The score and number of the first row with the most known names, else with two cells."""
    best = ((0, 0), 1)
    for number, cells in rows:
        names = [] if isinstance(cells, Rejected) else [fold(cell) for cell in cells]
        known, (most, widest) = len(reader.known_columns.intersection(names)), best[0]
        # pandas leaves the name of its first column blank.
        width = sum(map(bool, names)) + (len(names) > 1 and not names[0] and bool(names[1]))
        # One known name does not make a title of a row that is as wide: data can say `text` too.
        named = known > most and (known > 1 or width > widest or widest == 1)
        if named or (not most and widest < min(width, 2)):
            best = ((known, width), number)
    return best


def _records(rows: Iterator[Row], reader: Reader, *, padded: bool) -> Records:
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
            yield number, cells
        elif not "".join(cells).strip():
            continue
        elif (len(cells) < width and not padded) or "".join(cells[width:]).strip():
            detail = f"the row has {len(cells)} cells and the header has {width}"
            yield number, Rejected(Reason.INVALID_ROW, detail)
        elif [fold(cell[:100]) for cell in cells[:width]] == names[:width]:
            yield number, Rejected(Reason.INVALID_ROW, "the row repeats the header")
        elif padded and sum(map(len, cells)) > MAX_ROW_BYTES:
            yield number, too_large()
        else:
            cells += [""] * (width - len(cells))
            record = {name: cell for name, cell in zip(names, cells, strict=False) if name}
            yield number, _with_lists(record, reader)


def _with_lists(record: Record, reader: Reader) -> Record | Rejected:
    """A cell cannot hold a list of messages, so it holds that list's JSON."""
    try:
        for name, cell in record.items():
            if name in reader.known_columns and _MESSAGES.match(cell):
                record[name] = parse_exactly(cell)
    except Rejected as rejected:
        return rejected.with_traceback(None)
    return record
