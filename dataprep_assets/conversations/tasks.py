"""The tasks behind `<name>_conversations`: chunks of files in, shards of conversations out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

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
from dataprep_assets.origins import Origins, number_of
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.review import excluded_hashes
from dataprep_assets.recipe.source import Reading, Shape, Source, settings_of
from dataprep_assets.recipe.time_limit import working_on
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
_MESSAGE_BYTES = 100


class _Detection(NamedTuple):
    format: str | None
    ranges: list[RowRange]


class _Detected(Receipt, frozen=True):
    files: list[_Detection]


class _Piece(NamedTuple):
    """What a task reads of one file."""

    file: SourceFile
    chunk: Chunk
    rows: RowRange = ALL_ROWS


class _Listed(Receipt, frozen=True):
    lines: list[Line]


class _Converted(Receipt, frozen=True):
    unread: list[Unread]
    """For each file."""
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
    names, title = header_names(source), f"{source.name}: reading"

    def task(
        function: Callable[..., AnyReceipt], pieces: Sequence[_Piece], *more: Any
    ) -> Task[AnyReceipt]:
        content = [(f.file_type, f.compression, chunk.hash, rows) for f, chunk, rows in pieces]
        key = cache_key(__name__, function.__name__, settings, content, more)
        readers = [Reader(f.for_task(), c, source, names, rows=rows) for f, c, rows in pieces]
        label, first = _origins(pieces).label, pieces[0]
        label += "" if pieces[1:] else f" from row {first.chunk.first_row + first.rows[0] - 1}"
        return Task(label, key, function, (source, folder, readers, *more))

    def detect(bundles: Sequence[Sequence[_Piece]]) -> dict[str, _Detection]:
        receipts = runner.cached(title, [task(_detect, pieces) for pieces in bundles], _Detected)
        labels = (piece.file.label for pieces in bundles for piece in pieces)
        return dict(zip(labels, (found for r in receipts for found in r.files), strict=True))

    detected = detect([[_Piece(file, file.head) for file in own] for own in files.bundles()])
    unsure = [f for f in files.files if f.first_lines and not detected[f.label].format]
    detected |= detect([[_Piece(f, f.whole)] for f in unsure])  # Their start holds no valid row.
    formats = {label: found.format for label, found in detected.items() if found.format}
    for label, format in formats.items() if source.rank else ():
        if FORMATS[format].kind is not Kind.CHAT:
            raise RecipeError(
                f"`rank` needs rows with a prompt and one answer, but {label} has the format "
                f"`{format}`. Remove `rank`, or set a `format` such as `messages` or `alpaca`."
            )
    batch = [file for file in files.files if formats.get(file.label) == BATCH_FORMAT]
    listings = runner.cached(
        title, [task(_list_lines, [_Piece(f, f.whole)]) for f in batch], _Listed
    )
    joined = joins(batch, [listing.lines for listing in listings])
    work = [pieces for own in files.bundles() for pieces in _divided(own, source, detected, joined)]
    outputs, left = list[TaskOutput](), source.limit
    unread: dict[str, list[Unread]] = defaultdict(list)
    while work:
        # Under a limit, a chunk cannot start until it is known how many rows are still wanted.
        now, work = (work[:1], work[1:]) if left else (work, [])
        labels = [pieces[0].file.label for pieces in now]
        # A batch's results yield no chat of their own, so they do not use the limit up.
        exempt = (join := joined.get(labels[0])) and join.only_results
        limit = None if exempt and left else left
        tasks = [
            task(_convert, pieces, formats.get(label), limit, joined.get(label))
            for pieces, label in zip(now, labels, strict=True)
        ]
        for pieces, receipt in zip(now, runner.cached(title, tasks, _Converted), strict=True):
            offset = pieces[0].chunk.first_row - 1
            outputs.append(TaskOutput.of(_origins(pieces), receipt, offset))
            for piece, own in zip(pieces, receipt.unread, strict=True):
                unread[piece.file.label].append(own.shifted(offset))
            left = limit - receipt.source_rows if limit else left
    return ConversationsRecord(
        outputs=outputs,
        formats=formats,
        unread={f: Unread.merged(own) for f, own in unread.items() if any(u.keys for u in own)},
    )


def _origins(pieces: Sequence[_Piece]) -> Origins:
    return Origins(tuple(piece.file.label for piece in pieces))


def _divided(
    bundle: Sequence[SourceFile],
    source: Source,
    detected: Mapping[str, _Detection],
    joined: Container[str],
) -> Iterator[list[_Piece]]:
    """The pieces of each task: one part of a large file, or whole files of one format."""

    def pieces_of(file: SourceFile) -> list[_Piece]:
        name, ranges = detected[file.label]
        if needs_whole_file(source, name) or file.label in joined:
            return [_Piece(file, file.whole)]
        ranges = [ALL_ROWS] if source.limit else ranges
        return [_Piece(file, chunk, rows) for chunk in file.chunks for rows in ranges]

    def shares(pieces: list[_Piece]) -> tuple[bool, str | None]:
        label = pieces[0].file.label
        return len(pieces) == 1 and label not in joined, detected[label].format

    for (together, _), files in groupby(map(pieces_of, bundle), shares):
        pieces = list(chain.from_iterable(files))
        yield from [pieces] if together else ([piece] for piece in pieces)


def reader_for(source: Source, file: SourceFile, chunk: Chunk) -> Reader:
    return Reader(file, chunk, source, header_names(source))


@contextmanager
def _reading(reader: Reader) -> Iterator[None]:
    file = reader.file
    with unchanged(file, reader.chunk), working_on(Origins((file.label,))):
        yield


def _detect(
    store: Store, key: str, source: Source, folder: Path, readers: list[Reader]
) -> _Detected:
    found = []
    for reader in readers:
        with _reading(reader):
            found.append(_Detection(detect_format(reader, source, folder), row_ranges(reader)))
    return _Detected(files=found)


def _list_lines(
    store: Store, key: str, source: Source, folder: Path, readers: list[Reader]
) -> _Listed:
    return _Listed(lines=lines_of(_read_whole(source, readers[0].file)))


def _read_whole(source: Source, file: SourceFile) -> Records:
    with unchanged(file, file.whole):
        yield from read_records(reader_for(source, file, file.whole))


def _size(chat: Conversation) -> int:
    """About what it takes in a shard. Measuring all of it as JSON would cost as much as parsing."""
    more: list[object] = [chat.tools, chat.fields, chat.template_arguments, chat.rejected]
    size = 0
    for m in chat.messages:
        size += len(m.content) + _MESSAGE_BYTES
        more += m.reasoning, m.tool_calls, m.name, m.tool_call_id, m.images
    return size + sum(map(size_of, filter(None, more)))


def _convert(
    store: Store,
    key: str,
    source: Source,
    folder: Path,
    readers: list[Reader],
    name: str | None,
    limit: int | None,
    join: Join | None,
) -> _Converted:
    offset, counts = readers[0].chunk.first_row - 1, Counter[str]()
    shards, unread, rows = list[Shard](), list[Unread](), list[int]()
    results: list[Conversation | Rejected] = []
    size = source_rows = unread_rows = 0
    grows = source.converters or source.transform or FORMATS[name or "messages"].split

    def write_shard() -> None:
        table = redact_shard(to_table(rows, results), source, counts)
        shards.append(store.write(key, table, len(shards), row_offset=offset))
        del rows[:], results[:]

    for position, reader in enumerate(readers):
        records, start = read_records(replace(reader, repairs=counts)), number_of(position)
        if join:
            records = join.applied(records, lambda other: _read_whole(source, other))
        collector = collector_for(source, name or "messages")
        left = None if limit is None else limit - source_rows
        with _reading(reader), naming_dates(f"{reader.file.label}, "):
            wanted = from_the_slices_start(islice(records, left), source, left)
            for row, _, result in conversations_of(wanted, source, folder, name, counts, collector):
                starts_row = not rows or rows[-1] != start + row
                source_rows += starts_row
                if starts_row and (size > CHUNK_BYTES or len(rows) >= SHARD_ROWS):
                    write_shard()
                    size = 0
                rows.append(start + row)
                results.append(result)
                if isinstance(result, Rejected):
                    counts[result.reason] += 1
                    counts["excluded"] += is_excluded(result)
                    # These hold the whole row, which no size counts.
                    result.__traceback__ = result.__context__ = result.columns = None
                    continue
                if result.split:
                    counts[SPLITS[result.split]] += 1
                if not reader.chunk.lines or grows:  # Otherwise a run of lines is bounded already.
                    size += _size(result)
            unread_rows += 0 if left is None else max(count_records(reader) - left, 0)
        unread.append(with_mappings(collector, source, name or "messages").shifted(-offset))
        unread[-1].mask(source.screen.masked)
    if rows:
        write_shard()
    totals = dict(+counts) | {"rows": sum(shard.rows for shard in shards), "unread": unread_rows}
    return _Converted(shards=shards, counts=totals, unread=unread, source_rows=source_rows)
