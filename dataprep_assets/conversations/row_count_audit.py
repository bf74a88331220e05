"""The recount of a source: its stored rows, compared with a census of its files."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dataprep_assets.cache.arrow import to_numpy
from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.files import digest
from dataprep_assets.cache.store import Receipt, Shard, Store
from dataprep_assets.conversations.detection.format_fit import header_names
from dataprep_assets.conversations.record import ConversationsRecord, Unaccounted
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.origins import file_spans, files_and_rows
from dataprep_assets.recipe.source import Reading, Source, settings_of
from dataprep_assets.sources.fingerprint import unchanged
from dataprep_assets.sources.model import Chunk, Reader, SourceFile, SourceRecord
from dataprep_assets.sources.row_census import take_census

_ROWS_NOTED = 10


class _Stored(NamedTuple):
    """The rows of one file in a shard."""

    shard: Shard
    position: int
    first: int
    last: int


class _Recount(NamedTuple):
    """One chunk. Its rows count from its start, so that one that has moved is not counted again."""

    reader: Reader
    shards: list[tuple[Shard, int]]
    """Each with the position of the file in it."""
    until: int | None

    def content(self) -> object:
        file, chunk = self.reader.file, self.reader.chunk
        stored = [(shard.checksum, shard.row_offset, position) for shard, position in self.shards]
        return file.file_type, file.compression, chunk.hash, chunk.lines, stored, self.until


class _Result(NamedTuple):
    missing: list[int]
    """The first few."""
    lost: int
    last: int | None


class _Counted(Receipt, frozen=True):
    chunks: list[_Result]


def reconciled(
    source: Source, files: SourceRecord, record: ConversationsRecord, runner: Runner
) -> ConversationsRecord:
    """The record with the rows that reading lost or invented. `row_accounting` reports them."""
    shards: dict[str, list[_Stored]] = defaultdict(list)
    count = 0
    for origins, shard in record.shards():
        numbers = np.unique(to_numpy(runner.store.read(shard)["row"]))
        count += len(numbers)
        for position, first, last in file_spans(numbers):
            shards[origins.files[position]].append(_Stored(shard, position, first, last))
    limited = bool(source.limit and count >= source.limit)
    final = next((file for file in reversed(files.files) if shards[file.label]), None)
    names = header_names(source)
    reading = digest(settings_of(source, Reading), sorted(names))
    found: list[Unaccounted] = []
    work: list[tuple[SourceFile, Chunk, _Recount]] = []
    for file in files.files:
        until = max(s.last for s in shards[file.label]) if limited and file is final else None
        for chunk in (c for c in file.chunks if until is None or c.first_row <= until):
            offset = chunk.first_row - 1
            alone = chunk.model_copy(update={"first_row": 1}) if offset else chunk
            of_chunk = [
                (shard.at(shard.row_offset - offset) if offset else shard, position)
                for shard, position, first, last in shards[file.label]
                if not chunk.lines or (chunk.first_row <= last and first < _end(chunk))
            ]
            reader = Reader(file.for_task(), alone, source, names)
            work.append((file, chunk, _Recount(reader, of_chunk, until and until - offset)))
        if until:
            break
        found += _gaps(file)
    tasks = []
    for (label, _), run in groupby(work, lambda w: (w[0].bundle or w[0].label, w[1].start)):
        recounts = [recount for *_, recount in run]
        key = cache_key(__name__, reading, [recount.content() for recount in recounts])
        tasks.append(Task(label, key, _count, (recounts,)))
    receipts = runner.cached(f"{source.name}: counting", tasks, _Counted)
    results = (result for receipt in receipts for result in receipt.chunks)
    for (file, chunk, _), result in zip(work, results, strict=True):
        offset = chunk.first_row - 1
        if result.missing:
            detail = "it is in the file, but was neither read nor rejected"
            noted = [row + offset for row in result.missing]
            found.append(Unaccounted(file=file.label, rows=noted, count=result.lost, detail=detail))
        if result.last is None or (limited and file is final):
            continue
        highest = max((last for *_, last in shards[file.label]), default=0)
        if chunk is file.chunks[-1] and highest > result.last + offset:
            found.append(
                Unaccounted(file=file.label, rows=[highest], detail="the file ends before it")
            )
        elif chunk.lines and result.last != chunk.lines:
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


def _count(store: Store, key: str, recounts: list[_Recount]) -> _Counted:
    read = cache(lambda shard: files_and_rows(to_numpy(store.read(shard)["row"])))
    results = []
    for reader, shards, until in recounts:
        stored = set[int]()
        for shard, position in shards:
            positions, rows = read(shard)
            stored.update(rows[positions == position].tolist())
        with unchanged(reader.file, reader.chunk):
            census = take_census(reader, stored, until)
        results.append(_Result(census.missing[:_ROWS_NOTED], len(census.missing), census.last))
    return _Counted(chunks=results)
