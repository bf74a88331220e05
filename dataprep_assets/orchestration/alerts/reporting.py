"""Turning failed runs, stopped refreshes and their recoveries into alerts, once each."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain

import dagster as dg
from filelock import Timeout

from dataprep_assets.orchestration.alerts.outbox import Alert, Outbox, open_outbox, outbox_file
from dataprep_assets.orchestration.alerts.run_failures import Faults, faults_of
from dataprep_assets.orchestration.local.ui_address import ui_url
from dataprep_assets.orchestration.names import INTERRUPTED, asset_key, name_of, run_tags
from dataprep_assets.pipeline.graph import assets_of, last_asset
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET
from dataprep_assets.quoting import printable
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.secrets import without_credentials

_OVERLAP_SECONDS = 300
"""How far each look reaches back before the last, for runs that were slow to be recorded."""
_MOST_LISTED = 10


def start_watching(recipe: Recipe) -> None:
    """Called as a run starts, so that alerts cover it but no run from before they were set."""
    if not recipe.alerts.urls:
        outbox_file(recipe).unlink(missing_ok=True)
    elif not outbox_file(recipe).exists():
        with open_outbox(recipe):
            pass


def send_alerts(
    recipe: Recipe,
    instance: dg.DagsterInstance,
    ending: dg.DagsterRun | None = None,
    *,
    stoppages: Mapping[str, str] | None = None,
    patience: float = -1,
) -> list[str]:
    """Report the runs that have ended, and one that is about to. Returns what is undelivered.

    The monitor adds `stoppages`: all that stops refreshes now, by its kind.
    """
    if not recipe.alerts.urls:
        return []
    try:
        with open_outbox(recipe, patience) as outbox:
            earlier = len(outbox.waiting)
            for run in chain(_newly_ended(recipe, instance, outbox), filter(None, [ending])):
                if not INTERRUPTED.items() <= run.tags.items():
                    found = faults_of(recipe, instance, run)
                    report_run(recipe, run.run_id, found, outbox, outbox.waiting[earlier:])
            if stoppages is not None:
                report_stoppages(recipe, stoppages, outbox)
            return outbox.deliver(recipe)
    except Timeout:
        return ["A run is sending alerts."]


def send_stoppage(recipe: Recipe, kind: str, text: str) -> None:
    """Report what keeps the monitor itself from running. It sends the recovery."""
    if recipe.alerts.urls:
        with open_outbox(recipe) as outbox:
            report_stoppages(recipe, dict.fromkeys(outbox.stoppages, "") | {kind: text}, outbox)
            outbox.deliver(recipe)


def _newly_ended(
    recipe: Recipe, instance: dg.DagsterInstance, outbox: Outbox
) -> Iterator[dg.DagsterRun]:
    """A run counts as seen once the caller has dealt with it and asks for the next."""
    now, keys = time.time(), {asset_key(recipe, asset) for asset in assets_of(recipe)}
    job = name_of(recipe, "build")
    recent = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE],
        updated_after=datetime.fromtimestamp(outbox.since - 1, UTC),
    )
    for record in sorted(instance.get_run_records(recent), key=lambda r: r.end_time or 0):
        run, ended = record.dagster_run, record.end_time or 0
        # One that failed to start may have no tag.
        tagged = run_tags(recipe).items() <= run.tags.items()
        ours = tagged or run.job_name == job or not keys.isdisjoint(run.asset_selection or ())
        if ours and ended >= outbox.since and run.run_id not in outbox.seen:
            yield run
            outbox.seen[run.run_id] = ended
    outbox.since = max(outbox.since, now - _OVERLAP_SECONDS)
    outbox.seen = {run: ended for run, ended in outbox.seen.items() if ended >= outbox.since}


def report_run(
    recipe: Recipe, run_id: str, found: Faults, outbox: Outbox, unsent: Sequence[Alert] = ()
) -> None:
    """Reporting a run twice adds nothing, since its faults stand by then."""
    faults, news = [], False
    for subject, fault in found.items():
        reported = outbox.standing.pop(subject, None)
        if fault and (fault.fatal or recipe.alerts.level == "warn"):
            outbox.standing[subject] = fault.identity
            news |= reported != fault.identity
            faults.append(fault)
    faults.sort(key=lambda fault: not fault.fatal)
    failed, page = bool(faults) and faults[0].fatal, f"runs/{run_id}"

    lasts = {last_asset(each).key: TRAINING_SET.within(each).key for each in recipe.family}
    at_fault = {word for s, fault in found.items() if fault and fault.fatal for word in s.split()}
    outbox.held_back = [
        last
        for last, build in lasts.items()
        if at_fault & {last, build} or (last in outbox.held_back and last not in found)
    ]
    made = [last for last in lasts if last in found]
    if outbox.failing and made and not (failed or outbox.held_back):
        outbox.failing = False
        outbox.standing = {k: identity for k, identity in outbox.standing.items() if k in found}
        recovery = f"OK a later run made {', '.join(made)}"
        if unsent:  # A fault that is over before anyone has heard of it takes one message.
            text, _, link = unsent[-1].body.rpartition("\n")
            unsent[-1].body = f"{text}\n{recovery}\n{link}"
        else:
            outbox.waiting.append(_alert(recipe, "runs succeed again", [recovery], page, "success"))
    outbox.failing |= failed
    if news:
        lines = [line for fault in faults[:_MOST_LISTED] for line in fault.lines]
        if more := faults[_MOST_LISTED:]:
            lines.append(f"There are {len(more)} more.")
        title, kind = ("a run failed", "failure") if failed else ("checks warn", "warning")
        outbox.waiting.append(_alert(recipe, title, lines, page, kind))


def report_stoppages(recipe: Recipe, stoppages: Mapping[str, str], outbox: Outbox) -> None:
    """By kind, so that a recipe which goes from one mistake to the next is reported once."""
    page = f"assets/{asset_key(recipe, TRAINING_SET.of()).to_user_string()}"
    if new := [text for kind, text in stoppages.items() if kind not in outbox.stoppages]:
        lines = [line for text in new for line in f"FAIL {without_credentials(text)}".split("\n")]
        outbox.waiting.append(_alert(recipe, "refreshes have stopped", lines, page, "failure"))
    elif outbox.stoppages and not stoppages:
        lines = ["OK nothing holds refreshes up any longer"]
        outbox.waiting.append(_alert(recipe, "refreshes work again", lines, page, "success"))
    outbox.stoppages = list(stoppages)


def _alert(recipe: Recipe, title: str, lines: Iterable[str], page: str, kind: str) -> Alert:
    """A file's name can hold anything, so each line is made to stay one line of plain text."""
    body = "\n".join(map(printable, [*lines, f"{ui_url(recipe)}/{page}"]))
    return Alert(title=printable(f"dataprep {recipe.name}: {title}"), body=body, kind=kind)
