"""Shards and receipts, each named by a hash of what it was made from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from dataprep_assets.cache.arrow import container_of, read_arrow, to_numpy
from dataprep_assets.cache.files import (
    atomic,
    digest,
    hash_file,
    hash_once,
    read_checked,
    write_checked,
)
from dataprep_assets.errors import DataprepError


class ArrowFile(BaseModel, frozen=True):
    """What was written, so that it can be proven to reopen."""

    name: str
    rows: int
    size: int
    checksum: str
    schema_hash: str

    @classmethod
    def of(cls, path: Path, name: str, schema: pa.Schema, rows: int) -> Self:
        size, checksum = path.stat().st_size, hash_file(path)
        return cls(name=name, rows=rows, size=size, checksum=checksum, schema_hash=_hash(schema))

    def damage(self, folder: Path) -> str | None:
        """What is wrong with the file now, if anything."""
        path = folder / self.name
        try:
            table = read_arrow(path)
            table.validate(full=True)
        except FileNotFoundError:
            return "the file is missing"
        except (pa.ArrowException, OSError, ValueError) as error:
            return f"it does not open as a valid Arrow {container_of(path)}: {error}"
        if _hash(table.schema) != self.schema_hash:
            return "its schema is not the one written"
        if table.num_rows != self.rows:
            return f"it holds {table.num_rows} rows of the {self.rows} written"
        if hash_file(path) != self.checksum:
            return "its checksum is not the one written"
        return None


class Shard(ArrowFile, frozen=True):
    """A table in the store. Its `row` column counts from where its chunk starts in the source file.

    So it stays valid when lines are inserted above the chunk, and only `row_offset` changes: the
    stored rows 1 and 2 are read as 501 and 502.
    """

    row_offset: int = 0

    def at(self, row_offset: int) -> "Shard":
        return self.model_copy(update={"row_offset": row_offset})


def _shifted(table: pa.Table, rows: int) -> pa.Table:
    if not rows:
        return table
    index = table.schema.get_field_index("row")
    return table.set_column(index, table.field(index), pa.array(to_numpy(table[index]) + rows))


def _hash(schema: pa.Schema) -> str:
    return digest([(field.name, str(field.type)) for field in schema])[:16]


class Receipt(BaseModel, frozen=True):
    """The result of one task. It is written last, so its presence means the task finished.

    A task that has more to tell returns a subclass with its own fields.
    """

    key: str = ""
    shards: list[Shard] = []
    counts: dict[str, int] = {}
    fresh: bool = False
    """Whether the task has just run, rather than being found in the store."""


AnyReceipt = TypeVar("AnyReceipt", bound=Receipt)


def key_of(entry: str) -> str:
    """The key of the task that wrote a file of the store."""
    return entry.partition(".")[0]


@dataclass(frozen=True)
class Store:
    """The cache: a folder in which each file's name starts with the key of the task that made it.

    A task with the key `3fa1…` leaves its shards, `3fa1….0.arrow` and so on, and then its receipt,
    `3fa1….json`. All recipes in one folder share one store.
    """

    folder: Path

    def write(self, key: str, table: pa.Table, index: int = 0, *, row_offset: int = 0) -> Shard:
        """The shard that it returns is at offset 0, as a receipt holds it."""
        name, table = f"{key}.{index}.arrow", _shifted(table, -row_offset)
        with atomic(self.folder / name) as temporary:
            with pa.ipc.new_stream(str(temporary), table.schema) as writer:
                writer.write_table(table)
            return Shard.of(temporary, name, table.schema, table.num_rows)

    def read(self, shard: Shard) -> pa.Table:
        return _shifted(read_arrow(self.folder / shard.name), shard.row_offset)

    def read_verified(self, shard: Shard) -> pa.Table:
        """For a task, whose result is stored under the shard's checksum and so must match it."""
        path = self.folder / shard.name
        if not self.holds(shard):
            self.evict(shard.name)
            raise DataprepError(f"The shard {path} is damaged. The next full run rebuilds it.")
        return self.read(shard)

    def get(self, key: str, model: type[AnyReceipt]) -> AnyReceipt | None:
        """A finished task's receipt, unless it or one of its shards is damaged."""
        try:
            receipt = model.model_validate_json(read_checked(self.folder / f"{key}.json") or b"")
        except ValidationError:
            return None
        return receipt if all(map(self.holds, receipt.shards)) else None

    def holds(self, shard: Shard) -> bool:
        try:
            return hash_once(self.folder / shard.name) == shard.checksum
        except OSError:
            return False

    def put(self, receipt: Receipt) -> None:
        write_checked(self.folder / f"{receipt.key}.json", receipt)

    def evict(self, name: str) -> None:
        """Make the next run redo the task with this key, or the one that wrote this shard."""
        (self.folder / f"{key_of(name)}.json").unlink(missing_ok=True)
