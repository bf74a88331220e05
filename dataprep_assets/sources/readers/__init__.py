"""Files become records. A new file type is one reader and one entry in `READERS`."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

import pyarrow as pa

from dataprep_assets.cache.arrow import StreamEndError
from dataprep_assets.quoting import printable
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.base import fold
from dataprep_assets.sources.model import ENCODING_HINT, Reader, Records, UnreadableFile
from dataprep_assets.sources.readers.columnar import (
    count_arrow_file,
    count_parquet,
    parquet_row_groups,
    read_arrow_file,
    read_parquet,
)
from dataprep_assets.sources.readers.delimited import read_delimited
from dataprep_assets.sources.readers.json_document import count_json, read_json
from dataprep_assets.sources.readers.json_lines import count_json_lines, read_json_lines
from dataprep_assets.sources.readers.text import read_text
from dataprep_assets.sources.readers.workbook import read_workbook

READERS: dict[str, Callable[[Reader], Records]] = {
    "jsonl": read_json_lines,
    "ndjson": read_json_lines,
    "json": read_json,
    "csv": read_delimited,
    "tsv": read_delimited,
    "xlsx": read_workbook,
    "parquet": read_parquet,
    "pq": read_parquet,
    "arrow": read_arrow_file,
    "feather": read_arrow_file,
    "txt": read_text,
}
_COUNTERS: dict[Callable[[Reader], Records], Callable[[Reader], int]] = {
    read_json_lines: count_json_lines,
    read_json: count_json,
    read_parquet: count_parquet,
    read_arrow_file: count_arrow_file,
}
COMPRESSIONS = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd"}
_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException, SyntaxError)
"""What libraries raise for a damaged file. Broken XML is a `SyntaxError`."""


def read_records(reader: Reader) -> Records:
    """The records of a chunk, with their columns' names folded."""
    with _naming_the_file(reader):
        for row, record in READERS[reader.file.file_type](reader):
            if isinstance(record, Rejected) or not (names := _folded_if_different(tuple(record))):
                yield row, record
            elif len(set(names)) < len(names):
                detail = "two keys differ only in case or spacing"
                yield row, Rejected(Reason.INVALID_ROW, detail)
            else:
                yield row, dict(zip(names, record.values(), strict=True))


def count_records(reader: Reader) -> int:
    """How many records `read_records` gives, without parsing them where the file type allows."""
    read = READERS[reader.file.file_type]
    with _naming_the_file(reader):
        if read in _COUNTERS:
            return _COUNTERS[read](reader)
        return sum(1 for _ in read(replace(reader, repairs=Counter())))


def row_groups(reader: Reader) -> list[tuple[int, int]]:
    """The rows and the unpacked bytes of each row group of a Parquet file."""
    with _naming_the_file(reader):
        return parquet_row_groups(reader)


@contextmanager
def _naming_the_file(reader: Reader) -> Iterator[None]:
    label = reader.file.label
    try:
        yield
    except (UnreadableFile, StreamEndError) as error:
        raise UnreadableFile(printable(f"{label}: {error}.")) from None
    except UnicodeError as error:
        raise UnreadableFile(f"{label}: {error}. {ENCODING_HINT}.") from None
    except _DAMAGE as error:
        problem = f"{label} does not read as {reader.file.file_type}: {error}"
        raise UnreadableFile(printable(problem.strip())) from None


@lru_cache(maxsize=1024)
def _folded_if_different(keys: tuple[str, ...]) -> tuple[str, ...] | None:
    names = tuple(map(fold, keys))
    return None if names == keys else names
