"""The stage `training_set`: assemble or reuse a build, check it, and publish it if it passes."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dataprep_assets.builds.assembly import assemble
from dataprep_assets.builds.baseline import baselines_of
from dataprep_assets.builds.exports import hosted_exports
from dataprep_assets.builds.inputs import require_filter_columns
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.cache.durability import syncing_meanwhile
from dataprep_assets.cache.files import digest
from dataprep_assets.cache.records import Record
from dataprep_assets.cache.store import ArrowFile, Shard, key_of
from dataprep_assets.checks import accounting, build, drift
from dataprep_assets.checks.build_content import build_content
from dataprep_assets.checks.evidence import BuildEvidence
from dataprep_assets.checks.exports import exportable_rows
from dataprep_assets.checks.parity.check import prompt_parity
from dataprep_assets.checks.second_opinion.check import second_opinion
from dataprep_assets.checks.verdicts import Check, Verdict, checks_from
from dataprep_assets.errors import DataprepError
from dataprep_assets.pipeline.check_runner import CheckNames, fails
from dataprep_assets.pipeline.errors import Blocked, Stale
from dataprep_assets.pipeline.exclusion_note import note_publication
from dataprep_assets.pipeline.metadata.build import build_metadata
from dataprep_assets.pipeline.metadata.values import Metadata
from dataprep_assets.pipeline.stage import WHOLE_RECIPE, RunContext, Stage
from dataprep_assets.pipeline.stages.annotations import ANNOTATIONS
from dataprep_assets.pipeline.stages.common_rows import COMMON_ROWS
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.pipeline.stages.evaluation import EVALUATION
from dataprep_assets.pipeline.stages.prepared import inputs_of, prepared_sources
from dataprep_assets.pipeline.stages.source import SOURCE
from dataprep_assets.pipeline.stages.tokens import TOKENS
from dataprep_assets.recipe.model import OPERATING, Recipe
from dataprep_assets.selection.example_pool import ShardGroup
from dataprep_assets.tokenization.template.template_text import read_template

_ALWAYS_MEASURED = ("arrow_validity", "drift")
"""The checks on a build that depend on more than its inputs and its checksums."""


class BuildRecord(Record, frozen=True):
    """The last build that was assembled."""

    manifest: Manifest
    groups: list[ShardGroup]
    published: bool = False
    reused: bool = False
    """Whether it was `latest` already."""
    verdicts: list[Verdict] = []
    """Its own. They are all that remains of a build that was blocked."""

    @property
    def version(self) -> str:
        return self.manifest.id

    def shards(self) -> list[Shard]:
        own = ((g.conversations, g.tokens, *g.annotations.values()) for g in self.groups)
        return [shard for shards in own for shard in shards if shard]

    def validated_files(self) -> list[ArrowFile]:
        """The files that have passed `arrow_validity`, so that a checksum now proves them."""
        data = [file for split in self.manifest.splits.values() for file in split.data]
        return [*self.shards(), *data] if self.published else []


class TrainingSetStage(Stage[BuildRecord, BuildEvidence]):
    name = "training_set"
    description = "The filtered, split, mixed and shuffled build that trainers load."
    record = BuildRecord
    scope = WHOLE_RECIPE
    inputs = (TOKENS, EVALUATION, ANNOTATIONS, COMMON_ROWS)
    kinds = frozenset({"huggingface", "arrow"})
    uses_tokenizer = gated = True

    def owner(self, recipe: Recipe, name: str) -> str:
        return recipe.variant

    def settings(self, recipe: Recipe, name: str) -> object:
        """A build's tokenizer can hold the recipe's own template even where no source uses it."""
        template = recipe.chat_template and read_template(recipe.chat_template, recipe.folder)
        return recipe.model_dump(mode="json", exclude=OPERATING), template

    def make(self, run: RunContext, name: str) -> BuildRecord:
        stages: tuple[Stage[Any, Any], ...] = (SOURCE, CONVERSATIONS, *self.inputs)
        used = {asset.key for stage in stages for asset in stage.assets(run.recipe)}
        gates = [v for v in run.shared.gates(self.within(run.recipe)) if v.asset in used]
        output = run.output
        with output.locked(), output.staging() as staged:
            try:
                record, folder = self._reused_or_assembled(run, staged)
                with syncing_meanwhile(staged):
                    own = self._measured(run, record, folder, None)
                already = output.latest_id() == record.version
                outcome = {"verdicts": own, "published": not fails(own), "reused": already}
                record = record.model_copy(update=outcome)
                if not record.published:
                    raise Blocked(own, record)
            except DataprepError:
                run.report.keep_rejects_of(staged)
                raise
            verdicts = [verdict.model_dump(mode="json") for verdict in gates + own]
            baselines = baselines_of(run.recipe, prepared_sources(run))
            manifest = record.manifest.model_copy(update={"verdicts": verdicts})
            output.publish(folder, manifest, baselines)
        note_publication(run.recipe.base, run.state.folder, record.version)
        run.report.clear()
        return record

    def checks(self, recipe: Recipe, name: str) -> Sequence[Check[BuildEvidence]]:
        return checks_from(
            build.arrow_validity,
            build.truncation_rate,
            build.empty_labels,
            build.rejected_rows,
            accounting.row_accounting,
            build_content,
            second_opinion,
            prompt_parity,
            accounting.split_leakage,
            *([build.contamination_rate] if recipe.decontaminate else []),
            *([exportable_rows] if hosted_exports(recipe) else []),
            *([build.length_bias] if any(s.makes_pairs for s in recipe.sources) else []),
            drift.drift,
        )

    def evidence(
        self, run: RunContext, name: str, record: BuildRecord, folder: Path | None = None
    ) -> BuildEvidence:
        """`folder` is where the build stands while it is not yet published."""
        tokens = TOKENS.assets(run.recipe)
        return BuildEvidence(
            run.recipe,
            folder or run.output.builds / record.version,
            record.manifest,
            record.groups,
            lambda check: [run.shared.check(asset, [check])[0] for asset in tokens],
            run.output,
            run.shared.accept_drift,
            run.runner,
            run.shared.validator,
            lambda: list(inputs_of(run).sources),
            run.tokenizer,
        )

    def verdicts(
        self, run: RunContext, name: str, record: BuildRecord, only: CheckNames
    ) -> list[Verdict]:
        if record.published:
            return self._measured(run, record, None, only)
        verdicts = [v for v in record.verdicts if only is None or v.check in only]
        run.checks.keep(verdicts)
        return verdicts

    def metadata(self, run: RunContext, name: str, record: BuildRecord) -> Metadata:
        return build_metadata(record.manifest) | {"path": run.output.builds / record.version}

    def _reused_or_assembled(self, run: RunContext, staged: Path) -> tuple[BuildRecord, Path]:
        """The last build if nothing changed or damaged it, else a new one in `staged`."""
        with suppress(Stale):
            old = run.current(self.within(run.recipe))
            stands = old.published and run.output.describes(old.manifest)
            if stands and not self.evidence(run, "", old).damaged():
                return old, run.output.builds / old.version
        require_filter_columns(prepared_sources(run.shared.of("")))
        common = next(map(run.current, COMMON_ROWS.assets(run.recipe)), None)
        manifest, groups = assemble(run.recipe, inputs_of(run), common, staged, run.runner)
        record = BuildRecord(manifest=manifest, groups=groups)
        keys = [key_of(shard.name) for shard in record.shards()]
        return record.model_copy(update={"cache_keys": keys}), staged

    def _measured(
        self, run: RunContext, record: BuildRecord, folder: Path | None, only: CheckNames
    ) -> list[Verdict]:
        """While a build's checksums hold, so does what was proven of it."""
        evidence, version = self.evidence(run, "", record, folder), None
        if not evidence.damaged():
            version = digest(record.version, record.groups)
            proven = (v for v in record.verdicts if v.check not in _ALWAYS_MEASURED)
            run.checks.keep([v for v in proven if only is None or v.check in only], version)
        key = self.within(run.recipe).key
        return run.checks.run(key, self.checks(run.recipe, ""), evidence, version, only)


TRAINING_SET = TrainingSetStage()
