"""The record of a `<name>_conversations` asset."""

from pydantic import BaseModel

from dataprep_assets.cache.records import ShardedRecord
from dataprep_assets.cache.store import Shard
from dataprep_assets.conversations.rules.row_rules import FILTERED_ON
from dataprep_assets.conversations.split_names import SPLITS
from dataprep_assets.conversations.unread.model import Unread
from dataprep_assets.origins import Origins


class Unaccounted(BaseModel, frozen=True):
    """Rows on which the shards and a census of their file disagree."""

    file: str
    rows: list[int]
    """The first few."""
    count: int = 1
    detail: str


class StoredImages(BaseModel, frozen=True):
    pictures: list[Shard]
    paths: Shard
    """The files that rows name, whether or not they exist, from the recipe's folder."""
    stamps: str
    """Identifies those files as they were read."""


class ConversationsRecord(ShardedRecord, frozen=True):
    formats: dict[str, str]
    """Each file's format. One whose rows are all rejected by its reader has none."""
    unread: dict[str, Unread]
    """The keys that nothing read, for each file that has some."""
    unaccounted: list[Unaccounted] = []
    images: StoredImages | None = None
    """`None` if no row has one."""

    def content(self) -> object:
        pictures = self.images and [shard.checksum for shard in self.images.pictures]
        return super().content(), pictures

    @property
    def unused_columns(self) -> list[str]:
        return sorted({name for unread in self.unread.values() for name in unread.columns()})[:200]

    @property
    def filtered_on(self) -> set[str]:
        """The columns of filters that some row has."""
        return {
            name.removeprefix(FILTERED_ON) for name in self.counts if name.startswith(FILTERED_ON)
        }

    @property
    def held_out_rows(self) -> dict[str, int]:
        """For each held-out split that some rows' own column names, their number."""
        return {name: self.counts[name] for name in SPLITS if self.counts.get(name)}

    def format_of(self, origins: Origins) -> str:
        """Files without a format hold no conversation, so any will do for them."""
        return self.formats.get(origins.files[0], "messages")

    @property
    def log_files(self) -> set[str]:
        """The files that record the traffic of an API."""
        return {file for file, name in self.formats.items() if name in ("api_log", "api_batch")}

    @property
    def format_names(self) -> list[str]:
        return list(dict.fromkeys(self.formats.values()))
