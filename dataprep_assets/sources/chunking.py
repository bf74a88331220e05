"""Chunks of a large file, so that several tasks can read it and an edit redoes little of it."""

import io
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from math import ceil

import numpy as np
import pyarrow as pa
import xxhash

from dataprep_assets.cache.files import hash_file
from dataprep_assets.recipe.source import Reading
from dataprep_assets.sources.model import Chunk, Reader, RowRange, SourceFile
from dataprep_assets.sources.readers import READERS, row_groups

CHUNK_BYTES = 8 << 20
"""About as much as one task reads, and one shard holds."""
MOST_RANGES = 4
"""How many tasks share what unpacks only from its start. Each unpacks all before its own rows."""

_SAMPLE = 2 << 20
_BLOCK = 1 << 17
"""A larger one would be new pages of memory each time, which cost more than reading it."""


def seekable_by_line(file: SourceFile, settings: Reading) -> bool:
    return file.file_type == "jsonl" and not file.compression and settings.encoding == "utf-8"


def first_lines(file: SourceFile) -> Chunk | None:
    """The first `CHUNK_BYTES` and the rest of that line, if the file is longer."""
    return _cut(file, 0, CHUNK_BYTES, CHUNK_BYTES) if file.size > CHUNK_BYTES else None


def line_chunks(file: SourceFile, old: Sequence[Chunk]) -> list[Chunk]:
    """Runs of whole lines that change as little as possible from those of an older version.

    Old chunks are kept while they still hold, so appended lines are chunks of their own. After a
    changed line, `_cut` soon ends a chunk where an old one ended, and the old ones hold again.
    """
    following = {earlier.hash: later for earlier, later in pairwise(old)}
    chunks, start, row, expected = [], 0, 1, next(iter(old), None)
    # Each chunk has a fixed cost, and a long file has enough of them for all workers anyway.
    most = CHUNK_BYTES * (2 if file.size > 16 * CHUNK_BYTES else 1)
    while start < file.size:
        if not (expected and _stands_at(file, start, expected)):
            expected = _cut(file, start, most // 2, most)
        chunks.append(expected.model_copy(update={"start": start, "first_row": row}))
        start, row = start + expected.size, row + expected.lines
        expected = following.get(expected.hash)
    return chunks


def _stands_at(file: SourceFile, start: int, chunk: Chunk) -> bool:
    fits = chunk.ends_line and start + chunk.size <= file.size
    return fits and hash_file(file.path, start, chunk.size) == chunk.hash


def _cut(file: SourceFile, start: int, least: int, most: int) -> Chunk:
    """Past `least` bytes, a chunk ends at a line whose hash is small, wherever that line stands."""
    left, spacing = file.size - start, max(CHUNK_BYTES // 8, 1)  # The file may be growing.
    with file.path.open("rb", buffering=1 << 16) as stream:
        stream.seek(start)
        hasher, size, lines, ended = xxhash.xxh3_128(), 0, 0, False
        while block := stream.read(min(_BLOCK, least - size, left - size)):
            hasher.update(block)
            size, ended = size + len(block), block.endswith(b"\n")
            lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        if not size:
            raise OSError("it became shorter while it was read")
        while not (ended and size >= most):
            if not (line := stream.readline(min(1 << 20, left - size))):
                break
            hasher.update(line)
            whole, ended = ended, line.endswith(b"\n")
            size, lines = size + len(line), lines + ended
            if whole and ended and xxhash.xxh3_64_intdigest(line) % spacing < len(line):
                break
    lines += not ended
    return Chunk(start=start, size=size, hash=hasher.hexdigest(), lines=lines, ends_line=ended)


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
