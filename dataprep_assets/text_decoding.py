"""Text decoding for the user's files. UTF-8 may start with a byte-order mark, which is dropped."""

import io
from typing import BinaryIO

KEEP_BAD_BYTES = "surrogateescape"
"""Bytes that do not decode become lone surrogates, so that they cost only their row."""
_UTF_8 = "utf-8-sig"


def text_stream(
    stream: BinaryIO, encoding: str = "utf-8", errors: str = "strict", newline: str | None = None
) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, _UTF_8 if encoding == "utf-8" else encoding, errors, newline)


def line_text(line: str | bytes) -> str:
    """Files that were joined end to end have a byte-order mark on any line."""
    return line.decode(_UTF_8, KEEP_BAD_BYTES) if isinstance(line, bytes) else line
