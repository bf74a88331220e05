"""Which assets a refresh has to make, judged from the files' stamps and the records on disk.

A look writes nothing, and reads a source's file only if its stamp has changed but not its size.
"""

import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from dataprep_assets.cache.files import digest
from dataprep_assets.errors import DataprepError
from dataprep_assets.pipeline.graph import assets_of, code_versions, with_upstream
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.stage import Asset
from dataprep_assets.pipeline.stages.base import FilesStage
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.sources.stamps import Stamps, Unreachable, recorded_identity, stamps_of
from dataprep_assets.tokenization.tokenizer_loading import tokenizer_key

T = TypeVar("T")

LOOK_SECONDS = 40.0
"""Dagster gives a tick 60. Touched files are hashed in the first half, or else count as changed."""
_STUCK_SECONDS = 600.0
"""How long a look that does not end keeps others from starting."""
_looks: dict[Path, tuple[threading.Thread, float]] = {}
"""Each recipe's last look, and when it started."""


@dataclass(frozen=True)
class Due:
    assets: list[Asset[Any]]
    """Upstream first. It is empty if the latest build is current."""
    inputs: str
    """Equal for equal stamps and settings, whatever has been made of them."""
    untouched: str
    """What `inputs` would be if no file had been saved again with the same bytes."""
    verified: list[str] = field(default_factory=list)
    """Stands for the touched files that were hashed. Given back, it spares the next look that."""


@dataclass(frozen=True)
class Unsettled:
    """What is due cannot be told yet."""

    reason: str
    patience: float
    """The seconds after which this is a fault."""
    regardless: Due | None = None
    """What a scheduled refresh makes all the same, since a run has no time limit."""


def what_is_due(
    recipe: Recipe, verified: Collection[str] = (), failed: Collection[Asset[Any]] = ()
) -> Due | Unsettled:
    """Answers within `LOOK_SECONDS`. The `failed` assets are due even where nothing changed."""
    try:
        return _in_time(recipe, lambda: _look(recipe, verified, failed))
    except Unreachable as error:
        everything = Due(list(assets_of(recipe)), "unknown", "unknown")
        return Unsettled(str(error), 5 * recipe.refresh.interval_seconds, everything)
    except DataprepError as error:  # A run would be refused as it starts, as for a mistyped export.
        return Unsettled(str(error), patience=0)


def current_inputs(recipe: Recipe) -> str | None:
    """`Due.inputs`, for a run to say what it started on. Ask before it reads any file.

    Only refreshes and alerts need to know which runs had the same data.
    """
    if not (recipe.refresh.is_on or recipe.alerts.urls):
        return None
    with suppress(Unreachable):
        return _in_time(recipe, lambda: _Snapshot(recipe).inputs())
    return None


def _in_time(recipe: Recipe, work: Callable[[], T]) -> T:
    """A stuck request cannot be stopped, so it is left behind, and for a while none joins it."""
    result = Future[T]()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    deadline = time.monotonic() + LOOK_SECONDS
    earlier, started = _looks.get(recipe.file, (None, 0.0))
    if time.monotonic() - started > _STUCK_SECONDS:
        earlier = None
    if earlier:
        earlier.join(LOOK_SECONDS / 2)
    if not (earlier and earlier.is_alive()):
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        _looks[recipe.file] = thread, time.monotonic()
        thread.join(deadline - time.monotonic())
    if not result.done():
        raise Unreachable(f"The sources and the tokenizer did not answer in {LOOK_SECONDS:.0f} s.")
    return result.result()


class _Snapshot(Pipeline):
    """A pipeline that is only asked what is current. It is never entered, and loads nothing."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe.model_copy(update={"dask_scheduler": None}), workers=1)
        self.stamps: dict[Asset[Any], Stamps] = {
            asset: stamps_of(recipe, asset.stage.files(recipe, asset.name))
            for asset in assets_of(recipe)
            if isinstance(asset.stage, FilesStage)
        }
        with self._outside.active():  # So that each template, function and list is read once.
            self._versions = list(code_versions(recipe).values())
        self._tokenizer_key = ""
        with suppress(DataprepError):  # It is for the run to say what is wrong with it.
            self._tokenizer_key = tokenizer_key(recipe.tokenizer, recipe.folder)

    def inputs(self, instead: dict[Asset[Any], str] | None = None) -> str:
        own = {asset: stamps.identity for asset, stamps in self.stamps.items()}
        return digest(list((own | (instead or {})).values()), self._versions, self._tokenizer_key)

    def is_current(self, asset: Asset[Any]) -> bool:
        try:
            self.current(asset)
            return asset.stage is not TRAINING_SET or self._is_published()
        except DataprepError:
            return False

    def _is_published(self) -> bool:
        record, latest = TRAINING_SET.of().stored(self.state), self.output.latest()
        return bool(record and record.published and latest and latest.id == record.version)

    def _tokenizer_version(self, asset: Asset[Any]) -> dict[str, str]:
        return {"tokenizer": self._tokenizer_key} if asset.stage.uses_tokenizer else {}


def _look(
    recipe: Recipe, verified: Collection[str], failed: Collection[Asset[Any]]
) -> Due | Unsettled:
    deadline, rest = time.monotonic() + LOOK_SECONDS / 2, recipe.refresh.settle_seconds
    snapshot = _Snapshot(recipe)
    for stamps in snapshot.stamps.values():
        if label := stamps.written_within(rest):
            return Unsettled(f"{label} may still be being written.", patience=rest + 3600)

    changed, touched, proofs = set(failed), dict[Asset[Any], str](), []
    for asset, stamps in snapshot.stamps.items():
        record = asset.stored(snapshot.state)
        if not record or record.problems:
            changed.add(asset)
        elif (recorded := recorded_identity(record)) != stamps.identity:
            proof = digest(record.version, stamps.identity)
            if proof in verified or stamps.have_the_bytes_of(record, deadline):
                touched[asset] = recorded
                proofs.append(proof)
            else:
                changed.add(asset)

    graph, due = assets_of(recipe), set[Asset[Any]]()
    for asset, inputs in graph.items():
        if asset in changed or not due.isdisjoint(inputs) or not snapshot.is_current(asset):
            due.add(asset)
    # A branch starts again from its files, and touched files get their new stamps recorded.
    if branches := {(asset.stage.scope, asset.name) for asset in due if asset.name}:
        upstream = with_upstream(recipe, [asset for asset in due if asset.name])
        due |= {*(a for a in upstream if (a.stage.scope, a.name) in branches), *touched}
    assets = [asset for asset in graph if asset in due]
    return Due(assets, snapshot.inputs(), snapshot.inputs(touched), proofs)
