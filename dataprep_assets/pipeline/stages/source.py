"""The stage `<name>_source`."""

from dataprep_assets.pipeline.stage import RunContext
from dataprep_assets.pipeline.stages.base import FilesStage
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Files, settings_of
from dataprep_assets.sources.fingerprint import fingerprint
from dataprep_assets.sources.model import SourceRecord


class SourceStage(FilesStage[SourceRecord]):
    name = "source"
    description = "Each file's path, size and content hash."
    record = SourceRecord
    code = fingerprint.__module__

    def files(self, recipe: Recipe, name: str) -> Files:
        return recipe.source(name)

    def settings(self, recipe: Recipe, name: str) -> object:
        return settings_of(recipe.source(name), Files)

    def make(self, run: RunContext, name: str) -> SourceRecord:
        return fingerprint(run.recipe, run.recipe.source(name), run.state.store)


SOURCE = SourceStage()
