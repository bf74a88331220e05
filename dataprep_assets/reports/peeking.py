"""A few rows of a source, read straight from its files: nothing is hashed, and little is parsed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, islice, takewhile
from pathlib import Path

from dataprep_assets.conversations.detection import detect_format
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.conversations.stage import conversations_of, reader_for
from dataprep_assets.errors import DataprepError
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.finding import Found, find_files, suffixes
from dataprep_assets.sources.model import Piece, SourceFile
from dataprep_assets.sources.readers import READERS, read_records
from dataprep_assets.sources.readers.json_text import holds_lines
from dataprep_assets.sources.stage import fingerprint
from dataprep_assets.storage.store import Store


@dataclass(frozen=True)
class Peeked:
    source: Source
    file: str
    row: int
    format: str
    result: Conversation | Rejected


def files_of(recipe: Recipe, source: Source, store: Store) -> list[SourceFile]:
    """A source's files. Only remote ones are read, since they have to be fetched."""
    found = find_files(source, recipe.folder, recipe.output_folder).files
    types = {source.file_type or suffixes(file.label)[0] for file in found}
    if types <= set(READERS) and not any(file.filesystem for file in found):
        return [_unhashed(file, source) for file in found]
    record = fingerprint(recipe, source, store)
    if record.problems:
        raise DataprepError(" ".join(record.problems))
    return record.files


def _unhashed(found: Found, source: Source) -> SourceFile:
    suffix, compression = suffixes(found.label)
    path = Path(found.location)
    return SourceFile(
        label=found.label,
        path=path,
        file_type=source.file_type or suffix,
        compression=compression,
        size=path.stat().st_size,
        hash="",
        pieces=[],
    )


def rows_of(recipe: Recipe, source: Source, file: SourceFile, only: int | None) -> Iterator[Peeked]:
    """A file's rows from its start, or only one of them."""
    file = _with_true_type(file, source)
    name = detect_format(reader_for(source, file, file.whole), source)
    alone = only is not None and not source.chain  # A chain needs the rest of its file.
    piece = _line(file, source, only) if only and alone else file.whole
    records = read_records(reader_for(source, file, piece))
    if only and alone:
        later = dropwhile(lambda record: record[0] < only, records)
        records = takewhile(lambda record: record[0] == only, islice(later, 1))
    for row, _, result in conversations_of(records, source, recipe.folder, name, Counter()):
        if only in (None, row):
            yield Peeked(source, file.label, row, name or "messages", result)


def _with_true_type(file: SourceFile, source: Source) -> SourceFile:
    """JSON's suffix does not say whether it holds an array or lines."""
    if READERS[file.file_type] not in (READERS["json"], READERS["jsonl"]):
        return file
    try:
        with reader_for(source, file, file.whole).open_text(newline="") as stream:
            head = stream.read(1 << 20).encode(errors="replace")
    except UnicodeError as error:
        raise DataprepError(f"Cannot read {file.label}: {error}") from None
    lines = holds_lines(head, file.file_type)
    return file.model_copy(update={"file_type": "jsonl" if lines else "json"})


def _line(file: SourceFile, source: Source, row: int) -> Piece:
    """Just one line, where the lines before it can be skipped unparsed."""
    if file.file_type != "jsonl" or file.compression or source.encoding != "utf-8":
        return file.whole
    with file.path.open("rb") as stream:
        start = sum(map(len, islice(stream, row - 1)))
    return Piece(start=start, size=file.size - start, hash="", first_row=row, lines=1)
