"""Source records, read again from files whose bytes are still those that the run read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path

from dataprep_assets.cache.files import hash_once
from dataprep_assets.conversations.tasks import reader_for
from dataprep_assets.errors import DataprepError
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.chunking import seekable_by_line
from dataprep_assets.sources.model import Chunk, Record, SourceFile
from dataprep_assets.sources.readers import read_records
from dataprep_assets.sources.readers.lines import bounded_lines

BY_LINE = ("jsonl", "ndjson", "csv", "tsv", "txt")
"""The types of file in which a row's number is that of its first line."""


@dataclass(frozen=True)
class Unavailable:
    cause: str


Original = Record | str | Unavailable
"""A record, the line of one that does not parse, or why neither can be shown."""


@dataclass(frozen=True)
class FileAsRead:
    """A source file with the size and hashes that it had in some run."""

    source: Source
    file: SourceFile

    def records(self, rows: Sequence[int]) -> Iterator[tuple[int, Original]]:
        """Some rows, in ascending order. Lines that were appended since do no harm."""
        file = self.file
        for chunk, some in groupby(rows, self._chunk_of):
            wanted = list(some)
            try:
                if not _is_intact(file.path, chunk):
                    raise DataprepError(
                        f"{file.label} has changed since this run read it, so this may be "
                        "another row now."
                    )
                found = self._read(chunk, wanted)
                missing = Unavailable(f"No record of {file.label} starts there.")
            except FileNotFoundError:
                found, missing = {}, Unavailable(f"{file.label} is no longer there.")
            except (DataprepError, OSError) as error:
                found, missing = {}, Unavailable(str(error))
            yield from ((row, found.get(row, missing)) for row in wanted)

    def _chunk_of(self, row: int) -> Chunk:
        return next(c for c in reversed(self.file.chunks) if c.first_row <= max(row, 1))

    def _read(self, chunk: Chunk, rows: list[int]) -> dict[int, Original]:
        wanted, found = set(rows), dict[int, Original]()
        seekable = len(rows) < 1000 and seekable_by_line(self.file, self.source)
        for piece in list(self._single_lines(chunk, wanted)) if seekable else [chunk]:
            records = read_records(reader_for(self.source, self.file, piece))
            for row, record in takewhile(lambda pair: pair[0] <= rows[-1], records):
                if row in wanted and isinstance(record, Rejected):
                    found[row] = Unavailable(f"It does not parse: {record.detail}")
                elif row in wanted and not isinstance(record, Rejected):
                    found[row] = record
            if seekable and isinstance(found.get(piece.first_row), Unavailable):
                found |= self._lines(piece, {piece.first_row})
        broken = {row for row, record in found.items() if isinstance(record, Unavailable)}
        by_line = broken and not seekable and self.file.file_type in BY_LINE
        return found | self._lines(chunk, broken) if by_line else found

    def _single_lines(self, chunk: Chunk, rows: set[int]) -> Iterator[Chunk]:
        """A chunk for each row, so that the lines between them are not parsed."""
        with self.file.path.open("rb", buffering=1 << 20) as stream:
            start = stream.seek(chunk.start)
            numbers = range(chunk.first_row, max(rows) + 1)
            for row, line in zip(numbers, bounded_lines(stream), strict=False):
                end = start + len(line) if line else stream.tell()
                if row in rows:
                    yield Chunk(start=start, size=end - start, hash="", first_row=row, lines=1)
                start = end

    def _lines(self, chunk: Chunk, rows: set[int]) -> dict[int, Original]:
        reader = reader_for(self.source, self.file, chunk)
        with reader.open_text(newline="\n" if "json" in self.file.file_type else "") as stream:
            if chunk.start:
                stream.seek(chunk.start)
            numbers = range(chunk.first_row, max(rows) + 1)
            return {
                row: line.rstrip("\r\n").encode(errors="backslashreplace").decode()
                for row, line in zip(numbers, bounded_lines(stream), strict=False)
                if row in rows and line
            }


def _is_intact(path: Path, chunk: Chunk) -> bool:
    with path.open("rb") as stream:
        stream.seek(max(chunk.start + chunk.size - 1, 0))
        edge = stream.read(2)
    ends_there = len(edge) < 2 or b"\n" in edge or b"\r" in edge
    return ends_there and hash_once(path, chunk.start, chunk.size) == chunk.hash
