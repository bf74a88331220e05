"""Reading lines without ever holding one that is past the size limit."""

from collections.abc import Iterator
from typing import IO, AnyStr

from dataprep_assets.sources.model import MAX_ROW_BYTES


def bounded_lines(stream: IO[AnyStr]) -> Iterator[AnyStr | None]:
    """Each line with its ending, or `None` in place of one that is too large."""
    while line := stream.readline(MAX_ROW_BYTES + 1):
        if len(line) <= MAX_ROW_BYTES:
            yield line
            continue
        while line and line[-1:] not in ("\n", b"\n"):
            line = stream.readline(1 << 20)
        yield None
