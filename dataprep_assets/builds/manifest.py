"""A build's `manifest.json`. Builds are stored data: every later release has to read this one."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from dataprep_assets.cache.store import ArrowFile
from dataprep_assets.errors import DataprepError

FORMAT_VERSION = 1
MANIFEST, PROVENANCE, REJECTS, CARD = (
    "manifest.json",
    "provenance.parquet",
    "rejected.jsonl",
    "README.md",
)
FINDINGS, PROMPTS, CUTS = "findings.parquet", "prompts.jsonl", "cut.parquet"
BUILD_KEY = "dataprep_build"
"""Where the card's lines note the build's id in a checkpoint's `tokenizer_config.json`."""
POINTER = "latest.json"
"""Where builds are pushed to, it names the newest."""


def is_echo(asset: str, check: str) -> bool:
    """Whether a verdict only sums up the sources' verdicts, and so warns if one of them does."""
    is_build = asset.rpartition("/")[2] == "training_set"
    return is_build and check in ("truncation_rate", "empty_labels")


class FileHash(BaseModel, frozen=True):
    name: str
    size: int
    checksum: str
    """XXH3-128, in hexadecimal."""


class Amount(BaseModel, frozen=True):
    examples: int = 0
    tokens: int = 0
    trained_tokens: int = 0


class SourceCounts(BaseModel, frozen=True):
    files: list[FileHash] = []
    commit: str | None = None
    """The commit that was read, of a data set on the Hub."""
    formats: list[str] = []
    unused_columns: list[str] = []
    rows_read: int = 0
    rows_unread: int = 0
    rows_kept: int = 0
    """Source rows with at least one example in the build."""
    rows_past_budget: int = 0
    """Further rows that it would have without its `budget`."""
    rejected: dict[str, int] = {}
    """Lines of `rejected.jsonl` by reason."""
    repairs: dict[str, int] = {}
    findings: dict[str, dict[str, int]] = {}
    """For each screen that found something, its rows by action."""
    splits: dict[str, Amount] = {}
    share_asked: float | None = None
    share_reached: float | None = None

    @property
    def rows_before_budget(self) -> int:
        return self.rows_kept + self.rows_past_budget

    @property
    def tokens(self) -> int:
        return sum(amount.tokens for amount in self.splits.values())

    @property
    def trained_tokens(self) -> int:
        return sum(amount.trained_tokens for amount in self.splits.values())


class Split(Amount, frozen=True):
    rows: int
    """Written rows. There are fewer than examples where they are packed."""
    data: list[ArrowFile]


class TokenizerFacts(BaseModel, frozen=True):
    commit: str | None
    vocab_size: int
    embedding_rows: int | None
    """The model's `vocab_size`, where its config.json stands beside the tokenizer."""
    resize_embeddings: bool
    model_max_length: int | None = None
    """The longest sequence that the tokenizer says its model takes."""
    special_tokens: dict[str, str]
    fallbacks: dict[str, str]
    pad_id: int
    stop_words: dict[str, list[int]]
    stop_ids: list[int]


class SavedTemplate(BaseModel, frozen=True):
    """A chat template in `tokenizer/`, and the sources whose prompts it writes."""

    name: str
    sources: list[str]
    defaults: list[str]
    """What it supplies unless a caller does: `system_prompt`, and the names of variables."""
    needs: list[str]
    """The variables that some rows have, and that a caller has to send to be asked as they were."""
    columns: list[str]
    """The same for the columns that a layout writes into a prompt."""
    thinking: dict[str, bool | str]
    """Its thinking switch, in the position that it has by default."""


class _Versioned(BaseModel, frozen=True):
    """All that a later format is sure to have."""

    format_version: int = FORMAT_VERSION


class Manifest(_Versioned, frozen=True):
    """What a build holds and was made from. Its `id` is a hash of its `files`."""

    id: str
    kind: str
    """A name in `builds.kinds.KINDS`."""
    name: str
    columns: dict[str, str]
    max_length: int
    splits: dict[str, Split]
    sources: dict[str, SourceCounts]
    evaluations: dict[str, list[FileHash]]
    evaluation_commits: dict[str, str] = {}
    """The commit that was read, of each that is a data set on the Hub."""
    tokenizer: TokenizerFacts
    templates: list[SavedTemplate] = []
    """The default is first. A build of raw text has none."""
    engines: list[str]
    engine_notes: list[str]
    export_remarks: dict[str, str] = {}
    libraries: dict[str, str]
    files: list[FileHash]
    """Every file that the build's id covers. Anything else in the folder is not checked."""
    withheld: list[FileHash] = []
    """In a pushed copy, the build's own entries for the files that were left out or rewritten."""
    recipe: dict[str, Any]
    verdicts: list[dict[str, Any]] = []

    @property
    def has_images(self) -> bool:
        return {"input_ids", "images"} <= self.columns.keys()

    @property
    def formats(self) -> set[str]:
        return {name for source in self.sources.values() for name in source.formats}


def read_manifest(build: Path) -> Manifest:
    content = b""
    with suppress(OSError):
        content = (build / MANIFEST).read_bytes()
    return parse_manifest(content, str(build))


def parse_manifest(content: bytes, build: str) -> Manifest:
    try:
        if _Versioned.model_validate_json(content).format_version > FORMAT_VERSION:
            raise DataprepError(f"{build} was written by a newer release. Upgrade to read it.")
        return Manifest.model_validate_json(content)
    except ValidationError:
        raise DataprepError(f"{build} is not a build: it has no readable {MANIFEST}.") from None
