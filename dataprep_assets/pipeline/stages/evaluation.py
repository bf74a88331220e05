"""The stage `<name>_evaluation`."""

from dataprep_assets.annotations.evaluation_overlap import index_evaluation, redactions_of
from dataprep_assets.annotations.record import EvaluationRecord
from dataprep_assets.pipeline.stage import EACH_EVALUATION, RunContext
from dataprep_assets.pipeline.stages.base import FilesStage
from dataprep_assets.recipe.model import Evaluation, Recipe
from dataprep_assets.sources.fingerprint import fingerprint


class EvaluationStage(FilesStage[EvaluationRecord]):
    name = "evaluation"
    description = "The n-grams of evaluation files, which training rows must not share."
    record = EvaluationRecord
    scope = EACH_EVALUATION
    code = index_evaluation.__module__

    def files(self, recipe: Recipe, name: str) -> Evaluation:
        return next(files for files in recipe.decontaminate if files.name == name)

    def settings(self, recipe: Recipe, name: str) -> object:
        return self.files(recipe, name), redactions_of(recipe)

    def make(self, run: RunContext, name: str) -> EvaluationRecord:
        settings, redactions = self.files(run.recipe, name), redactions_of(run.recipe)
        found = fingerprint(run.recipe, settings, run.state.store)
        indexes = (
            [] if found.problems else index_evaluation(settings, redactions, found, run.runner)
        )
        return EvaluationRecord(**dict(found), indexes=indexes)

    def is_whole(self, run: RunContext, record: EvaluationRecord) -> bool:
        shards = [index.shard for index in record.indexes]
        return not run.shared.validator.damaged(run.state.store.folder, shards)


EVALUATION = EvaluationStage()
