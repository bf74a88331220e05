"""Plain text: one document per file, paragraph or line, exactly as it is written."""

from itertools import groupby

from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.sources.model import ENCODING_HINT, MAX_ROW_BYTES, Reader, Records, too_large
from dataprep_assets.sources.readers.lines import bounded_lines


def read_text(reader: Reader) -> Records:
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
