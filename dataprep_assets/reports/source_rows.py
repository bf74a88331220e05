"""A few rows of a source, read straight from its files: nothing is hashed, and little is parsed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, dropwhile, groupby, islice, takewhile
from operator import itemgetter
from pathlib import Path

from dataprep_assets.cache.store import Store
from dataprep_assets.conversations.apis.batches import lines_of
from dataprep_assets.conversations.conversion import conversations_of, needs_whole_file
from dataprep_assets.conversations.detection.format_detection import detect_format
from dataprep_assets.conversations.linking.batch_joins import BATCH_FORMAT, joins
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.conversations.shard_redaction import redact
from dataprep_assets.conversations.slicing import sliced_rows, within
from dataprep_assets.conversations.tasks import reader_for
from dataprep_assets.images.files import image_folder
from dataprep_assets.images.references import decoded_now
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.chunking import seekable_by_line
from dataprep_assets.sources.fingerprint import describe
from dataprep_assets.sources.listing import find_files
from dataprep_assets.sources.model import Chunk, Records, SourceFile
from dataprep_assets.sources.readers import count_records, read_records


@dataclass(frozen=True)
class SourceRow:
    source: Source
    file: str
    row: int
    record: int
    format: str
    result: Conversation | Rejected


def files_of(recipe: Recipe, source: Source, store: Store) -> list[SourceFile]:
    """A source's files. Remote ones are fetched."""
    found = find_files(source, recipe.folder, recipe.base.output_folder).files
    return [describe(file, source, store) for file in found]


def slices_of(source: Source, files: list[SourceFile]) -> list[range | None]:
    """The positions that the source's `slice` takes in each of its files, if it has one."""
    if source.slice is None:
        return [None] * len(files)
    counts = [count_records(reader_for(source, file, file.whole)) for file in files]
    rows, firsts = sliced_rows(source, sum(counts)), accumulate(counts[:-1], initial=0)
    return [
        range(min(max(rows.start - first, 0), count), min(max(rows.stop - first, 0), count))
        for first, count in zip(firsts, counts, strict=True)
    ]


def rows_of(
    recipe: Recipe,
    source: Source,
    file: SourceFile,
    only: int | None,
    store: Store,
    sliced: range | None,
) -> Iterator[SourceRow]:
    """A file's rows from the start of its part of the slice, or only one of them."""
    if sliced is not None and not (sliced or only):
        return
    name = _format_of(source, file, recipe.folder)
    alone = only is not None and not needs_whole_file(source, name)
    chunk = _line(file, source, only) if only and alone and sliced is None else file.whole
    records = read_records(reader_for(source, file, chunk))
    if sliced is not None:
        records = within(records, sliced) if only else islice(records, sliced.start, sliced.stop)
    if only and alone:
        later = dropwhile(lambda record: record[0] < only, records)
        records = takewhile(lambda record: record[0] == only, islice(later, 1))
    if name == BATCH_FORMAT:
        records = _joined(records, file, files_of(recipe, source, store), source, recipe.folder)
    converted = conversations_of(records, source, recipe.folder, name, Counter())
    for row, own in groupby(converted, itemgetter(0)):
        results = [redact(result, source) for _, _, result in own if only in (None, row)]
        for record, result in enumerate(results):
            result = decoded_now(result, image_folder(source, recipe.folder, file))
            if isinstance(result, Conversation):
                result.record, result.records = record, len(results)
            yield SourceRow(source, file.label, row, record, name or "messages", result)


def _format_of(source: Source, file: SourceFile, folder: Path) -> str | None:
    """As a run finds it: from the file's start, or from all of it if that holds no valid row."""
    readers = (reader_for(source, file, chunk) for chunk in (file.head, file.whole))
    return next(filter(None, (detect_format(reader, source, folder) for reader in readers)), None)


def _joined(
    records: Records, own: SourceFile, files: list[SourceFile], source: Source, folder: Path
) -> Records:
    """Lines of a batch, with their partners from any of the source's files."""

    def whole(file: SourceFile) -> Records:
        return read_records(reader_for(source, file, file.whole))

    formats = [_format_of(source, file, folder) for file in files]
    batch = [file for file, name in zip(files, formats, strict=True) if name == BATCH_FORMAT]
    join = joins(batch, [lines_of(whole(file)) for file in batch])[own.label]
    return join.applied(records, whole)


def _line(file: SourceFile, source: Source, row: int) -> Chunk:
    """Just one line, where the lines before it can be skipped unparsed."""
    if not seekable_by_line(file, source):
        return file.whole
    with file.path.open("rb") as stream:
        start = sum(map(len, islice(stream, row - 1)))
    return Chunk(start=start, size=file.size - start, hash="", first_row=row, lines=1)
