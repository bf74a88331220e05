"""Excel workbooks. Each cell is read as the text that a spreadsheet shows."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from itertools import compress, repeat
from operator import is_not
from typing import Any

from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.sources.model import (
    CellFault,
    FaultyCells,
    Reader,
    Records,
    UnreadableFile,
)
from dataprep_assets.sources.readers.header import (
    HEADER_WITHIN,
    Row,
    find_header,
    table_records,
)
from dataprep_assets.sources.readers.sheet_xml import (
    FalseBlanks,
    asks_to_be_calculated,
    false_blanks,
)

MAX_WORKBOOK_BYTES = 512 << 20
"""How large its sheets and texts may be, unpacked. Even one cell of them is parsed whole."""
_CODE_PART = r'"[^"]*"|\\.|[0() -]'
_CODE = re.compile(f"(?:{_CODE_PART})+")


def read_workbook(reader: Reader) -> Records:
    import openpyxl  # Slow to import, and most runs never need it.

    with reader.open_bytes() as stream:
        content = io.BytesIO(stream.read())
    with zipfile.ZipFile(content) as archive:
        size = sum(part.file_size for part in archive.infolist() if "media/" not in part.filename)
    if size > MAX_WORKBOOK_BYTES:
        raise UnreadableFile(
            f"it unpacks to {size >> 20:,} MiB, and a workbook may hold at most "
            f"{MAX_WORKBOOK_BYTES >> 20} MiB. Save its sheet as CSV, which is streamed"
        )
    try:
        workbook = openpyxl.load_workbook(content, read_only=True, data_only=True)
    except (KeyError, ValueError) as error:
        raise UnreadableFile(f"this is not a workbook: {error}") from None
    with closing(workbook):
        sheets = {sheet.title: sheet for sheet in workbook.worksheets}
        headers = {
            title: find_header(_cells(sheet, FalseBlanks(), last=HEADER_WITHIN), reader)
            for title, sheet in sheets.items()
        }
        filled = [title for title, header in headers.items() if header.width]
        fitting = (
            [title for title in filled if headers[title].known_names] or filled or [*sheets][:1]
        )
        title = reader.settings.sheet or (fitting[0] if len(fitting) == 1 else None)
        if title not in sheets:
            raise UnreadableFile(f"choose one of its sheets with `sheet:` ({', '.join(sheets)})")
        if not reader.settings.sheet:
            reader.repairs[Repair.OTHER_SHEETS_UNREAD] += len(filled[1:])
        blanks = false_blanks(sheets[title], asks_to_be_calculated(content))
        rows = _cells(sheets[title], blanks, first=headers[title].row)
        for number, record in table_records(rows, reader, padded=True):
            if not isinstance(record, Rejected):
                converted = {name for name, text in record.items() if type(text) is _Converted}
                reader.repairs[Repair.VALUE_AS_TEXT] += len(converted & reader.known_columns)
                faults = {n: cell.fault for n, cell in record.items() if type(cell) is _Faulty}
                record.update((name, str(record[name])) for name in (*converted, *faults))
                if faults:
                    record = FaultyCells(record)
                    record.faults = faults
            yield number, record


class _Converted(str):
    """The text of a cell that holds a number, a date or a boolean."""

    __slots__ = ()


class _Faulty(str):
    """What stands for a cell without a value, so that `unread_data` sees its column filled."""

    fault: CellFault


def _cells(
    sheet: Any, blanks: FalseBlanks, first: int = 1, last: int | None = None
) -> Iterator[Row]:
    """The rows that hold a value or an unsaved formula, each up to its last one.

    A cell below the first row that is merged downwards counts for each of its rows.
    """
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # Some writers state a smaller range than they fill.
    carried: dict[int, tuple[int, str]] = {}
    for number, row in enumerate(sheet.iter_rows(first, last), first):
        # Formatting alone pads a row, to as many as 16,384 cells, with one shared empty cell.
        stored = compress(row, map(is_not, row, repeat(EMPTY_CELL)))
        formulas = blanks.unsaved.get(number, [])
        if filled := [cell.column for cell in stored if cell.value is not None] + formulas:
            cells = enumerate(row[: max(filled)], 1)
            texts = [_cell_text(cell, column in formulas) for column, cell in cells]
            carried = {column: above for column, above in carried.items() if above[0] >= number}
            for column, (_, text) in carried.items():
                texts += [""] * (column - len(texts))
                texts[column - 1] = text
            for column, bottom in blanks.merged.get(number, {}).items():
                if number > first and column <= len(texts):
                    carried[column] = bottom, texts[column - 1]
            yield number, texts


def _cell_text(cell: Any, unsaved: bool) -> str:
    if unsaved:
        text = _Faulty("a formula with no saved result")
        remedy = "Open the workbook in a spreadsheet program and save it"
        text.fault = Reason.MISSING_FIELD, f"({cell.coordinate}) is {text}. {remedy}"
        return text
    if (value := cell.value) is None:
        return ""
    if cell.data_type == "e":
        text = _Faulty(value)
        text.fault = Reason.WRONG_TYPE, f"({cell.coordinate}) holds {value}"
        return text
    if not isinstance(value, str):
        form = cell.number_format
        return _Converted(_as_code(value, form) or _spelled(value, form.lower()))
    from openpyxl.utils.escape import unescape

    return str(unescape(value)).replace("\r\n", "\n")


def _as_code(value: Any, number_format: str) -> str | None:
    """An id or a postcode that is stored as a number: 405 is `C-00405` under `"C-"00000`."""
    if not _CODE.fullmatch(number_format) or type(value) is not int or value < 0:
        return None
    parts = re.findall(_CODE_PART, number_format)
    if (places := parts.count("0")) < 2:
        return None
    digits = f"{value:0{places}}"
    filling = iter([digits[: 1 - places], *digits[1 - places :]])
    literal = (next(filling) if part == "0" else part for part in parts)
    return "".join(part[1:] if part[0] == "\\" else part.strip('"') for part in literal)


def _spelled(value: Any, number_format: str) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        hours, rest = divmod(abs(value), datetime.timedelta(hours=1))
        clock = f"{hours:0{1 + ('hh' in number_format)}}{str(rest)[1:]}"
        clock = clock if "s" in number_format else clock.removesuffix(":00")
        return "-" * (value.days < 0) + (clock.rstrip("0") if value.microseconds else clock)
    if isinstance(value, float):
        shown = f"{value:.15g}"  # A spreadsheet shows 15 digits.
        return f"{Decimal(shown):f}" if 1e-20 <= abs(value) < 1e21 else shown.upper()
    return str(value).upper()
