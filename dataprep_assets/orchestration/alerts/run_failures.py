"""The faults in a run's events, in words that hold none of its rows' text."""

from dataclasses import dataclass

import dagster as dg

from dataprep_assets.builds.manifest import is_echo
from dataprep_assets.cache.files import digest
from dataprep_assets.errors import RecipeError
from dataprep_assets.orchestration.names import MONITOR_CHECKS, asset_key, inputs_tag, step_name
from dataprep_assets.orchestration.runnable import NotReloaded
from dataprep_assets.pipeline.graph import assets_of
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.secrets import without_credentials

_POSITIONS = 5
_KILLED = ", or its process was killed"
_ON_FILES = ("readable", "arrow_validity", "copy_integrity")
_EVENTS = {
    dg.DagsterEventType.ASSET_CHECK_EVALUATION,
    dg.DagsterEventType.STEP_FAILURE,
    dg.DagsterEventType.STEP_SUCCESS,
}
_BEFORE_STEPS = {
    dg.DagsterEventType.ENGINE_EVENT,
    dg.DagsterEventType.RESOURCE_INIT_FAILURE,
    dg.DagsterEventType.RUN_FAILURE,
}


@dataclass(frozen=True)
class Fault:
    lines: tuple[str, ...]
    identity: str
    """Equal for the same fault in the same data."""
    fatal: bool = True
    check: str | None = None
    damaged: str | None = None
    """The asset, if the check is on its files, so that the same data can pass in another run."""


Faults = dict[str, Fault | None]
"""Each check and step that a run has got to, with its fault or `None` if it is sound."""


def faults_of(recipe: Recipe, instance: dg.DagsterInstance, run: dg.DagsterRun) -> Faults:
    inputs = run.tags.get(inputs_tag(recipe))
    assets = {asset_key(recipe, asset): asset.key for asset in assets_of(recipe)}
    steps = {
        step_name(recipe, asset, checks=checks): "the checks of " * checks + asset.key
        for asset in assets_of(recipe)
        for checks in (False, True)
    }
    found: Faults = {}
    explained = False
    for record in instance.get_records_for_run(run.run_id, of_type=_EVENTS).records:
        event = record.event_log_entry.get_dagster_event()
        explained |= event.is_step_failure
        if isinstance(result := event.event_specific_data, dg.AssetCheckEvaluation):
            if (asset := assets.get(result.asset_key)) and result.check_name not in MONITOR_CHECKS:
                found[f"{asset} {result.check_name}"] = _check_fault(asset, result)
        elif step := steps.get(event.step_key or ""):
            found[step] = _step_fault(step, event, inputs) if event.is_step_failure else None
    if run.is_success:
        found["run"] = None
    elif run.is_failure and not explained:
        cause = _recipe_error(instance, run)
        text = "FAIL the run could not start" + (f". {cause}" if cause else _KILLED)
        found["run"] = Fault(tuple(text.split("\n")), digest(inputs, cause))
    return found


def _recipe_error(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    """What a run found wrong with the recipe as it loaded it. No row had been read by then."""
    for record in instance.get_records_for_run(run.run_id, of_type=_BEFORE_STEPS).records:
        data = record.event_log_entry.get_dagster_event().event_specific_data
        error = getattr(data, "error", None)
        while error:
            if error.cls_name in (RecipeError.__name__, NotReloaded.__name__):
                return without_credentials(error.message.partition(": ")[2].strip())
            error = error.cause
    return ""


def _check_fault(asset: str, result: dg.AssetCheckEvaluation) -> Fault | None:
    fatal = result.severity is dg.AssetCheckSeverity.ERROR
    if result.passed or (not fatal and is_echo(asset, result.check_name)):
        return None
    level = "fail" if fatal else "warn"
    values = {name: entry.value for name, entry in result.metadata.items()}
    lines = [f"{level.upper()} {asset} {result.check_name}: {values.get('summary')}"]
    if level in values:
        lines.append(f"  Measured {values['value']:.2%} against {values[level]:.2%}.")
    if isinstance(rows := result.metadata.get("first_rows"), dg.TableMetadataValue):
        positions = dict.fromkeys(str(row.data["position"]) for row in rows.records[:_POSITIONS])
        lines.append(f"  First at {', '.join(positions)}")
    identity = digest(ascii(lines), values.get("files_version"))
    damaged = asset if result.check_name in _ON_FILES else None
    return Fault(tuple(lines), identity, fatal, result.check_name, damaged)


def _step_fault(step: str, event: dg.DagsterEvent, inputs: str | None) -> Fault | None:
    """`None` for a step that a check stopped. Its error stays out: it may quote a row."""
    error, ours = event.step_failure_data.error, event.step_failure_data.user_failure_data
    flags = {name for name, entry in ours.metadata.items() if entry.value} if ours else set()
    if "blocked_by_checks" in flags or (error and error.cls_name == "DagsterAssetCheckFailedError"):
        return None
    cause = error and (error.cause or error).message
    line = f"FAIL {step} could not be completed. The run's log says why."
    if ours and "stale" in flags:
        line = f"FAIL {step} was not made. {ours.description}"
    return Fault((line,), digest(ascii(cause), inputs))
