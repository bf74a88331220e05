"""The stage `remote_copy`: the published build, at each of the recipe's `push` destinations."""

from collections.abc import Sequence

from dataprep_assets.cache.records import Record
from dataprep_assets.checks.verdicts import Check, checks_from
from dataprep_assets.delivery.check import CopyEvidence, copy_integrity
from dataprep_assets.delivery.push import Pushed, push_to_each
from dataprep_assets.pipeline.metadata.values import Metadata, Table
from dataprep_assets.pipeline.stage import RunContext, Scope, Stage
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET
from dataprep_assets.recipe.model import Recipe


class CopyRecord(Record, frozen=True):
    copies: list[Pushed]

    def content(self) -> object:
        return [copy.url for copy in self.copies]


class RemoteCopyStage(Stage[CopyRecord, CopyEvidence]):
    name = "remote_copy"
    description = "The latest build, copied to where it is trained."
    record = CopyRecord
    scope = Scope(lambda recipe: [""] if recipe.push else [])
    inputs = (TRAINING_SET,)
    kinds = frozenset({"huggingface", "arrow"})
    gated = True

    def owner(self, recipe: Recipe, name: str) -> str:
        return recipe.variant

    def settings(self, recipe: Recipe, name: str) -> object:
        return recipe.push

    def make(self, run: RunContext, name: str) -> CopyRecord:
        return CopyRecord(copies=push_to_each(run.recipe, run.recipe.push))

    def checks(self, recipe: Recipe, name: str) -> Sequence[Check[CopyEvidence]]:
        return checks_from(copy_integrity)

    def evidence(self, run: RunContext, name: str, record: CopyRecord) -> CopyEvidence:
        made = run.shared.made.get(self.within(run.recipe))
        pushed = made.copies if isinstance(made, CopyRecord) else []
        return CopyEvidence(
            run.recipe, run.current(TRAINING_SET.within(run.recipe)).version, pushed
        )

    def metadata(self, run: RunContext, name: str, record: CopyRecord) -> Metadata:
        copies = record.copies
        return {
            "build": copies[0].id,
            "bytes_sent": sum(copy.bytes_sent for copy in copies),
            "copies": Table([{"url": copy.url, "outcome": copy.summary} for copy in copies]),
        }


REMOTE_COPY = RemoteCopyStage()
