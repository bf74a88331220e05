"""`RunResult`: what `run` returns and `dataprep run` prints."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from dataprep_assets.builds.manifest import REJECTS, Manifest, SourceCounts
from dataprep_assets.builds.rejects import read_rejects
from dataprep_assets.checks.verdicts import Verdict
from dataprep_assets.conversations.messages.media import is_media
from dataprep_assets.errors import DataprepError
from dataprep_assets.pipeline.blocked_report import last_verdicts
from dataprep_assets.pipeline.check_runner import fails
from dataprep_assets.pipeline.comparison import rows_in_common
from dataprep_assets.pipeline.errors import Blocked
from dataprep_assets.pipeline.graph import assets_of
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.stage import RunContext
from dataprep_assets.pipeline.stages.prepared import prepared_sources
from dataprep_assets.pipeline.stages.remote_copy import REMOTE_COPY, CopyRecord
from dataprep_assets.pipeline.stages.tokens import TOKENS
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET, BuildRecord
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
    variants: "dict[str, RunResult]" = {}
    """Each one's result. Only `verdicts`, `errors` and `notes` above cover the variants too."""
    rows_in_common: int | None = None
    """With variants, its source rows in training that the recipe itself trains on too."""
    rows_in_all: int | None = None
    """With variants, the source rows that all of the published builds train on."""


def result_of(pipeline: Pipeline, run_id: str | None = None) -> RunResult:
    results = {r.variant: _result(pipeline, r, run_id) for r in pipeline.asked.targets}
    builds = {name: each.build for name, each in results.items() if each.build}
    common, everywhere = rows_in_common(builds) if len(builds) > 1 else ({}, None)
    for name in common if "" in common else ():
        results[name] = results[name].model_copy(update={"rows_in_common": common[name]})
    first, order = results.pop(pipeline.asked.variant), [a.key for a in assets_of(pipeline.recipe)]
    notes = [
        f"{n}: {note}" for n, r in results.items() for note in r.notes if note not in first.notes
    ]
    whole = {
        "verdicts": sorted(pipeline.checks.verdicts.values(), key=lambda v: order.index(v.asset)),
        "errors": _messages(pipeline.errors),
        "notes": first.notes + notes,
    }
    return first.model_copy(update=whole | {"variants": results, "rows_in_all": everywhere})


def _messages(errors: Iterable[DataprepError]) -> list[str]:
    return list(dict.fromkeys(str(error) for error in errors if not isinstance(error, Blocked)))


def _result(pipeline: Pipeline, recipe: Recipe, run_id: str | None) -> RunResult:
    """With only the verdicts and errors of the assets that are its own."""
    run, blocked = pipeline.of(recipe.variant), pipeline.blocks(recipe)
    made, sources = pipeline.made.get(TRAINING_SET.within(recipe)), prepared_sources(run)
    own = {asset.key for asset in assets_of(recipe) if asset.variant == recipe.variant}
    record = made if isinstance(made, BuildRecord) else None
    # A push starts only after all else has passed, and the build stays published if it fails.
    passed = not blocked or REMOTE_COPY.within(recipe) in pipeline.started
    published = bool(record and record.published and passed)
    copied = pipeline.made.get(REMOTE_COPY.within(recipe))
    manifest = record.manifest if record else None
    notes = [
        f"{prepared.source.name}: skipped {len(skipped)} other files, such as {skipped[0]}"
        for prepared in sources
        for shows in [prepared.conversations.images]
        if (skipped := [f for f in prepared.files.skipped if not (shows and is_media(f))])
    ]
    notes += [
        f"{prepared.source.name}: held out {rows}. `split: train` on the source would train them."
        for prepared in (sources if manifest else ())
        for rows in NamedSplits.of(prepared.source, prepared.conversations).described()
    ]
    if manifest and manifest.templates[1:]:
        notes.append(
            "The sources' chat templates differ. The tokenizer's default is that of "
            f"{', '.join(manifest.templates[0].sources)}, and the card names the others."
        )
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
    if published and manifest and _manifest_names_other_inputs(run, manifest):
        notes.append(
            "The settings or files changed, but give a build that exists. Its manifest and "
            "verdicts stay those of the run that first published it."
        )
    if published and manifest and (idle := _idle_decisions(run, manifest)):
        notes.append(f"{REVIEW_FILE}: {idle:,} of its decisions match no row of this recipe.")
    return RunResult(
        name=recipe.title,
        published=published,
        unchanged=bool(published and record and record.reused),
        build_id=manifest.id if manifest and published else None,
        build=run.output.builds / manifest.id if manifest and published else None,
        pushed=[copy.url for copy in copied.copies]
        if isinstance(copied, CopyRecord) and not blocked
        else [],
        report=run.state.blocked if blocked else None,
        run_id=run_id,
        sources=manifest.sources if manifest else {s.source.name: s.counts() for s in sources},
        rows_tokenized={
            name: each.tokens.fresh_rows if TOKENS.within(recipe, name) in pipeline.made else 0
            for each in sources
            for name in [each.source.name]
            if each.tokens
        },
        verdicts=[verdict for verdict in pipeline.checks.verdicts.values() if verdict.asset in own],
        errors=_messages(e for e, asset in pipeline.errors.items() if asset and asset.key in own),
        notes=notes,
    )


def _idle_decisions(run: RunContext, manifest: Manifest) -> int:
    """A decision lapses when its row is edited, which should not go unnoticed."""
    with suppress(DataprepError, OSError):
        if idle := set(read_decisions(run.recipe.folder)):
            rejects = read_rejects(run.output.builds / manifest.id / REJECTS)
            return len(idle.difference(entry.get("decision") for entry in rejects))
    return 0


def _manifest_names_other_inputs(run: RunContext, manifest: Manifest) -> bool:
    """Whether the stored manifest, which never changes, names other inputs than this run's."""
    stored = run.output.manifest(manifest.id) or manifest
    return any(getattr(stored, key) != getattr(manifest, key) for key in ("recipe", "sources"))


def last_run_fell_short(recipe: Recipe) -> bool:
    """Whether it published nothing, so that `latest` is older. A failed push alone is not that."""
    if (verdicts := last_verdicts(State(recipe))) is None:
        return False
    build, copy = TRAINING_SET.within(recipe).key, REMOTE_COPY.within(recipe).key
    before_push = [verdict for verdict in verdicts if verdict.asset != copy]
    return fails(before_push) or all(verdict.asset != build for verdict in before_push)
