"""`RunResult`: what `run` returns and `dataprep run` prints."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from dataprep_assets.builds.manifest import REJECTS, Manifest, SourceCounts
from dataprep_assets.builds.rejects import read_rejects
from dataprep_assets.checks.verdicts import Verdict
from dataprep_assets.errors import DataprepError
from dataprep_assets.pipeline.blocked_report import last_verdicts
from dataprep_assets.pipeline.check_runner import fails
from dataprep_assets.pipeline.errors import Blocked
from dataprep_assets.pipeline.graph import assets_of
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.stages.remote_copy import REMOTE_COPY, CopyRecord
from dataprep_assets.pipeline.stages.tokens import TOKENS
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET, BuildRecord, prepared_sources
from dataprep_assets.pipeline.state import State
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.review import REVIEW_FILE, read_decisions
from dataprep_assets.selection.splitting import NamedSplits


class RunResult(BaseModel, frozen=True):
    name: str
    published: bool
    """Whether `latest` now stands for this recipe's data. Warnings do not prevent that."""
    unchanged: bool
    """Whether that build was the latest already."""
    build_id: str | None
    build: Path | None
    """The build's own folder, which stays valid when `latest` moves on."""
    pushed: list[str] = []
    """The URL of each copy. If a push fails there is none, and there is a `report`."""
    report: Path | None
    """Where a blocked run left its `verdicts.json` and `rejected.jsonl`."""
    run_id: str | None
    sources: dict[str, SourceCounts]
    rows_tokenized: dict[str, int]
    """Per source, the rows that this run had to tokenize. The others came from the cache."""
    verdicts: list[Verdict]
    errors: list[str]
    notes: list[str]


def result_of(pipeline: Pipeline, run_id: str | None = None) -> RunResult:
    made, sources = pipeline.made.get(TRAINING_SET.of()), prepared_sources(pipeline)
    record = made if isinstance(made, BuildRecord) else None
    # A push starts only after all else has passed, and the build stays published if it fails.
    passed = not pipeline.blocked or REMOTE_COPY.of() in pipeline.started
    published = bool(record and record.published and passed)
    copied = pipeline.made.get(REMOTE_COPY.of())
    manifest = record.manifest if record else None
    order = [asset.key for asset in assets_of(pipeline.recipe)]
    notes = [
        f"{prepared.source.name}: skipped {len(skipped)} other files, such as {skipped[0]}"
        for prepared in sources
        if (skipped := prepared.files.skipped)
    ]
    notes += [
        f"{prepared.source.name}: held out {rows}. `split: train` on the source would train them."
        for prepared in (sources if manifest else ())
        for rows in NamedSplits.of(prepared.source, prepared.conversations).described()
    ]
    if len({prepared.source.chat_template for prepared in sources if prepared.templated}) > 1:
        notes.append("The sources' chat templates differ. The build's tokenizer has the recipe's.")
    if manifest:
        notes += [f"Using a reference engine: {note}" for note in manifest.engine_notes]
    if manifest and manifest.tokenizer.resize_embeddings:
        notes.append(
            f"Tokens were added: model.resize_token_embeddings({manifest.tokenizer.vocab_size})."
        )
    if manifest and 0 < (limit := manifest.tokenizer.model_max_length or 0) < manifest.max_length:
        notes.append(
            f"The model takes only {limit:,} tokens, says its tokenizer. Lower `max_length`."
        )
    if published and manifest and _manifest_names_other_inputs(pipeline, manifest):
        notes.append(
            "The settings or files changed, but give a build that exists. Its manifest and "
            "verdicts stay those of the run that first published it."
        )
    if published and manifest and (idle := _idle_decisions(pipeline, manifest)):
        notes.append(f"{REVIEW_FILE}: {idle:,} of its decisions match no row of this recipe.")
    return RunResult(
        name=pipeline.recipe.name,
        published=published,
        unchanged=bool(published and record and record.reused),
        build_id=manifest.id if manifest and published else None,
        build=pipeline.output.builds / manifest.id if manifest and published else None,
        pushed=[copy.url for copy in copied.copies]
        if isinstance(copied, CopyRecord) and not pipeline.blocked
        else [],
        report=pipeline.state.blocked if pipeline.blocked else None,
        run_id=run_id,
        sources=manifest.sources if manifest else {s.source.name: s.counts() for s in sources},
        rows_tokenized={
            name: each.tokens.fresh_rows if TOKENS.of(name) in pipeline.made else 0
            for each in sources
            for name in [each.source.name]
            if each.tokens
        },
        verdicts=sorted(
            pipeline.checks.verdicts.values(), key=lambda verdict: order.index(verdict.asset)
        ),
        errors=list(dict.fromkeys(str(e) for e in pipeline.errors if not isinstance(e, Blocked))),
        notes=notes,
    )


def _idle_decisions(pipeline: Pipeline, manifest: Manifest) -> int:
    """A decision lapses when its row is edited, which should not go unnoticed."""
    with suppress(DataprepError, OSError):
        if idle := set(read_decisions(pipeline.recipe.folder)):
            rejects = read_rejects(pipeline.output.builds / manifest.id / REJECTS)
            return len(idle.difference(entry.get("decision") for entry in rejects))
    return 0


def _manifest_names_other_inputs(pipeline: Pipeline, manifest: Manifest) -> bool:
    """Whether the stored manifest, which never changes, names other inputs than this run's."""
    stored = pipeline.output.manifest(manifest.id) or manifest
    return any(getattr(stored, key) != getattr(manifest, key) for key in ("recipe", "sources"))


def last_run_fell_short(recipe: Recipe) -> bool:
    """Whether it published nothing, so that `latest` is older. A failed push alone is not that."""
    if (verdicts := last_verdicts(State(recipe))) is None:
        return False
    before_push = [verdict for verdict in verdicts if verdict.asset != REMOTE_COPY.name]
    return fails(before_push) or all(verdict.asset != TRAINING_SET.name for verdict in before_push)
