"""An asset's record on disk: what it was made from, and where its results are."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated

import pyarrow as pa
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from dataprep_assets.cache.files import digest
from dataprep_assets.cache.store import Receipt, Shard, Store
from dataprep_assets.origins import Origins
from dataprep_assets.reasons import Reason, Repair

RecordedOrigins = Annotated[
    Origins,
    BeforeValidator(lambda value: Origins((value,)) if isinstance(value, str) else value),
    Field(validation_alias=AliasChoices("origins", "file")),
]
"""Release 0.2 recorded one `file` in their place."""


class Record(BaseModel, frozen=True):
    """The result of materializing an asset. Each stage has its own subclass.

    The pipeline fills in these three fields. An asset is current while the first two are what they
    would be now, and `gc` spares what the third names.
    """

    settings: str = ""
    """A hash of the stage's code, and of the settings and outside files that it read."""
    inputs: dict[str, str] = {}
    """The version of each asset that it was made from, and of the tokenizer if it used that."""
    cache_keys: list[str] = []
    """The tasks that it drew on."""

    @property
    def version(self) -> str:
        return digest(self.settings, self.inputs, self.content())

    def content(self) -> object:
        """Tells apart two results of the same settings and inputs."""
        return None


class TaskOutput(BaseModel, frozen=True):
    """What one task made of some rows of a source file, or of several small files."""

    origins: RecordedOrigins
    shards: list[Shard]
    counts: dict[str, int] = {}
    fresh: bool = False
    """Whether the task ran when this record was made, rather than being found in the store."""

    @classmethod
    def of(cls, origins: Origins, receipt: Receipt, row_offset: int) -> "TaskOutput":
        shards = [shard.at(row_offset) for shard in receipt.shards]
        return cls(origins=origins, shards=shards, counts=receipt.counts, fresh=receipt.fresh)


class ShardedRecord(Record, frozen=True):
    """The record of a stage that writes tables with a `row` column, in the order of the files."""

    outputs: list[TaskOutput]

    def content(self) -> object:
        return [(shard.checksum, shard.row_offset) for _, shard in self.shards()]

    @property
    def counts(self) -> Counter[str]:
        return sum((Counter(output.counts) for output in self.outputs), Counter())

    @property
    def reasons(self) -> dict[str, int]:
        counts = self.counts
        return {reason.value: counts[reason] for reason in Reason if counts[reason]}

    @property
    def repairs(self) -> dict[str, int]:
        counts = self.counts
        return {repair.value: counts[repair] for repair in Repair if counts[repair]}

    @property
    def fresh_rows(self) -> int:
        """The rows that were worked on when this record was made."""
        return sum(output.counts.get("rows", 0) for output in self.outputs if output.fresh)

    def shards(self) -> list[tuple[Origins, Shard]]:
        return [(output.origins, shard) for output in self.outputs for shard in output.shards]

    def tables(self, store: Store) -> Iterator[tuple[Origins, pa.Table]]:
        return ((origins, store.read(shard)) for origins, shard in self.shards())
