"""Dividing a large file, so that several tasks can read it and an edit redoes little of it."""

import io
from collections.abc import Iterator
from contextlib import suppress
from math import ceil

import numpy as np
import pyarrow as pa
import xxhash

from dataprep_assets.recipe.source import Reading
from dataprep_assets.sources.model import Chunk, Reader, RowRange, SourceFile
from dataprep_assets.sources.readers import READERS, row_groups

CHUNK_BYTES = 8 << 20
"""About as much as one task reads, and one shard holds."""
MOST_RANGES = 4
"""How many tasks share what unpacks only from its start. Each unpacks all before its own rows."""

_FRAGMENT = 1 << 20
_SAMPLE = 2 << 20


def seekable_by_line(file: SourceFile, settings: Reading) -> bool:
    return file.file_type == "jsonl" and not file.compression and settings.encoding == "utf-8"


def first_lines(file: SourceFile) -> Chunk | None:
    """The first `CHUNK_BYTES` and the rest of that line, if the file is longer."""
    return next(_line_chunks(file, CHUNK_BYTES, CHUNK_BYTES)) if file.size > CHUNK_BYTES else None


def line_chunks(file: SourceFile) -> list[Chunk]:
    """Runs of whole lines, cut where the lines themselves say.

    Past half of `CHUNK_BYTES`, a chunk ends at the first line whose hash is small. The same lines
    end chunks after an edit or an insertion above them, so the chunks that follow stay the same.
    """
    return list(_line_chunks(file, CHUNK_BYTES // 2, CHUNK_BYTES))


def _line_chunks(file: SourceFile, least: int, most: int) -> Iterator[Chunk]:
    start, row, spacing = 0, 1, max(least // 4, 1)
    with file.path.open("rb", buffering=_FRAGMENT) as stream:
        # Never past `file.size`, since the file may be growing.
        while block := stream.read(min(least, file.size - start)):
            hasher, size = xxhash.xxh3_128(block), len(block)
            lines = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            ended = block.endswith(b"\n")
            while not (ended and size >= most):
                if not (line := stream.readline(min(_FRAGMENT, file.size - start - size))):
                    break
                hasher.update(line)
                whole, ended = ended, line.endswith(b"\n")
                size, lines = size + len(line), lines + ended
                if whole and ended and xxhash.xxh3_64_intdigest(line) % spacing < len(line):
                    break
            lines += not ended
            yield Chunk(
                start=start,
                size=size,
                hash=hasher.hexdigest(),
                first_row=row,
                lines=lines,
                ends_line=ended,
            )
            start, row = start + size, row + lines


def row_ranges(reader: Reader) -> list[RowRange]:
    """For a file that is one chunk: the first row of each task, and the row before which it stops.

    `[(1, 5001), (5001, None)]` covers every row, whatever the estimate behind it was worth.
    """
    file, firsts, row = reader.file, [1], 1
    if READERS[file.file_type] is READERS["parquet"] and not file.compression:
        stretches = row_groups(reader)
    elif file.file_type == "jsonl" and file.compression and reader.settings.encoding == "utf-8":
        stretches = [_estimated_lines(file)]
    else:
        stretches = []
    gathered = 0
    for rows, size in stretches:
        if gathered >= CHUNK_BYTES // 2:
            firsts.append(row)
            gathered = 0
        count = min(ceil(size / CHUNK_BYTES), MOST_RANGES, rows)
        firsts += [row + rows * number // count for number in range(1, count)]
        row, gathered = row + rows, gathered + size
    return list(zip(firsts, [*firsts[1:], None], strict=True))


def _estimated_lines(file: SourceFile) -> tuple[int, int]:
    """The lines and bytes of a compressed file, going by its start."""
    with file.path.open("rb") as packed:
        start = io.BytesIO(packed.read(_SAMPLE))
    lines = size = 0
    # Reading ends in an error, as the sample stops in mid-stream. Damage is for a reader to report.
    with suppress(OSError), pa.input_stream(start, compression=file.compression) as stream:
        while size < 32 * _SAMPLE and (block := stream.read(1 << 16)):
            lines, size = lines + block.count(b"\n"), size + len(block)
    scale = max(file.size / _SAMPLE, 1)
    return int(lines * scale), int(size * scale)
