"""The stage `<name>_annotations`."""

from collections.abc import Sequence

from dataprep_assets.annotations.record import AnnotationsRecord
from dataprep_assets.annotations.tasks import annotators_of, build_annotations
from dataprep_assets.checks import screens, shards
from dataprep_assets.checks.evidence import ShardEvidence
from dataprep_assets.checks.verdicts import Check, checks_from
from dataprep_assets.pipeline.metadata.findings import findings_metadata
from dataprep_assets.pipeline.metadata.values import Metadata
from dataprep_assets.pipeline.stage import RunContext
from dataprep_assets.pipeline.stages.base import ShardedStage, readable_files
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.pipeline.stages.evaluation import EVALUATION
from dataprep_assets.recipe.model import Recipe


class AnnotationsStage(ShardedStage[AnnotationsRecord]):
    name = "annotations"
    description = "What is known of each row's text, such as its findings. It needs no tokenizer."
    record = AnnotationsRecord
    inputs = (CONVERSATIONS, EVALUATION)
    code = build_annotations.__module__

    def settings(self, recipe: Recipe, name: str) -> object:
        return {each.name: each for each in annotators_of(recipe, recipe.source(name))}

    def make(self, run: RunContext, name: str) -> AnnotationsRecord:
        recipe, conversations = run.recipe, run.current(CONVERSATIONS.of(name))
        evaluations = [readable_files(run, EVALUATION.of(e.name)) for e in recipe.decontaminate]
        source = recipe.source(name)
        return build_annotations(recipe, source, conversations, evaluations, run.runner)

    def checks(
        self, recipe: Recipe, name: str
    ) -> Sequence[Check[ShardEvidence[AnnotationsRecord]]]:
        valid: list[Check[ShardEvidence[AnnotationsRecord]]] = checks_from(shards.arrow_validity)
        actions = recipe.source(name).screen
        return valid + [each for each in screens.CHECKS if getattr(actions, each.name) != "skip"]

    def metadata(self, run: RunContext, name: str, record: AnnotationsRecord) -> Metadata:
        rows = record.counts["rows"] if record.annotators else 0
        return {
            "annotators": ", ".join(record.annotators) or "none is needed",
            "rows_annotated": record.fresh_rows,
            "rows_reused": rows - record.fresh_rows,
            **findings_metadata([record.findings]),
        }


ANNOTATIONS = AnnotationsStage()
