"""A source's files and chunks, and the `Reader` that each file type's function is given."""

import io
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
from pydantic import BaseModel

from dataprep_assets.cache import records
from dataprep_assets.errors import DataprepError
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.source import Reading
from dataprep_assets.text_decoding import KEEP_BAD_BYTES, text_stream

MAX_ROW_BYTES = 16 << 20
"""A row past this size is rejected unparsed. A million tokens of text take about 4 MiB."""

Record = dict[str, Any]
Records = Iterator[tuple[int, Record | Rejected]]
"""Each row's number, with its content or the reason that it has none."""
RowRange = tuple[int, int | None]
"""A first row, and the row before which to stop. The last range of a file has no end."""
ALL_ROWS: RowRange = (1, None)


class Chunk(BaseModel, frozen=True):
    """Bytes that one task reads: a run of whole lines, or a whole file."""

    start: int
    size: int
    hash: str
    first_row: int = 1
    lines: int = 0
    ends_line: bool = False


class SourceFile(BaseModel, frozen=True):
    label: str
    """The name that provenance and rejects give it: relative to the recipe, or a bare URL."""
    path: Path
    file_type: str
    compression: str | None
    size: int
    hash: str
    chunks: list[Chunk]
    first_lines: Chunk | None = None
    """The start of a long file of lines."""
    stamp: str = ""
    """What its listing said of it, as in `Found`."""
    bundle: str = ""
    """The first of the small files with which it shares its tasks."""

    def for_task(self) -> "SourceFile":
        """Without its chunks, which would be sent to a worker once for each of them."""
        return self.model_copy(update={"chunks": []}) if len(self.chunks) > 1 else self

    @property
    def head(self) -> Chunk:
        """The bytes that its format is detected from."""
        return self.first_lines or self.whole

    @property
    def whole(self) -> Chunk:
        return Chunk(start=0, size=self.size, hash=self.hash)


class SourceRecord(records.Record, frozen=True):
    """The `<name>_source` asset."""

    files: list[SourceFile] = []
    skipped: list[str] = []
    problems: list[str] = []
    commit: str | None = None
    """The commit of a Hub data set that was read."""

    def bundles(self) -> list[list[SourceFile]]:
        return [list(own) for _, own in groupby(self.files, lambda f: f.bundle or f.label)]

    def content(self) -> object:
        return [(file.label, file.hash) for file in self.files], self.problems, self.commit


class UnreadableFile(DataprepError):
    """A file whose rows cannot be told apart, so that no single row can take the blame."""


@dataclass(frozen=True)
class Reader:
    """One chunk of one file, about to be read."""

    file: SourceFile
    chunk: Chunk
    settings: Reading
    known_columns: frozenset[str] = frozenset()
    """Names that mark a row as the header."""
    repairs: Counter[str] = field(default_factory=Counter)
    rows: RowRange = ALL_ROWS
    """Those to read, of a chunk that several tasks share."""

    def open_bytes(self) -> BinaryIO:
        if self.file.compression:
            stream = pa.input_stream(str(self.file.path), compression=self.file.compression)
            return io.BufferedReader(stream, 1 << 20)
        return self.file.path.open("rb", buffering=1 << 20)

    def open_text(self, newline: str | None) -> io.TextIOWrapper:
        return text_stream(self.open_bytes(), self.settings.encoding, KEEP_BAD_BYTES, newline)

    def misencoded(self, text: str) -> Rejected | None:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            byte = ord(text[error.start]) & 0xFF
            return Rejected(
                Reason.INVALID_ENCODING,
                f"byte 0x{byte:02X} is not valid {self.settings.encoding}. {ENCODING_HINT}",
            )
        return None


ENCODING_HINT = (
    "If the file is in another encoding, such as cp1252, cp932 or utf-16, name it with the "
    "source's `encoding:` key"
)


CellFault = tuple[Reason, str]


class FaultyCells(Record):
    """A workbook's row with errors or unsaved formulas. It is rejected only if one is needed."""

    faults: dict[str, CellFault]

    def checked(self, is_needed: Callable[[str], bool]) -> Record | Rejected:
        if not (needed := next(filter(is_needed, self.faults), None)):
            return dict(self)
        reason, problem = self.faults[needed]
        fault = Rejected(reason, f"`{needed}` {problem}")
        fault.columns = {name: cell for name, cell in self.items() if name not in self.faults}
        return fault


def too_large() -> Rejected:
    return Rejected(Reason.ROW_TOO_LARGE, f"the row is larger than {MAX_ROW_BYTES >> 20} MiB")
