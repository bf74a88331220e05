"""Arrow files in both containers, and Arrow's buffers as NumPy arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]
Container = Literal["file", "stream"]


class StreamEndError(pa.ArrowInvalid):  # type: ignore[misc]
    """A stream does not end where its file does. Arrow itself reads it without complaint."""


def sniff_container(head: bytes) -> Container:
    """Both containers share one suffix; only the file format starts with a magic word."""
    return "file" if head.startswith(b"ARROW1") else "stream"


def container_of(path: Path) -> Container:
    with path.open("rb") as file:
        return sniff_container(file.read(8))


def _reader(source: pa.NativeFile) -> Any:
    is_file = sniff_container(source.read(8)) == "file"
    source.seek(0)
    return pa.ipc.open_file(source) if is_file else pa.ipc.open_stream(source)


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    """Not from a list, since Arrow converts none to a nested extension type such as JSON."""
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def all_batches(source: pa.NativeFile) -> Iterator[pa.RecordBatch]:
    """An empty batch that carries the schema, then every batch of either container.

    Arrow takes the file's end for a stream's, so a cut between batches raises nothing there.
    Here it raises `StreamEndError`, as do bytes after the end marker.
    """
    reader = _reader(source)
    yield empty_batch(reader.schema)
    if isinstance(reader, pa.ipc.RecordBatchFileReader):
        yield from map(reader.get_batch, range(reader.num_record_batches))
        return
    # By position, since the last bytes of a batch can look just like the marker.
    end = source.tell()
    for batch in reader:
        end = source.tell()
        yield batch
    if source.tell() == end:
        raise StreamEndError(
            "the Arrow stream has no end marker: it is cut short, or its writer was not closed"
        )
    if left := source.size() - source.tell():
        raise StreamEndError(
            f"more data follows the end of the Arrow stream: {left:,} bytes, which readers ignore"
        )


@contextmanager
def open_arrow(path: Path) -> Iterator[Any]:
    """A memory-mapped reader. What it returns stays valid after the block."""
    with pa.memory_map(str(path)) as mapped:
        yield _reader(mapped)


def read_arrow(path: Path) -> pa.Table:
    with open_arrow(path) as reader:
        return reader.read_all()


def flat(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """A column as one array, without a copy where it already is one."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_numpy(column: pa.ChunkedArray | pa.Array) -> NDArray[Any]:
    return np.asarray(flat(column).to_numpy(zero_copy_only=False))


def ragged(column: pa.ChunkedArray | pa.Array) -> tuple[NDArray[Any], Ints]:
    """The values of a list column, and the offset at which each row starts."""
    array = flat(column)
    return to_numpy(array.values), to_numpy(array.offsets)


def binary_buffers(array: pa.BinaryArray) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Where each value of a fresh binary array starts, and all their bytes."""
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(array) + 1)
    return bounds, np.frombuffer(data, np.uint8, bounds[-1])


def binary_array(bounds: Ints, data: NDArray[Any]) -> pa.BinaryArray:
    """The values that start at these bytes of some data, which is not copied."""
    buffers = [None, pa.py_buffer(bounds.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(bounds) - 1, buffers)


def list_array(values: NDArray[Any], offsets: Ints) -> pa.ListArray:
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), pa.array(values))


def offsets_of(lengths: Any) -> NDArray[np.int64]:
    """Where each of some consecutive stretches starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def stretches(starts: Ints, lengths: Ints) -> Ints:
    """The indices in some stretches, end to end: `[7, 2]` and `[2, 3]` give `[7, 8, 2, 3, 4]`."""
    bounds = offsets_of(lengths)
    return np.asarray(np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths))


def sums(values: NDArray[Any], offsets: Ints) -> NDArray[np.int64]:
    """The sum of each row of a ragged array."""
    return np.diff(offsets_of(values)[offsets])
