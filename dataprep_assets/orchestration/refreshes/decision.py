"""A tick's decision to request a run: a pure function of past runs and of what is due.

The schedule and the sensor know nothing of each other. The sensor skips whenever it is too early,
since it looks again soon. The schedule does not, so it requests a run, and that run waits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import takewhile
from typing import Any

from dataprep_assets.orchestration.refreshes.look import Unsettled
from dataprep_assets.pipeline.planner import RefreshPlan
from dataprep_assets.pipeline.stage import Asset
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET

PROMPT_TRIES = 3
"""How often `watch` tries the same data at once, when something other than a check stops it."""
_FIRST_PAUSE, _LONGEST_PAUSE = 15 * 60, 6 * 3600


class RunOutcome(Enum):
    WAITING = auto()
    """It has not had its turn, and so has read no file yet."""
    UNDER_WAY = auto()
    SUCCEEDED = auto()
    BAD_DATA = auto()
    """It failed a check that the same data would fail again."""
    FAILED = auto()
    TERMINATED = auto()
    """Someone stopped it in the UI, and so does not want this data built now."""
    INCONCLUSIVE = auto()
    """It says nothing of its data: Ctrl-C ended it, or it was never meant to publish."""


@dataclass(frozen=True)
class PastRun:
    id: str
    outcome: RunOutcome
    inputs: str | None
    """Identifies the files and settings that it started on, if it got that far."""
    time: float
    """When it ended, or else when it was created."""
    left_out: frozenset[Asset[Any]] = frozenset()
    """The recipe's assets that it was not asked to make."""
    stalled: str | None = None
    """Why it has waited for longer than it should."""

    @property
    def is_live(self) -> bool:
        return self.outcome in (RunOutcome.WAITING, RunOutcome.UNDER_WAY)

    @property
    def is_telling(self) -> bool:
        """Whether it says how building its data ends."""
        return (
            bool(self.inputs) and not self.is_live and self.outcome is not RunOutcome.INCONCLUSIVE
        )


@dataclass(frozen=True)
class Start:
    plan: RefreshPlan | None
    """`None` where the files are unsettled."""
    whole: bool
    """Whether it takes every asset: more may change while it waits, or a shard may be damaged."""


def decide(
    runs: Sequence[PastRun],
    look: Callable[[], RefreshPlan | Unsettled],
    now: float,
    *,
    scheduled: bool,
) -> Start | Unsettled | str:
    """A run to request, or the reason to skip. `runs` are the recent ones, the latest first."""
    live = [run for run in runs if run.is_live]
    for run in live:
        if not scheduled:
            return f"Run {run.id} of this recipe is under way."
        if run.outcome is RunOutcome.WAITING and not run.left_out:
            return f"Run {run.id} is waiting for its turn, and will read the files then."
    if isinstance(plan := look(), Unsettled):
        return Start(None, whole=True) if scheduled else plan
    if not plan.assets:
        return "Nothing changed since the latest build."

    def is_try(run: PastRun) -> bool:
        return run.outcome is not RunOutcome.SUCCEEDED and run.inputs in (
            plan.inputs,
            plan.untouched,
        )

    for run in live:
        if is_try(run) and run.left_out.isdisjoint(plan.assets):
            return f"Run {run.id} on this data is under way."
    tries = list(takewhile(is_try, (run for run in runs if run.is_telling)))
    builds = {asset for asset in plan.assets if asset.stage is TRAINING_SET}
    untried = builds.intersection(*(run.left_out for run in tries))
    # That one variant failed says nothing of another.
    if tries and tries[0].outcome is RunOutcome.BAD_DATA and untried in (set(), builds):
        return f"This data failed its checks in run {tries[0].id}. Change it, or the recipe."
    if tries and not scheduled and (reason := _reason_to_pause(tries, now)):
        return reason
    return Start(plan, whole=bool(tries or live))


def _reason_to_pause(tries: list[PastRun], now: float) -> str | None:
    """Why the sensor leaves data that these runs did not publish."""
    last = tries[0]
    if last.outcome is RunOutcome.TERMINATED:
        return f"Run {last.id} on this data was canceled."
    pause = min(_FIRST_PAUSE * 2 ** (len(tries) - PROMPT_TRIES), _LONGEST_PAUSE)
    if len(tries) < PROMPT_TRIES or (left := last.time + pause - now) <= 0:
        return None
    return (
        f"{len(tries)} runs on this data did not publish it. See run {last.id}. It is tried again "
        f"in {left // 60 + 1:.0f} min."
    )
