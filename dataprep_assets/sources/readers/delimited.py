"""CSV and TSV. The delimiter is the one that gives the best header."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import IO

from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.base import fold
from dataprep_assets.sources.model import ENCODING_HINT, Reader, Records, UnreadableFile
from dataprep_assets.sources.readers.csv_rows import CsvDialect, split_rows
from dataprep_assets.sources.readers.header import (
    HEADER_WITHIN,
    BadCell,
    Row,
    find_header,
    table_records,
)
from dataprep_assets.sources.readers.lines import bounded_lines
from dataprep_assets.sources.readers.tsv_quoting import quotes_enclose_cells

_HEADER_CHARACTERS = 1 << 20


def read_delimited(reader: Reader) -> Records:
    dialect, header_row = _dialect(reader)
    quoted = reader.settings.quoting != "none"
    if reader.settings.quoting == "auto" and dialect.delimiter == "\t" and not dialect.spaced:
        with _from_line(reader, header_row) as stream:
            lines = (line or "" for line in bounded_lines(stream))
            quoted = quotes_enclose_cells(lines, header_row, dialect)
    with _from_line(reader, header_row) as stream:
        rows = split_rows(stream, header_row, replace(dialect, quoted=quoted))
        yield from table_records(_decodable(rows, reader), reader, padded=False)


def table_delimiter(reader: Reader) -> str | None:
    """That of a text which starts as a table: with known names, or with tabs that line up."""
    dialect, header_row = _dialect(reader)
    with _from_line(reader, header_row) as stream:
        lines = [line or "" for line in islice(bounded_lines(stream), HEADER_WITHIN)]
    rows = list(dialect.reader(filter(str.strip, lines), strict=False))[: HEADER_WITHIN // 3]
    if len(rows) < 2 or sum(map(bool, rows[0])) < 2:
        return None
    known = len(reader.known_columns.intersection(map(fold, rows[0])))
    aligned = {*map(len, rows)} == {len(rows[0])} and (known or dialect.delimiter == "\t")
    return dialect.delimiter if known > 1 or aligned else None


def _dialect(reader: Reader) -> tuple[CsvDialect, int]:
    """How the file is written, and the number of its header's line."""
    with reader.open_text(newline=None) as stream:
        lines = islice(bounded_lines(stream), HEADER_WITHIN)
        head = [(line or "")[:_HEADER_CHARACTERS] for line in lines]
    if sum("\0" in line for line in head) > len(head) // 2:  # As in UTF-16 read as UTF-8.
        raise UnreadableFile(f"this is not {reader.settings.encoding} text. {ENCODING_HINT}")

    def cells(line: str, delimiter: str) -> list[str]:
        """A line is split alone, so that a wrong delimiter cannot open a quote over the rest."""
        return next(CsvDialect(delimiter, 0, spaced=True).reader(iter([line]), strict=False), [])

    choices = reader.settings.delimiter or ("\t,;|" if reader.file.file_type == "tsv" else ",;\t|")
    headers = {
        choice: find_header(enumerate((cells(line, choice) for line in head), 1), reader)
        for choice in choices
    }
    delimiter = max(headers, key=lambda choice: headers[choice].score)
    row = headers[delimiter].row
    line = "".join(head[row - 1 : row])
    gaps = line.split(delimiter)[1:]
    spaced = bool(gaps) and all(gap.startswith(" ") for gap in gaps)
    return CsvDialect(delimiter, len(cells(line, delimiter)), spaced), row


@contextmanager
def _from_line(reader: Reader, number: int) -> Iterator[IO[str]]:
    with reader.open_text(newline=None) as stream:
        for _ in islice(bounded_lines(stream), number - 1):
            pass
        yield stream


def _decodable(rows: Iterator[Row], reader: Reader) -> Iterator[Row]:
    for number, cells in rows:
        text = "" if isinstance(cells, Rejected) else "".join(cells)
        fault = reader.misencoded(text)
        if not fault and "\0" in text:
            fault = Rejected(Reason.INVALID_ENCODING, f"it holds NUL. {ENCODING_HINT}")
        yield number, BadCell(fault, cells) if fault and isinstance(cells, list) else cells
