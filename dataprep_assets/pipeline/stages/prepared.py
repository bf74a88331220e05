"""The records that a build is made from, gathered from the stages before it."""

from contextlib import suppress

from dataprep_assets.builds.inputs import Inputs, PreparedSource
from dataprep_assets.errors import DataprepError
from dataprep_assets.pipeline.stage import AnyRecord, Asset, RunContext
from dataprep_assets.pipeline.stages.annotations import ANNOTATIONS
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.pipeline.stages.evaluation import EVALUATION
from dataprep_assets.pipeline.stages.source import SOURCE
from dataprep_assets.pipeline.stages.tokens import TOKENS


def inputs_of(run: RunContext) -> Inputs:
    evaluations = {e.name: run.current(EVALUATION.of(e.name)) for e in run.recipe.decontaminate}
    sources = [_prepared(run, source.name) for source in run.recipe.sources]
    return Inputs(sources, evaluations, run.tokenizer())


def prepared_sources(run: RunContext) -> list[PreparedSource]:
    """As much as is current of each source that has got as far as its conversations."""
    found = []
    for source in run.recipe.sources:
        with suppress(DataprepError):
            found.append(_prepared(run, source.name))
    return found


def _prepared(run: RunContext, name: str) -> PreparedSource:
    def if_current(asset: Asset[AnyRecord]) -> AnyRecord | None:
        with suppress(DataprepError):
            return run.current(asset)
        return None

    return PreparedSource(
        run.recipe.source(name),
        run.current(SOURCE.of(name)),
        run.current(CONVERSATIONS.of(name)),
        if_current(TOKENS.within(run.recipe, name)),
        if_current(ANNOTATIONS.of(name)),
    )
