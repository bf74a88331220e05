"""A run whose rows can be looked at: a build, or the last run while it stands blocked."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dataprep_assets.builds.manifest import FINDINGS
from dataprep_assets.builds.reading.entries import Entries, Origin, entry_table
from dataprep_assets.builds.reading.location import Location
from dataprep_assets.builds.reading.reader import NO_FINDINGS, BuildFiles, rejects_in
from dataprep_assets.cache.arrow import Flags, Ints
from dataprep_assets.checks.verdicts import Verdict
from dataprep_assets.pipeline.blocked_report import last_max_length
from dataprep_assets.pipeline.state import State
from dataprep_assets.reasons import FAULTS, Reason
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.reports.rows.records import FileAsRead, Original, Unavailable
from dataprep_assets.reports.rows.related_rows import with_fields
from dataprep_assets.reports.rows.shards import RunShards

BLOCKED = "blocked"


@dataclass(frozen=True)
class Sizes:
    """Tokens for each entry, or -1 where that is not known."""

    uncut: Ints
    kept: Ints


@dataclass(eq=False)
class Run:
    recipe: Recipe
    """As it is now, which may not be as it was."""
    folder: Path
    """The build, or the report of the blocked run."""
    build: BuildFiles | None
    verdicts: list[Verdict]
    shards: RunShards
    """Empty unless this is the last run."""
    files: dict[tuple[str, str], FileAsRead | Unavailable]
    """By source and label."""
    checksums: dict[str, list[str]]
    """Of each source's files."""
    overtaken: bool = False
    """Whether it is the last build, and assets upstream of it have been made again since."""

    @property
    def name(self) -> str:
        return self.build.manifest.id if self.build else BLOCKED

    @cached_property
    def max_length(self) -> int:
        if self.build:
            return self.build.manifest.max_length
        return last_max_length(State(self.recipe)) or self.recipe.max_length

    @property
    def screens(self) -> list[str]:
        """Those that found something."""
        return sorted(self.findings["screen"].unique().to_pylist())

    @property
    def sources(self) -> list[str]:
        if self.build:
            return list(self.build.manifest.sources)
        return [source.name for source in self.recipe.sources]

    @cached_property
    def entries(self) -> Entries:
        if self.build:
            return self.build.entries
        rejects = rejects_in(Location.local(self.folder))
        # Duplicates and the like have passed their shards, and were rejected afterwards.
        later, held = rejects.select(["source", "file", "row", "part"]), []
        if passed := list(self.shards.passed()):
            table = pa.concat_tables(passed).cast(later.schema)
            held = [
                entry_table("held", table.join(later, later.column_names, join_type="left anti"))
            ]
        return Entries([entry_table("rejected", rejects), *held], self.sources)

    @cached_property
    def causes(self) -> pa.Table:
        """The rejects that name a related row or a review decision."""
        rejects = self.build.rejects() if self.build else rejects_in(Location.local(self.folder))
        named = pc.field("related_source").is_valid() | pc.field("decision").is_valid()
        return with_fields(rejects).drop_columns("detail").filter(named)

    def rejects_of(self, origin: Origin) -> pa.Table:
        """A row's `causes`."""
        source, file, row = (pc.field(name) == value for name, value in origin._asdict().items())
        return self.causes.filter(row & source & file)

    @cached_property
    def in_build(self) -> Flags:
        return self.entries.among("fate", "kept")

    @cached_property
    def lost(self) -> Flags:
        """The first entry of each row of which no example is left."""
        entries = self.entries
        left = np.zeros(len(entries), bool)
        left[entries.row_numbers[~entries.among("fate", "rejected")]] = True
        return np.asarray(entries.starts_row & ~left[entries.row_numbers])

    @cached_property
    def findings(self) -> pa.Table:
        if self.build:
            return self.build.findings
        path = self.folder / FINDINGS
        return pq.read_table(path) if path.exists() else NO_FINDINGS

    @property
    def kept_columns(self) -> list[str]:
        if self.build:
            return self.build.kept_columns
        return list(dict.fromkeys(name for s in self.recipe.sources for name in s.keep_columns))

    @cached_property
    def token_columns(self) -> dict[str, Ints]:
        """For each entry, some columns of its token shard, or -1."""
        return self.shards.token_columns(
            self.entries, ["length", "tokens", "trained_tokens", "ending"]
        )

    @cached_property
    def tokenized(self) -> Flags:
        """The entries that got as far as a token shard."""
        return self.token_columns["length"] >= 0

    @cached_property
    def sizes(self) -> Sizes:
        written, cached = self.entries.numbers("length"), self.token_columns
        kept = np.where(self.in_build, written, np.where(cached["tokens"], cached["tokens"], -1))
        cut = self.of_entries(self.build.uncut_lengths, -1) if self.build else -1
        return Sizes(np.where(cached["length"] > 0, cached["length"], np.maximum(kept, cut)), kept)

    @property
    def faulty(self) -> Flags:
        """The entries that were cut, or rejected although nobody asked for that."""
        return self.overlong | self.entries.among("reason", *FAULTS)

    @cached_property
    def overlong(self) -> Flags:
        """The entries that were over `max_length`, whether they were then cut or dropped."""
        return (self.sizes.uncut > self.max_length) | self.entries.among(
            "reason", Reason.OVERLENGTH
        )

    @cached_property
    def trained(self) -> Ints:
        """Trained tokens for each entry. Without shards, every label of the build is read."""
        if self.build and self.build.contents.tokenized and not self.shards.groups:
            return self.of_entries(self.build.contents.trained_counts, -1)
        return np.where(self.sizes.kept > 0, self.token_columns["trained_tokens"], -1)

    @cached_property
    def trained_percent(self) -> Ints:
        percent = self.trained.astype(np.int64) * 100 // self.sizes.kept.clip(min=1)
        return np.where(self.trained >= 0, percent, -1).astype(np.int8)

    def of_entries(self, values: NDArray[Any], otherwise: int) -> NDArray[Any]:
        """Values for the build's examples, in the order of the entries."""
        return np.where(self.in_build, values[self.entries.numbers("example")], otherwise)

    def originals(self, origins: Iterable[Origin]) -> dict[Origin, Original]:
        found: dict[Origin, Original] = {}
        for (source, label), some in groupby(sorted(set(origins)), lambda origin: origin[:2]):
            rows = [origin.row for origin in some]
            file = self.files.get((source, label)) or Unavailable(f"{label} is not at hand.")
            records = (
                file.records(rows) if isinstance(file, FileAsRead) else ((r, file) for r in rows)
            )
            found |= {Origin(source, label, row): record for row, record in records}
        return found
