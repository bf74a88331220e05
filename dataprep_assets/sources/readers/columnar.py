"""Parquet, and Arrow in both containers."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import pyarrow as pa

from dataprep_assets.cache.arrow import all_batches, to_numpy
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.sources.model import (
    MAX_ROW_BYTES,
    Reader,
    Record,
    Records,
    UnreadableFile,
    too_large,
)
from dataprep_assets.sources.readers.json_text import parse_exactly

_BATCH_ROWS = 256
_FEW_ROWS = 8
"""How many rows are decoded together where each of them may be huge."""
_DECODED_BYTES = 64 << 20
_STRING = pa.string().id


def read_parquet(reader: Reader) -> Records:
    with _parquet(reader) as file:
        yield from _records(_parquet_batches(file, *reader.rows), reader)


def count_parquet(reader: Reader) -> int:
    with _parquet(reader) as file:
        return int(file.metadata.num_rows)


def parquet_row_groups(reader: Reader) -> list[tuple[int, int]]:
    with _parquet(reader) as file:
        return list(_row_groups(file))


def _row_groups(file: Any) -> Iterator[tuple[int, int]]:
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        columns = map(group.column, range(group.num_columns))
        yield group.num_rows, sum(column.total_uncompressed_size for column in columns) + 1


@contextmanager
def _parquet(reader: Reader) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with (
        _random_access(reader) as source,
        pq.ParquetFile(
            source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        ) as file,
    ):
        yield file


def _parquet_batches(
    file: Any, start: int, stop: int | None
) -> Iterator[pa.RecordBatch | Rejected]:
    """The rows from `start` to before `stop`, as many at a time as surely fit in memory."""
    first = 1
    for index, (rows, size) in enumerate(_row_groups(file)):
        wanted = range(max(start - first, 0), min(stop - first, rows) if stop else rows)
        if not wanted:
            pass
        elif rows == 1 and size > 2 * MAX_ROW_BYTES:
            yield too_large()
        elif size > max(rows * MAX_ROW_BYTES, 4 * _DECODED_BYTES):
            # They may all lie in one page, which can only be unpacked whole.
            raise UnreadableFile(
                f"rows {first} to {first + rows - 1} unpack to {size >> 20:,} MiB, and a row may "
                f"hold at most {MAX_ROW_BYTES >> 20} MiB"
            )
        else:
            least = 1 if size > rows << 16 else _FEW_ROWS  # Large rows gain nothing by a batch.
            largest = size // rows + _repeatable_bytes(file.metadata.row_group(index)) + 1
            step = min(max(_DECODED_BYTES // largest, least), _BATCH_ROWS)
            yield from _within(file.iter_batches(step, [index], use_threads=False), wanted)
        first += rows


def _repeatable_bytes(group: Any) -> int:
    """A group's size counts a repeated value once, so each row may unpack to about this much."""
    total = 0
    for column in map(group.column, range(group.num_columns)):
        size = column.total_uncompressed_size
        if "DELTA_BYTE_ARRAY" in column.encodings:
            total += size
        elif column.has_dictionary_page:
            dictionary = column.data_page_offset - column.dictionary_page_offset
            total += size * dictionary // max(column.total_compressed_size, 1)
    return int(total)


def _within(batches: Iterable[pa.RecordBatch], wanted: range) -> Iterator[pa.RecordBatch]:
    at = 0
    for batch in batches:
        if at + len(batch) > wanted.start:
            yield batch[max(wanted.start - at, 0) : wanted.stop - at]
        if (at := at + len(batch)) >= wanted.stop:
            return


def count_arrow_file(reader: Reader) -> int:
    with _random_access(reader) as source:
        return sum(batch.num_rows for batch in all_batches(source))


def read_arrow_file(reader: Reader) -> Records:
    with _random_access(reader) as source:
        yield from _records(all_batches(source), reader)


def _random_access(reader: Reader) -> pa.NativeFile:
    if not reader.file.compression:
        return pa.OSFile(str(reader.file.path))
    with reader.open_bytes() as stream:
        return pa.BufferReader(stream.read())


def _records(batches: Iterable[pa.RecordBatch | Rejected], reader: Reader) -> Records:
    row, schema, unshared = reader.rows[0], None, None
    for batch in batches:
        if isinstance(batch, Rejected):
            yield row, batch
            row += 1
            continue
        if schema is None:
            schema = batch.schema
            unshared = pa.schema(map(_unshared, schema))
            if len(set(schema.names)) < len(schema):
                raise UnreadableFile("two columns have the same name")
        batch.validate()
        step = _BATCH_ROWS if unshared == schema else _FEW_ROWS
        for start in range(0, batch.num_rows, step):
            some = batch.slice(start, step)
            rows = _rows(some if step == _BATCH_ROWS else some.cast(unshared), reader)
            yield from enumerate(rows, row + start)
        row += batch.num_rows


def _unshared(field: pa.Field) -> pa.Field:
    """The field with each value in its own row. Dictionaries and views hide a row's true size."""
    kind = field.type
    if pa.types.is_dictionary(kind):
        return _unshared(field.with_type(kind.value_type))
    if pa.types.is_string_view(kind):
        kind = pa.large_string()
    elif pa.types.is_binary_view(kind):
        kind = pa.large_binary()
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_unshared, kind))
    elif pa.types.is_list(kind):
        kind = pa.list_(_unshared(kind.value_field))
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_unshared(kind.value_field))
    return field.with_type(kind)


def _rows(batch: pa.RecordBatch, reader: Reader) -> list[Record | Rejected]:
    """Convert rows together. Where that fails, go one by one, so that a fault costs one row."""
    names, repairs = batch.schema.names, Counter[str]()
    try:
        if batch.nbytes > MAX_ROW_BYTES:
            raise too_large()
        columns = [_json_values(column, repairs) for column in batch.columns]
        rows: list[Record | Rejected] = [*_objects(names, columns, len(batch))]
    except Rejected as rejected:
        fault = rejected.with_traceback(None)  # Which would keep the batch alive.
    except UnicodeDecodeError:
        fault = Rejected(Reason.INVALID_ENCODING, "a text column is not valid UTF-8")
    except KeyError:
        fault = Rejected(Reason.INVALID_ROW, "a map holds one key twice")
    except RecursionError:
        fault = Rejected(Reason.TOO_DEEP, "a value is nested too deeply")
    except (OverflowError, ValueError) as error:
        fault = Rejected(Reason.WRONG_TYPE, f"a value cannot be read: {error}")
    else:
        reader.repairs.update(repairs)
        return rows
    if batch.num_rows == 1:
        return [fault]
    return [row for index in range(batch.num_rows) for row in _rows(batch.slice(index, 1), reader)]


def _objects(names: list[str], columns: list[list[Any]], count: int) -> list[Record]:
    objects: list[Record] = [{} for _ in range(count)]
    for name, values in zip(names, columns, strict=True):
        for mapping, value in zip(objects, values, strict=True):
            mapping[name] = value
    return objects


def _json_values(array: pa.Array, repairs: Counter[str]) -> list[Any]:
    """`_as_json` of each value. Text in full lists and structs, as chats are, needs none of it."""
    kind = array.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return list(array.to_pylist())
    if not array.null_count and (pa.types.is_list(kind) or pa.types.is_large_list(kind)):
        items, offsets = _json_values(array.flatten(), repairs), to_numpy(array.offsets)
        return [items[start:end] for start, end in pairwise((offsets - offsets[0]).tolist())]
    if not array.null_count and pa.types.is_struct(kind) and len(set(kind.names)) == len(kind):
        fields = array.flatten()
        if not any(field.null_count for field in fields):
            return _objects(kind.names, [_json_values(f, repairs) for f in fields], len(array))
    return [_as_json(value, kind, repairs) for value in array.to_pylist(maps_as_pydicts="strict")]


def _as_json(value: Any, kind: pa.DataType, repairs: Counter[str]) -> Any:
    """A value as JSON would hold it. A struct cannot omit a key, so its nulls stand for that."""
    if type(value) is str and kind.id == _STRING:
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(kind, pa.JsonType):
        return parse_exactly(value)
    if pa.types.is_struct(kind):
        kept = {
            f.name: _as_json(value[f.name], f.type, repairs)
            for f in kind
            if value[f.name] is not None
        }
        repairs[Repair.NULL_KEYS_DROPPED] += len(value) - len(kept)
        return kept
    if isinstance(value, dict) and pa.types.is_map(kind):
        return {key: _as_json(item, kind.item_type, repairs) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item, kind.value_type, repairs) for item in value]
    if isinstance(value, str | int | float | bytes):
        return value
    return str(value)  # Dates, times and decimals.
