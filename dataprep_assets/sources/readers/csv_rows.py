"""The rows of a CSV file. A broken or huge row never turns its lines into rows."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO

from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.sources.model import MAX_ROW_BYTES, UnreadableFile, too_large
from dataprep_assets.sources.readers.header import Row


@dataclass(frozen=True)
class CsvDialect:
    delimiter: str
    width: int
    """The number of cells on the header's line."""
    spaced: bool = False
    """Whether a space after a delimiter is no part of the cell."""
    quoted: bool = True
    """Whether quotes enclose cells, rather than being text."""

    def reader(self, lines: Iterator[str], *, strict: bool = True) -> Iterator[list[str]]:
        csv.field_size_limit(2**31 - 1)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            skipinitialspace=self.spaced,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            strict=strict,
        )

    def is_whole_row(self, line: str) -> bool:
        """Whether a line has the header's cells, or none, if quotes are taken for text."""
        return self.width > 1 and (line.count(self.delimiter) + 1 == self.width or line.isspace())


class _TooLarge(Exception):
    """Stops the standard library's parser, which would hold all of a row."""


def split_rows(stream: IO[str], number: int, dialect: CsvDialect) -> Iterator[Row]:
    """Each row from here on, with the number of its first line."""
    lines: list[str] = []
    size = 0

    def next_line() -> str:
        nonlocal size
        if line := stream.readline(MAX_ROW_BYTES + 1):
            lines.append(line)
            size += len(line)
        if size > MAX_ROW_BYTES:
            raise _TooLarge
        return line

    rows = dialect.reader(iter(next_line, ""))
    while True:
        lines.clear()
        size = 0
        row: list[str] | Rejected
        try:
            row, taken = next(rows), len(lines)
        except StopIteration:
            return
        except _TooLarge:
            pieces = chain(lines, iter(lambda: stream.readline(1 << 20), ""))
            row, taken = too_large(), _pass_over_row(pieces, number, dialect)
        except csv.Error as error:
            if len(lines) > 1:
                raise _open_quote(number, number + len(lines) - 1, str(error)) from None
            if _may_continue(lines[0], dialect) and stream.readline(1):
                raise _open_quote(number, number + 1, str(error)) from None
            row, taken = Rejected(Reason.INVALID_ROW, f"broken quoting: {error}"), 1
        else:
            if taken > 1 and len(row) != dialect.width and all(map(dialect.is_whole_row, lines)):
                raise _open_quote(number, number + taken - 1, _LOOK_LIKE_ROWS)
        yield number, row
        number += taken


_LOOK_LIKE_ROWS = "each of those lines looks like a row of its own"


def _open_quote(first: int, last: int, cause: str) -> UnreadableFile:
    return UnreadableFile(
        f"the quote opened on line {first} is still open on line {last}: {cause}. If the file's "
        "quotes are all plain text, set `quoting: none`"
    )


def _may_continue(line: str, dialect: CsvDialect) -> bool:
    """Whether a line with broken quoting, such as `q,"He said "hi" and`, leaves a cell open."""
    lenient = next(dialect.reader(iter([line]), strict=False))
    _, quote, after = line.rstrip("\n").rpartition('"')
    closed = bool(quote) and after[:1] in ("", dialect.delimiter)
    return lenient[-1].endswith("\n") or (line.count('"') % 2 == 1 and not closed)


def _pass_over_row(pieces: Iterator[str], number: int, dialect: CsvDialect) -> int:
    """Read to the end of a row without holding it, and give the number of its lines.

    All that one piece hands to the next is the shortest text that leaves the last cell in the same
    state: `"` inside quotes, `""` just after a quote, `x` in a bare cell, and nothing at its start.
    """
    delimiter, opening = re.escape(dialect.delimiter), ' *+"' if dialect.spaced else '"'
    quoted = rf'{opening}(?:[^"]++|"")*+' if dialect.quoted else "(?!)"
    bare = rf"(?!{quoted})[^{delimiter}\n]*+"
    row = re.compile(rf'(?:(?:{quoted}"|{bare}){delimiter})*+(?:({quoted})("?)|({bare}))')
    state, lines, like_rows = "", 0, True
    for piece in pieces:
        text = state + piece
        match = row.match(text)
        assert match
        like_rows = like_rows and dialect.is_whole_row(piece)
        lines += piece.endswith("\n")
        if rest := text[match.end() :]:
            if rest != "\n" or (like_rows and lines > 1):
                cause = _LOOK_LIKE_ROWS if rest == "\n" else "text follows the quote that ends it"
                raise _open_quote(number, number + max(lines - 1, 0), cause)
            return lines
        if match[1] is not None:
            state = '"' + match[2]
        else:
            state = "x" if (match[3].strip(" ") if dialect.spaced else match[3]) else ""
    if state == '"':
        raise _open_quote(number, number + lines, "the file ends")
    return lines + 1
