"""The stage `common_rows`. It exists where variants differ in the rows that they can hold."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from dataprep_assets.builds.assembly import candidates
from dataprep_assets.builds.exports import hosted_exports
from dataprep_assets.cache.files import digest
from dataprep_assets.checks.verdicts import Check
from dataprep_assets.pipeline.errors import Stale, naming_variant
from dataprep_assets.pipeline.metadata.values import Metadata
from dataprep_assets.pipeline.stage import Asset, RunContext, Scope, Stage
from dataprep_assets.pipeline.stages.annotations import ANNOTATIONS
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.pipeline.stages.prepared import inputs_of
from dataprep_assets.pipeline.stages.tokens import TOKENS
from dataprep_assets.recipe.model import OPERATING, Recipe
from dataprep_assets.selection.common_rows import CommonRecord, Lacking

_AFTERWARDS: dict[str, Any] = {
    **dict.fromkeys((*OPERATING, "output", "mix_by", "budget", "packing", "exports"), True),
    "sources": {"__all__": {"cap", "cap_per", "repeat", "share"}},
}
"""The settings that act only on the rows that a variant can hold."""


def _distinct(recipe: Recipe) -> list[Recipe]:
    """The first of each group of variants that can hold the same rows."""
    first: dict[object, Recipe] = {}
    for each in recipe.family:
        sources = ((s.name, each.tokenized_by(s.name), s.cap_prefer) for s in each.sources)
        first.setdefault((*sources, *hosted_exports(each)), each)
    return list(first.values())


class CommonRowsStage(Stage[CommonRecord, None]):
    name = "common_rows"
    description = "The rows that every variant can hold, so that all have the same held-out rows."
    record = CommonRecord
    scope = Scope(lambda recipe: [""] if len(_distinct(recipe)) > 1 else [])
    gated = True

    def upstream(self, recipe: Recipe, name: str) -> list[Asset[Any]]:
        tokens = (asset for each in _distinct(recipe) for asset in TOKENS.assets(each))
        return [*dict.fromkeys(tokens), *ANNOTATIONS.assets(recipe)]

    def settings(self, recipe: Recipe, name: str) -> object:
        return [
            (each.variant, each.model_dump(mode="json", exclude=_AFTERWARDS), *hosted_exports(each))
            for each in _distinct(recipe)
        ]

    def make(self, run: RunContext, name: str) -> CommonRecord:
        store, variants = run.state.store, _distinct(run.recipe)
        with suppress(Stale):
            if all(map(store.holds, (old := run.current(self.of())).shards.values())):
                return old
        read = {a.name: run.current(a).shards() for a in CONVERSATIONS.assets(run.recipe)}
        lacking = Lacking({name: sum(s.rows for _, s in own) for name, own in read.items()})
        with run.output.locked(), run.output.staging() as scratch:
            for number, each in enumerate(variants):
                with naming_variant(each.variant):
                    inputs = inputs_of(run.shared.of(each.variant))
                    lacking.add(number, *candidates(each, inputs, scratch, run.runner)[2:])
        lacking.require_held_out(names := [each.variant for each in variants])
        tables = lacking.tables()
        key = digest(
            self.of().settings_hash(run.recipe),
            [run.current(asset).version for asset in self.upstream(run.recipe, name)],
        )
        shards = {name: store.write(key, tables[name], n) for n, name in enumerate(tables)}
        return CommonRecord(variants=names, shards=shards, cache_keys=[key])

    def checks(self, recipe: Recipe, name: str) -> Sequence[Check[None]]:
        return []

    def evidence(self, run: RunContext, name: str, record: CommonRecord) -> None:
        return None

    def metadata(self, run: RunContext, name: str, record: CommonRecord) -> Metadata:
        tables = [run.state.store.read(shard) for shard in record.shards.values()]
        return {
            f"{split}_rows": sum(int((table[split].to_numpy() < 0).sum()) for table in tables)
            for split in ["train"] * run.recipe.same_rows + ["validation", "test"]
        }


COMMON_ROWS = CommonRowsStage()
