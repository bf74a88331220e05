"""Rows as a workbook or CSV, for people without this tool. No cell can become a formula."""

import csv
import io
import re
from collections.abc import Iterator
from typing import IO, Any

from dataprep_assets.builds.reading.entries import origin_of
from dataprep_assets.cache.arrow import Ints
from dataprep_assets.errors import RecipeError
from dataprep_assets.reports.rows.check_rows import raised_for
from dataprep_assets.reports.rows.hidden_values import Concealer
from dataprep_assets.reports.rows.listing import findings_of
from dataprep_assets.reports.rows.run import Run
from dataprep_assets.reports.rows.texts import ids_of, row_texts

_WIDTHS = {
    **{"source": 14, "file": 26, "row": 8, "ids": 22, "fate": 10},
    **{"reason": 18, "detail": 44, "findings": 22, "checks": 16, "tokens": 8, "text": 100},
}
_BATCH = 10_000
_SHEET_ROWS, _CELL_UNITS = 1_048_575, 32_767
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_rows(run: Run, places: Ints, suffix: str, file: IO[bytes]) -> None:
    if suffix not in (".xlsx", ".csv"):
        raise RecipeError("Rows are written as .xlsx or .csv. Name a file with one of these.")
    if suffix == ".xlsx" and len(places) > _SHEET_ROWS:
        raise RecipeError(f"A sheet cannot hold {len(places):,} rows. Take a CSV, or fewer rows.")
    (_workbook if suffix == ".xlsx" else _csv)(_lines(run, places), file)


def _lines(run: Run, places: Ints) -> Iterator[list[Any]]:
    kept_columns, checks = run.kept_columns, raised_for(run)
    for start in range(0, len(places), _BATCH):
        entries = run.entries.at(some := places[start : start + _BATCH])
        origins = list(map(origin_of, entries))
        originals, findings = run.originals(origins), findings_of(run, origins)
        texts = row_texts(run, entries)
        for place, origin, entry, text in zip(some, origins, entries, texts, strict=True):
            hide = Concealer(run.recipe, origin.source)
            record = hide(original) if isinstance(original := originals[origin], dict) else {}
            ids = ids_of(record) | {n: v for n in kept_columns if (v := record.get(n)) is not None}
            uncut, kept = int(run.sizes.uncut[place]), int(run.sizes.kept[place])
            found = dict.fromkeys(f"{f['screen']}: {f['kind']}" for f in findings[origin])
            cells = entry | {
                "ids": "\n".join(f"{name}: {value}" for name, value in ids.items()),
                "detail": entry["detail"] or f"cut to {kept:,} tokens" * bool(run.overlong[place]),
                "checks": "\n".join(dict.fromkeys(name for name, rows in checks if rows[place])),
                "tokens": uncut if uncut > 0 else None,
                "findings": "\n".join(found),
                "text": text.whole or f"({text.missing})",
            }
            for name in ("detail", "text"):
                cells[name] = hide(cells[name] or "")
            yield [_storable(cells[name]) for name in _WIDTHS]


def _storable(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return _NOT_IN_XML.sub(lambda match: ascii(match[0])[1:-1], value)


def _csv(lines: Iterator[list[Any]], file: IO[bytes]) -> None:
    """The byte-order mark tells Excel that it is UTF-8, and `'` that a cell is text."""
    stream = io.TextIOWrapper(file, "utf-8-sig", newline="")
    writer = csv.writer(stream, quoting=csv.QUOTE_ALL)
    writer.writerow(_WIDTHS)
    for line in lines:
        writer.writerow(f"'{v}" if isinstance(v, str) and _FORMULA.match(v) else v for v in line)
    stream.detach()


def _workbook(lines: Iterator[list[Any]], file: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Rows")
    sheet.freeze_panes = "A2"
    for number, width in enumerate(_WIDTHS.values(), 1):
        sheet.column_dimensions[get_column_letter(number)].width = width
    wrapped = Alignment(wrap_text=True, vertical="top")

    def cell(value: Any, *, bold: bool = False) -> Any:
        made = WriteOnlyCell(sheet, _fitting(value) if isinstance(value, str) else value)
        made.alignment = wrapped
        if isinstance(value, str):
            made.data_type = "s"  # openpyxl takes `=…` for a formula, and `#N/A` for an error.
            made.quotePrefix = True  # So that it stays text when someone edits it.
        if bold:
            made.font = Font(bold=True)
        return made

    sheet.append([cell(name, bold=True) for name in _WIDTHS])
    for line in lines:
        sheet.append([cell(value) for value in line])
    book.save(file)


def _fitting(text: str) -> str:
    """Excel counts a cell's length in UTF-16 units."""
    if len(units := text.encode("utf-16-le")) <= 2 * _CELL_UNITS:
        return text
    head = units[: 2 * (_CELL_UNITS - 60)].decode("utf-16-le", "ignore")
    return f"{head}… [{len(text) - len(head):,} more characters do not fit in a cell]"
