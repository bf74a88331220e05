"""Plain text: one document per file, paragraph or line, exactly as it is written."""

import re
from itertools import groupby

from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.sources.model import (
    ENCODING_HINT,
    MAX_ROW_BYTES,
    Reader,
    Records,
    UnreadableFile,
    too_large,
)
from dataprep_assets.sources.readers.delimited import table_delimiter
from dataprep_assets.sources.readers.lines import bounded_lines

_JSON = re.compile(r'\s*(\[\s*){0,2}\{\s*"[^"\n]*"\s*:')


def read_text(reader: Reader) -> Records:
    if not reader.settings.file_type and (other := _other_type(reader)):
        raise UnreadableFile(
            f"it looks like {other.upper()}. Set `file_type: {other}` in its source to read its "
            "rows, or `file_type: txt` to train on it as it is written"
        )
    unit = reader.settings.documents

    def document_of(numbered: tuple[int, str | None]) -> int:
        number, line = numbered
        return {"file": 0, "line": number, "paragraph": bool(line and line.isspace())}[unit]

    with reader.open_text(newline="") as stream:
        for _, lines in groupby(enumerate(bounded_lines(stream), 1), document_of):
            first, size, parts = 0, 0, []
            for number, line in lines:
                first = first or number
                size += MAX_ROW_BYTES + 1 if line is None else len(line)
                if line and size <= MAX_ROW_BYTES:
                    parts.append(line)
            text = "".join(parts) if unit == "file" else "".join(parts).rstrip("\r\n")
            if size > MAX_ROW_BYTES:
                hint = "; `documents: paragraph` or `line` makes smaller ones"
                yield first, Rejected(Reason.ROW_TOO_LARGE, too_large().detail + hint)
            elif "\0" in text:
                yield first, Rejected(Reason.INVALID_ENCODING, f"it holds NUL. {ENCODING_HINT}")
            elif text.strip():
                yield first, reader.misencoded(text) or {"text": text}


def _other_type(reader: Reader) -> str | None:
    """Spreadsheet programs save tables as `.txt`, and editors add that suffix to anything."""
    with reader.open_text(newline="") as stream:
        if _JSON.match(stream.read(1 << 12)):
            return "json"
    delimiter = table_delimiter(reader)
    return delimiter and ("tsv" if delimiter == "\t" else "csv")
