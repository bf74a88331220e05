"""The recount of a source: its stored rows, compared with a census of its files."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from dataprep_assets.cache.arrow import to_numpy
from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.files import digest
from dataprep_assets.cache.store import Receipt, Shard, Store
from dataprep_assets.conversations.detection.format_fit import header_names
from dataprep_assets.conversations.record import ConversationsRecord, Unaccounted
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.recipe.source import Reading, Source, settings_of
from dataprep_assets.sources.fingerprint import unchanged
from dataprep_assets.sources.model import Chunk, Reader, SourceFile, SourceRecord
from dataprep_assets.sources.row_census import take_census

_ROWS_NOTED = 10


class _Counted(Receipt, frozen=True):
    missing: list[int]
    """The first few. `counts` has how many there are."""
    last: int | None


def reconciled(
    source: Source, files: SourceRecord, record: ConversationsRecord, runner: Runner
) -> ConversationsRecord:
    """The record with the rows that reading lost or invented. `row_accounting` reports them."""
    shards: dict[str, list[tuple[Shard, int, int]]] = defaultdict(list)
    count = 0
    for label, shard in record.shards():
        if len(numbers := to_numpy(runner.store.read(shard)["row"])):
            shards[label].append((shard, int(numbers.min()), int(numbers.max())))
            count += 1 + int(np.count_nonzero(np.diff(numbers)))
    limited = bool(source.limit and count >= source.limit)
    final = next((file for file in reversed(files.files) if shards[file.label]), None)
    names = header_names(source)
    reading = digest(settings_of(source, Reading), sorted(names))
    found: list[Unaccounted] = []
    work: list[tuple[SourceFile, Chunk, Task[_Counted]]] = []
    for file in files.files:
        until = max(last for *_, last in shards[file.label]) if limited and file is final else None
        for chunk in (c for c in file.chunks if until is None or c.first_row <= until):
            # Rows count from the chunk's start, so that one that has moved is not counted again.
            offset, alone = chunk.first_row - 1, chunk.model_copy(update={"first_row": 1})
            of_chunk = [
                shard.at(shard.row_offset - offset)
                for shard, first, last in shards[file.label]
                if not chunk.lines or (chunk.first_row <= last and first < _end(chunk))
            ]
            stored = [(shard.checksum, shard.row_offset) for shard in of_chunk]
            content = file.file_type, file.compression, chunk.hash, chunk.lines, stored
            end = until and until - offset
            key = cache_key(__name__, reading, content, end)
            reader = Reader(file.for_task(), alone, source, names)
            work.append((file, chunk, Task(file.label, key, _count, (reader, of_chunk, end))))
        if until:
            break
        found += _gaps(file)
    receipts = runner.cached(f"{source.name}: counting", [task for *_, task in work], _Counted)
    for (file, chunk, _), receipt in zip(work, receipts, strict=True):
        offset = chunk.first_row - 1
        if receipt.missing:
            detail = "it is in the file, but was neither read nor rejected"
            rows, lost = [row + offset for row in receipt.missing], receipt.counts["missing"]
            found.append(Unaccounted(file=file.label, rows=rows, count=lost, detail=detail))
        if receipt.last is None or (limited and file is final):
            continue
        highest = max((last for *_, last in shards[file.label]), default=0)
        if chunk is file.chunks[-1] and highest > receipt.last + offset:
            found.append(
                Unaccounted(file=file.label, rows=[highest], detail="the file ends before it")
            )
        elif chunk.lines and receipt.last != chunk.lines:
            found.append(
                Unaccounted(file=file.label, rows=[_end(chunk)], detail="it is misnumbered")
            )
    return record.model_copy(update={"unaccounted": found})


def _end(chunk: Chunk) -> int:
    return chunk.first_row + chunk.lines


def _gaps(file: SourceFile) -> Iterator[Unaccounted]:
    """A file's chunks have to follow one another from its first byte and line to its last."""
    ends = [(0, 1), *((chunk.start + chunk.size, _end(chunk)) for chunk in file.chunks)]
    starts = [*((chunk.start, chunk.first_row) for chunk in file.chunks), (file.size, ends[-1][1])]
    for end, start in zip(ends, starts, strict=True):
        if end != start:
            detail = f"the bytes from {end[0]:,} on were not read as one run of lines"
            yield Unaccounted(file=file.label, rows=[end[1]], detail=detail)


def _count(
    store: Store, key: str, reader: Reader, shards: list[Shard], until: int | None
) -> _Counted:
    rows = [to_numpy(store.read(shard)["row"]) for shard in shards]
    stored = set(np.concatenate(rows).tolist()) if rows else set()
    with unchanged(reader.file, reader.chunk):
        census = take_census(reader, stored, until)
    counts = {"missing": len(census.missing)}
    return _Counted(missing=census.missing[:_ROWS_NOTED], last=census.last, counts=counts)
