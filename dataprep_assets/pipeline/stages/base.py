"""The base classes of the stages that fingerprint files, and of those that write shards."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeVar

from dataprep_assets.cache.records import ShardedRecord
from dataprep_assets.checks.evidence import ShardEvidence
from dataprep_assets.checks.shards import readable
from dataprep_assets.checks.verdicts import Check, checks_from
from dataprep_assets.errors import DataprepError
from dataprep_assets.pipeline.metadata.values import Metadata, Table
from dataprep_assets.pipeline.stage import Asset, RunContext, Stage
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Files
from dataprep_assets.sources.model import SourceRecord

FilesRecord = TypeVar("FilesRecord", bound=SourceRecord)
ShardsRecord = TypeVar("ShardsRecord", bound=ShardedRecord)


class FilesStage(Stage[FilesRecord, SourceRecord]):
    """A stage that starts from the user's files. A refresh looks at those for changes."""

    kinds = frozenset({"file"})

    @abstractmethod
    def files(self, recipe: Recipe, name: str) -> Files: ...

    def checks(self, recipe: Recipe, name: str) -> Sequence[Check[SourceRecord]]:
        return checks_from(readable)

    def evidence(self, run: RunContext, name: str, record: FilesRecord) -> SourceRecord:
        return record

    def metadata(self, run: RunContext, name: str, record: FilesRecord) -> Metadata:
        files = [{"file": f.label, "size": f.size, "hash": f.hash} for f in record.files]
        return {
            "files": len(files),
            "bytes": sum(file.size for file in record.files),
            "skipped_files": len(record.skipped),
            "per_file": Table(files),
        }


def readable_files(run: RunContext, asset: Asset[FilesRecord]) -> FilesRecord:
    """The current record of some files. Raises what is wrong with them, if anything is."""
    record = run.current(asset)
    if record.problems:
        raise DataprepError(" ".join(record.problems))
    return record


class ShardedStage(Stage[ShardsRecord, ShardEvidence[ShardsRecord]]):
    """A stage that writes shards for each source, and whose checks read those."""

    def evidence(
        self, run: RunContext, name: str, record: ShardsRecord
    ) -> ShardEvidence[ShardsRecord]:
        source = run.recipe.source(name)
        return ShardEvidence(run.recipe, source, record, run.state.store, run.shared.validator)

    def is_damaged(self, evidence: ShardEvidence[ShardsRecord]) -> bool:
        return bool(evidence.damaged())
