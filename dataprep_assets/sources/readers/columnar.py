"""Parquet, and Arrow in both containers."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.sources.model import MAX_ROW_BYTES, Reader, Records, UnreadableFile, too_large
from dataprep_assets.sources.readers.json_text import parse_exactly
from dataprep_assets.storage.arrow import read_arrow

_BATCH_ROWS = 256


def read_parquet(reader: Reader) -> Records:
    import pyarrow.parquet as pq

    with pq.ParquetFile(reader.file.path) as file:
        yield from _records(file.iter_batches(_BATCH_ROWS), reader)


def read_arrow_file(reader: Reader) -> Records:
    yield from _records(read_arrow(reader.file.path).to_batches(_BATCH_ROWS), reader)


def _records(batches: Iterable[pa.RecordBatch], reader: Reader) -> Records:
    row = 0
    for batch in batches:
        if len(set(batch.schema.names)) < batch.num_columns:
            raise UnreadableFile("two columns have the same name")
        batch.validate()
        for index in range(batch.num_rows):
            row += 1
            values = batch.slice(index, 1)
            try:
                if values.nbytes > MAX_ROW_BYTES:
                    raise too_large()
                (record,) = values.to_pylist(maps_as_pydicts="strict")
                yield (
                    row,
                    {f.name: _plain(record[f.name], f.type, reader.repairs) for f in batch.schema},
                )
            except Rejected as rejected:
                yield row, rejected
            except UnicodeDecodeError:
                yield row, Rejected(Reason.INVALID_ENCODING, "a text column is not valid UTF-8")
            except KeyError:
                yield row, Rejected(Reason.INVALID_ROW, "a map holds one key twice")


def _plain(value: Any, kind: pa.DataType, repairs: Counter[str]) -> Any:
    """A value as JSON would hold it. A struct cannot omit a key, so its nulls stand for that."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(kind, pa.JsonType):
        return parse_exactly(value)
    if pa.types.is_struct(kind):
        kept = {
            f.name: _plain(value[f.name], f.type, repairs)
            for f in kind
            if value[f.name] is not None
        }
        repairs[Repair.NULL_KEYS_DROPPED] += len(value) - len(kept)
        return kept
    if isinstance(value, dict) and pa.types.is_map(kind):
        return {key: _plain(item, kind.item_type, repairs) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, kind.value_type, repairs) for item in value]
    if isinstance(value, str | int | float | bytes):
        return value
    return str(value)  # Dates, times and decimals.
