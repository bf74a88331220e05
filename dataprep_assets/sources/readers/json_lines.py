"""JSON Lines, streamed. A broken line costs only itself."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from dataprep_assets.sources.model import Reader, Records, too_large
from dataprep_assets.sources.readers.json_text import first_item, is_message, parse_row
from dataprep_assets.sources.readers.lines import bounded_lines
from dataprep_assets.text_decoding import line_text

_ARRAY = re.compile(r"\[\s*([\[{\]]|$)")


def holds_lines(head: str, file_type: str) -> bool:
    """Whether JSON that starts like this has a record on each line, whatever its suffix says."""
    first, _, rest = map(str.strip, head.lstrip().partition("\n"))
    closed = rest and first[:1] + first[-1:] == "[]"
    if closed and (rest[0] == "{" or first == "[]" or is_message(first_item(first))):
        return True
    if file_type == "json":
        return bool(rest) and first.startswith("{") and first.endswith("}")
    return first != "{" and not _ARRAY.match(first)


def read_json_lines(reader: Reader) -> Records:
    for row, line in _lines(reader):
        if line is None:
            yield row, too_large()
        elif not line.isspace() and (record := parse_row(line, reader)) is not None:
            yield row, record


def count_json_lines(reader: Reader) -> int:
    return sum(
        line is None or line[:1] in ("{", b"{") or bool(line_text(line).strip())
        for _, line in _lines(reader)
    )


def _lines(reader: Reader) -> Iterator[tuple[int, Any]]:
    chunk, plain = reader.chunk, reader.settings.encoding == "utf-8"
    stream: IO[Any] = reader.open_bytes() if plain else reader.open_text(newline="\n")
    with stream:
        if chunk.start:
            stream.seek(chunk.start)
        lines = enumerate(islice(bounded_lines(stream), chunk.lines or None), chunk.first_row)
        first, stop = reader.rows
        yield from islice(lines, first - 1, stop and stop - 1)
