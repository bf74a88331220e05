"""Quotes in TSV: whether they enclose cells, as in CSV, or are text. Both kinds of file exist.

They enclose cells if some row needs them to, and are text if some row is no valid CSV. A file that
shows both or neither, and has a cell that starts with a quote, is ambiguous.
"""

import csv
from collections.abc import Iterator

from dataprep_assets.sources.model import MAX_ROW_BYTES, UnreadableFile
from dataprep_assets.sources.readers.csv_rows import CsvDialect


def quotes_enclose_cells(lines: Iterator[str], header_row: int, dialect: CsvDialect) -> bool:
    """`lines` starts with the header."""
    if next(lines, "").lstrip("\t").startswith('"'):
        return True
    numbered, first_lines = enumerate(lines, header_row + 1), dict[bool | None, int]()
    for number, line in numbered:
        if line.startswith('"') or '\t"' in line:
            following = (line for _, line in numbered)
            first_lines.setdefault(_enclose_in_row(line, following, dialect), number)
    shown = first_lines.keys() - {None}
    if first_lines and len(shown) != 1:
        where = " and ".join(f"line {first_lines[sign]}" for sign in shown or [None])
        raise UnreadableFile(
            f"its quotes may be text, or may enclose cells: see {where}. Set `quoting: none` in "
            "its source if they are text, or `quoting: csv` if a spreadsheet program added them"
        )
    return False not in shown


def _enclose_in_row(first: str, following: Iterator[str], dialect: CsvDialect) -> bool | None:
    """True for `"A ""big"" one"`, False for `"Hi," she said`, and `None` for `"To be, or not"`."""
    written = [first]

    def lines() -> Iterator[str]:
        yield first
        size = 0
        while size <= MAX_ROW_BYTES and (line := next(following, "")):
            written.append(line)
            size += len(line)
            yield line

    try:
        cells = next(dialect.reader(lines()))
    except csv.Error:
        cells = None
    fits_as_text = all(line.count("\t") + 1 == dialect.width or line.isspace() for line in written)
    if cells is None or len(cells) != dialect.width:
        return False if fits_as_text else None
    doubled = any(cell.startswith('"') and '""' in cell for cell in first.split("\t"))
    return True if doubled or not fits_as_text else None
