"""Excel workbooks. Each cell is read as the text that a spreadsheet shows."""

import datetime
import io
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import compress, repeat
from operator import is_not
from typing import Any

from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.sources.model import (
    Reader,
    Records,
    UnreadableFile,
    UnsavedFormulas,
)
from dataprep_assets.sources.readers.formulas import asks_to_be_calculated, unsaved_formulas
from dataprep_assets.sources.readers.header import (
    HEADER_WITHIN,
    BadCell,
    Row,
    find_header,
    table_records,
)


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
            title: find_header(_cells(sheet, {}, last=HEADER_WITHIN), reader)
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
        unsaved = unsaved_formulas(sheets[title], asks_to_be_calculated(content))
        rows = _cells(sheets[title], unsaved, first=headers[title].row)
        for number, record in table_records(rows, reader, padded=True):
            if not isinstance(record, Rejected):
                converted = {name for name, text in record.items() if type(text) is _Converted}
                reader.repairs[Repair.VALUE_AS_TEXT] += len(converted & reader.known_columns)
                record.update((name, str(record[name])) for name in converted)
                if number in unsaved:
                    record = UnsavedFormulas(record)
                    record.cells = {n: c.address for n, c in record.items() if type(c) is _Unsaved}
            yield number, record


class _Converted(str):
    """The text of a cell that holds a number, a date or a boolean."""

    __slots__ = ()


class _Unsaved(str):
    """What stands for a formula's result, so that `unread_data` sees that its column is filled."""

    address: str


def _cells(
    sheet: Any, unsaved: Mapping[int, list[int]], first: int = 1, last: int | None = None
) -> Iterator[Row]:
    """The rows that hold a value or an unsaved formula, each up to its last one."""
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # Some writers state a smaller range than they fill.
    for number, row in enumerate(sheet.iter_rows(first, last), first):
        # Formatting alone pads a row, to as many as 16,384 cells, with one shared empty cell.
        stored = compress(row, map(is_not, row, repeat(EMPTY_CELL)))
        formulas = unsaved.get(number, [])
        if not (filled := [cell.column for cell in stored if cell.value is not None] + formulas):
            continue
        cells = row[: max(filled)]
        if failed := next((cell for cell in cells if cell.data_type == "e"), None):
            fault = Rejected(Reason.WRONG_TYPE, f"{failed.coordinate} holds {failed.value}")
            others = ["" if cell.data_type == "e" else _cell_text(cell.value) for cell in cells]
            yield number, BadCell(fault, others)
            continue
        shown = ((_cell_text(cell.value), isinstance(cell.value, str | None)) for cell in cells)
        texts = [text if as_is else _Converted(text) for text, as_is in shown]
        for column in formulas:
            texts[column - 1] = stand_in = _Unsaved("a formula with no saved result")
            stand_in.address = cells[column - 1].coordinate
        yield number, texts


def _cell_text(value: Any) -> str:
    if value is None:
        return ""
    from openpyxl.utils.escape import unescape

    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # A spreadsheet shows 15 digits.
    return unescape(str(value)).replace("\r\n", "\n")
