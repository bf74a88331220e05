"""The tasks behind `<name>_conversations`: chunks of files in, shards of conversations out."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.files import digest
from dataprep_assets.cache.records import TaskOutput
from dataprep_assets.cache.store import AnyReceipt, Receipt, Shard, Store
from dataprep_assets.conversations.apis.batches import Line, lines_of
from dataprep_assets.conversations.conversion import (
    collector_for,
    conversations_of,
    needs_whole_file,
)
from dataprep_assets.conversations.detection.format_detection import detect_format
from dataprep_assets.conversations.detection.format_fit import header_names
from dataprep_assets.conversations.detection.trials import with_mappings
from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.conversations.linking.batch_joins import BATCH_FORMAT, Join, joins
from dataprep_assets.conversations.model import Conversation, Kind, to_table
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.conversations.rules.column_filters import is_excluded, naming_dates
from dataprep_assets.conversations.rules.exclusion_lists import exclusion_hashes
from dataprep_assets.conversations.rules.row_rules import function_sources
from dataprep_assets.conversations.shard_redaction import redact_shard, redaction_settings
from dataprep_assets.conversations.slicing import from_the_slices_start
from dataprep_assets.conversations.split_names import SPLITS
from dataprep_assets.conversations.unread.model import Unread
from dataprep_assets.errors import RecipeError
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.review import excluded_hashes
from dataprep_assets.recipe.source import Reading, Shape, Source, settings_of
from dataprep_assets.sources.chunking import CHUNK_BYTES, row_ranges
from dataprep_assets.sources.fingerprint import unchanged
from dataprep_assets.sources.model import (
    ALL_ROWS,
    Chunk,
    Reader,
    Records,
    RowRange,
    SourceFile,
    SourceRecord,
)
from dataprep_assets.sources.readers import count_records, read_records
from dataprep_assets.sources.sizes import size_of

SHARD_ROWS = 20_000


class _Detected(Receipt, frozen=True):
    format: str | None
    ranges: list[RowRange]


class _Listed(Receipt, frozen=True):
    lines: list[Line]


class _Converted(Receipt, frozen=True):
    unread: Unread
    source_rows: int
    """The `rows` among its counts are records, of which a source row may give several."""


def conversation_settings(source: Source, folder: Path) -> object:
    """All that decides a file's conversations. The source's name and tokenizer are not in it."""
    filters = source.filters.model_dump(mode="json", exclude={"tokens", "trained_tokens"})
    filters["review"] = sorted(excluded_hashes(folder).items())
    filters |= {"lists": exclusion_hashes(source.filters, folder), "waits": bool(source.annotate)}
    shape = settings_of(source, Reading) | settings_of(source, Shape)
    shape["redaction"] = redaction_settings(source)
    return (
        shape,
        filters,
        source.kept_fields(),
        function_sources(source, folder),
        source.limit,
        source.slice,
        source.rank and source.rank.keep,
    )


def build_conversations(
    source: Source, folder: Path, files: SourceRecord, runner: Runner
) -> ConversationsRecord:
    settings = digest(conversation_settings(source, folder))

    def task(
        function: Callable[..., AnyReceipt],
        file: SourceFile,
        chunk: Chunk,
        *more: Any,
        rows: RowRange = ALL_ROWS,
    ) -> Task[AnyReceipt]:
        content = (file.file_type, file.compression, chunk.hash, rows)
        key = cache_key(__name__, function.__name__, settings, content, more)
        label = f"{file.label} from row {chunk.first_row + rows[0] - 1}"
        reader = replace(reader_for(source, file.for_task(), chunk), rows=rows)
        return Task(label, key, function, (source, folder, reader, *more))

    title = f"{source.name}: reading"
    detections = [task(_detect, file, file.head) for file in files.files]
    detected = runner.cached(title, detections, _Detected)
    formats = [receipt.format for receipt in detected]
    for index, file in enumerate(files.files):
        if formats[index] is None and file.head != file.whole:  # Its start holds no valid row.
            (found,) = runner.cached(title, [task(_detect, file, file.whole)], _Detected)
            formats[index] = found.format
        if source.rank and (name := formats[index]) and FORMATS[name].kind is not Kind.CHAT:
            raise RecipeError(
                f"`rank` needs rows with a prompt and one answer, but {file.label} has the format "
                f"`{name}`. Remove `rank`, or set a `format` such as `messages` or `alpaca`."
            )
    batch = [f for f, name in zip(files.files, formats, strict=True) if name == BATCH_FORMAT]
    listings = runner.cached(title, [task(_list_lines, f, f.whole) for f in batch], _Listed)
    joined = joins(batch, [listing.lines for listing in listings])
    work = list[tuple[SourceFile, Chunk, RowRange, str | None]]()
    for file, name, found in zip(files.files, formats, detected, strict=True):
        if needs_whole_file(source, name) or file.label in joined:
            work.append((file, file.whole, ALL_ROWS, name))
        else:
            ranges = [ALL_ROWS] if source.limit else found.ranges
            work += [(file, chunk, rows, name) for chunk in file.chunks for rows in ranges]
    outputs, left = list[TaskOutput](), source.limit
    unread: dict[str, list[Unread]] = defaultdict(list)
    while work:
        # Under a limit, a chunk cannot start until it is known how many rows are still wanted.
        now, work = (work[:1], work[1:]) if left else (work, [])
        # A batch's results yield no chat of their own, so they do not use the limit up.
        exempt = (join := joined.get(now[0][0].label)) and join.only_results
        limit = None if exempt and left else left
        tasks = [
            task(_convert, file, chunk, name, limit, joined.get(file.label), rows=rows)
            for file, chunk, rows, name in now
        ]
        receipts = runner.cached(title, tasks, _Converted)
        for (file, chunk, *_), receipt in zip(now, receipts, strict=True):
            outputs.append(TaskOutput.of(file.label, receipt, chunk.first_row - 1))
            unread[file.label].append(receipt.unread.shifted(chunk.first_row - 1))
            left = limit - receipt.source_rows if limit else left
    return ConversationsRecord(
        outputs=outputs,
        formats={f.label: name for f, name in zip(files.files, formats, strict=True) if name},
        unread={
            f: merged for f, chunks in unread.items() if (merged := Unread.merged(chunks)).keys
        },
    )


def reader_for(source: Source, file: SourceFile, chunk: Chunk) -> Reader:
    return Reader(file, chunk, source, header_names(source))


def _detect(store: Store, key: str, source: Source, folder: Path, reader: Reader) -> _Detected:
    with unchanged(reader.file, reader.chunk):
        return _Detected(format=detect_format(reader, source, folder), ranges=row_ranges(reader))


def _list_lines(store: Store, key: str, source: Source, folder: Path, reader: Reader) -> _Listed:
    return _Listed(lines=lines_of(_read_whole(source, reader.file)))


def _read_whole(source: Source, file: SourceFile) -> Records:
    with unchanged(file, file.whole):
        yield from read_records(reader_for(source, file, file.whole))


def _convert(
    store: Store,
    key: str,
    source: Source,
    folder: Path,
    reader: Reader,
    name: str | None,
    limit: int | None,
    join: Join | None,
) -> _Converted:
    chunk, offset = reader.chunk, reader.chunk.first_row - 1
    records, counts = read_records(reader), reader.repairs
    if join:
        records = join.applied(records, lambda other: _read_whole(source, other))
    shards, collector = list[Shard](), collector_for(source, name or "messages")
    rows: list[int] = []
    results: list[Conversation | Rejected] = []
    size = source_rows = 0
    grows = source.converters or source.transform or FORMATS[name or "messages"].split
    with unchanged(reader.file, chunk), naming_dates(f"{reader.file.label}, "):
        wanted = from_the_slices_start(islice(records, limit), source, limit)
        for row, _, result in conversations_of(wanted, source, folder, name, counts, collector):
            starts_row = not rows or rows[-1] != row
            source_rows += starts_row
            if starts_row and (size > CHUNK_BYTES or len(rows) >= SHARD_ROWS):
                table = redact_shard(to_table(rows, results), source, counts)
                shards.append(store.write(key, table, len(shards), row_offset=offset))
                rows, results, size = [], [], 0
            rows.append(row)
            results.append(result)
            if isinstance(result, Rejected):
                counts[result.reason] += 1
                counts["excluded"] += is_excluded(result)
                # These hold the whole row, which no size counts.
                result.__traceback__ = result.__context__ = result.columns = None
                continue
            if result.split:
                counts[SPLITS[result.split]] += 1
            if not chunk.lines or grows:  # Otherwise a run of lines is bounded already.
                size += size_of(result)
        if rows:
            table = redact_shard(to_table(rows, results), source, counts)
            shards.append(store.write(key, table, len(shards), row_offset=offset))
        totals = dict(+counts) | {"rows": sum(shard.rows for shard in shards)}
        totals["unread"] = 0 if limit is None else max(count_records(reader) - limit, 0)
    unread = with_mappings(collector, source, name or "messages").shifted(-offset)
    unread.mask(source.screen.masked)
    return _Converted(shards=shards, counts=totals, unread=unread, source_rows=source_rows)
