"""One tick of the schedule or the sensor: gather the facts, decide, and answer Dagster."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import dagster as dg
from pydantic import BaseModel, ValidationError

from dataprep_assets.errors import DataprepError
from dataprep_assets.orchestration.history import recent_runs, unrecorded_assets
from dataprep_assets.orchestration.names import asset_key, inputs_tag, plan_tags, run_tags
from dataprep_assets.orchestration.refreshes.decision import RunOutcome, Start, decide
from dataprep_assets.orchestration.refreshes.look import Unsettled, look
from dataprep_assets.orchestration.runnable import runnable
from dataprep_assets.pipeline.graph import assets_of
from dataprep_assets.pipeline.planner import RefreshPlan
from dataprep_assets.recipe.model import Recipe


class Cursor(BaseModel):
    """What the sensor remembers from one tick to the next."""

    touched: dict[str, str] = {}
    """See `RefreshPlan.touched`."""
    waiting_since: dict[float, float] = {}
    """When the present wait began, under its patience, which tells one kind from another."""
    stalled: str | None = None
    """The reason for a wait that has outlasted its patience."""

    @classmethod
    def parse(cls, text: str | None) -> "Cursor":
        with suppress(ValidationError):
            return cls.model_validate_json(text or "{}")
        return cls()


def tick(
    loaded: Recipe,
    current: Callable[[], Recipe],
    instance: dg.DagsterInstance,
    cursor: Cursor | None = None,
) -> tuple[dg.RunRequest | dg.SkipReason, Cursor]:
    """The result, and the sensor's next cursor. The schedule asks without one.

    Nothing is stored here, so previewing a tick changes nothing.
    """
    scheduled, before = cursor is None, cursor or Cursor()
    after = Cursor(touched=before.touched)
    try:
        recipe = runnable(loaded, current)
    except DataprepError as error:
        return dg.SkipReason(str(error)), after
    # Until the code location is reloaded, it ticks as the recipe used to ask.
    times = [(each.refresh.cron, each.refresh.timezone) for each in (loaded, recipe)]
    if times[0] != times[1] if scheduled else not recipe.refresh.watch:
        return dg.SkipReason("The recipe's `refresh` no longer asks for this tick."), after

    @cache
    def due() -> RefreshPlan | Unsettled:
        plan = look(recipe, unrecorded_assets(recipe, instance), before.touched)
        after.touched = plan.touched if isinstance(plan, RefreshPlan) else after.touched
        return plan

    for _ in range(2):  # The look takes time, in which a run may start.
        runs = recent_runs(recipe, instance)
        decision = decide(runs, due, time.time(), scheduled=scheduled)
        if isinstance(decision, Unsettled):
            since = before.waiting_since.get(decision.patience, time.time())
            after.waiting_since = {decision.patience: since}
            after.stalled = decision.reason if time.time() - since > decision.patience else None
            return dg.SkipReason(decision.reason), after
        if not isinstance(decision, Start):
            # A run that waits for a file is no sign that the file has settled.
            waits = any(run.outcome is RunOutcome.WAITING for run in runs)
            return dg.SkipReason(decision), before if waits else after
    assert isinstance(decision, Start)
    plan = decision.plan or RefreshPlan({}, "unknown", "unknown", {})
    assets = assets_of(recipe) if decision.whole else plan.assets
    request = dg.RunRequest(
        # It is equal until another run exists, so Dagster starts one however often it is asked.
        run_key=f"{plan.inputs} after {runs[0].id if runs else 'none'}",
        asset_selection=[asset_key(recipe, asset) for asset in assets],
        tags=run_tags(recipe) | plan_tags(plan.assets) | {inputs_tag(recipe): plan.inputs},
    )
    return request, after
