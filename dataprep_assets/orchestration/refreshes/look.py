"""Asking the planner within a tick's time limit, whatever a remote source or the Hub does."""

import threading
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from dataprep_assets.pipeline.planner import HASH_SECONDS, Planner, RefreshPlan
from dataprep_assets.pipeline.stage import Asset
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.sources.stamps import Unreachable

T = TypeVar("T")

LOOK_SECONDS = 2 * HASH_SECONDS
"""Dagster gives a tick 60."""
_STUCK_SECONDS = 600.0
"""How long a look that does not end keeps others from starting."""
_looks: dict[Path, tuple[threading.Thread, float]] = {}
"""Each recipe's last look, and when it started."""


@dataclass(frozen=True)
class Unsettled:
    """What is due cannot be told yet."""

    reason: str
    patience: float
    """The seconds after which this is a fault."""


def look(
    recipe: Recipe, unrecorded: Collection[Asset[Any]] = (), touched: Mapping[str, str] = {}
) -> RefreshPlan | Unsettled:
    try:
        return _in_time(
            recipe, lambda p: _writing(recipe, p) or p.plan_refresh(unrecorded, touched)
        )
    except Unreachable as error:
        return Unsettled(str(error), 5 * recipe.refresh.interval_seconds)


def being_written(recipe: Recipe) -> Unsettled | None:
    with suppress(Unreachable):
        return _in_time(recipe, lambda planner: _writing(recipe, planner))
    return None


def current_inputs(recipe: Recipe) -> str | None:
    """`Planner.inputs`, if refreshes or alerts need to know which runs had the same data."""
    if recipe.refresh.is_on or recipe.alerts.urls:
        with suppress(Unreachable):
            return _in_time(recipe, Planner.inputs)
    return None


def _writing(recipe: Recipe, planner: Planner) -> Unsettled | None:
    if file := planner.unsettled_file():
        return Unsettled(
            f"{file} may still be being written.", recipe.refresh.settle_seconds + 3600
        )
    return None


def _in_time(recipe: Recipe, ask: Callable[[Planner], T]) -> T:
    """A stuck request cannot be stopped, so it is left behind, and for a while none joins it."""
    result = Future[T]()

    def run() -> None:
        try:
            result.set_result(ask(Planner(recipe)))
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
