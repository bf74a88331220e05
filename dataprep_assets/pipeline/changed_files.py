"""Advice and the check `readable` for steps that are launched without their source's asset."""

import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dataprep_assets.cache.store import Store
from dataprep_assets.checks.shards import readable
from dataprep_assets.checks.verdicts import Verdict
from dataprep_assets.pipeline.errors import Stale, Staleness
from dataprep_assets.pipeline.graph import with_upstream
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.planner import HASH_SECONDS
from dataprep_assets.pipeline.stage import Asset
from dataprep_assets.pipeline.stages.base import FilesStage
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Files
from dataprep_assets.sources.fingerprint import fingerprint
from dataprep_assets.sources.model import SourceRecord
from dataprep_assets.sources.stamps import Unreachable


def check_now(pipeline: Pipeline, asset: Asset[Any], names: set[str]) -> list[Verdict]:
    """Like `Pipeline.check`, but `readable` looks at the files, unless this run has read them."""
    if not isinstance(asset.stage, FilesStage) or asset in pipeline.made:
        return pipeline.check(asset, names)
    recipe, files = pipeline.recipe, asset.stage.files(pipeline.recipe, asset.name)
    record = None
    with suppress(Stale, Unreachable):
        stored = pipeline.current(asset)
        record = None if _has_changed(pipeline, asset, files, stored) else stored
    verdict = readable(record or _read_again(recipe, files))
    return [verdict.model_copy(update={"asset": asset.key, "check": readable.__name__})]


def outdated_advice(pipeline: Pipeline, asset: Asset[Any]) -> str:
    """Where to start again, if an asset stands on files that have changed since. Else empty."""
    recipe, changed = pipeline.recipe, []
    for start in with_upstream(recipe, asset.inputs(recipe)):
        if isinstance(start.stage, FilesStage) and start not in pipeline.made:
            record, files = start.stored(pipeline.state), start.stage.files(recipe, start.name)
            with suppress(Unreachable):
                if record and _has_changed(pipeline, start, files, record):
                    changed.append(start.key)
    advice = "This is about files that have changed since. Materialize again, starting at"
    return f"{advice} {', '.join(changed)}." if changed else ""


def _has_changed(pipeline: Pipeline, asset: Asset[Any], files: Files, record: SourceRecord) -> bool:
    if record.problems:  # It has no stamp of a file that could not be read.
        return _read_again(pipeline.recipe, files).content() != record.content()
    return pipeline.planner.changed_files(asset, time.monotonic() + HASH_SECONDS) is Staleness.FILES


def _read_again(recipe: Recipe, files: Files) -> SourceRecord:
    """With a store of its own, so that no copy of a remote file stays behind."""
    with TemporaryDirectory(dir=recipe.state_folder) as folder:
        return fingerprint(recipe, files, Store(Path(folder)))
