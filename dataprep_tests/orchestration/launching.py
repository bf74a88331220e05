"""Doing in this process what the UI and the daemon do."""

import time

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.scheduler import instigation
from dagster._grpc.impl import get_external_sensor_execution
from dagster._utils.error import SerializableErrorInfo

from dataprep_assets import build_definitions


def key(name):
    return dg.AssetKey(["test", name])


def launch(project, instance, assets=None, tags=None):
    job = build_definitions(project.recipe).resolve_job_def("test_build")
    return job.execute_in_process(
        {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
        instance,
        asset_selection=assets,
        tags=tags,
        raise_on_error=False,
    )


def unsynced_assets(project, instance):
    graph = build_definitions(project.recipe).resolve_asset_graph()
    resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
    keys = graph.get_all_asset_keys()
    return {key.path[-1] for key in keys if resolver.get_status(key).value != "FRESH"}


def evaluate(instance, name, definitions, cursor=None):
    repository = definitions.get_repository_def()
    if name == "schedule":
        context = dg.build_schedule_context(instance, repository_def=repository)
        return repository.get_schedule_def("test_schedule").evaluate_tick(context)
    context = dg.build_sensor_context(instance, cursor, repository_def=repository)
    return repository.get_sensor_def(f"test_{name}").evaluate_tick(context)


def as_served(instance, name, definitions, started=None, ticked=None):
    """A sensor's result in a code server. The UI's preview gives neither time, the daemon some."""
    repository, origin = definitions.get_repository_def(), RegisteredCodeLocationOrigin("here")
    return get_external_sensor_execution(
        repository, origin, instance.get_ref(), f"test_{name}", ticked, None, None, None, started
    )


def _outcome(result):
    return result.run_requests[0] if result.run_requests else result.skip_message


def tick(project, instance, name, definitions=None):
    """The run that a sensor or the schedule requests, or its reason to skip. Like a preview in the
    UI, it records nothing."""
    return _outcome(evaluate(instance, name, definitions or build_definitions(project.recipe)))


def follow(project, instance, request):
    return launch(project, instance, list(request.asset_selection), request.tags)


class Ticker:
    """Evaluates ticks of the loaded definitions, and records them as the daemon does."""

    def __init__(self, project, instance):
        self.instance, self.definitions = instance, build_definitions(project.recipe)
        for each in (*(self.definitions.schedules or ()), *self.definitions.sensors):
            self.switch(each.name.removeprefix("test_"), on=True)

    def switch(self, name, *, on):
        repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("here"), "__repository__")
        kind, data = instigation.InstigatorType.SENSOR, instigation.SensorInstigatorData()
        if name == "schedule":
            kind = instigation.InstigatorType.SCHEDULE
            data = instigation.ScheduleInstigatorData("0 3 * * *", time.time() if on else None)
        status = instigation.InstigatorStatus["RUNNING" if on else "STOPPED"]
        origin = RemoteInstigatorOrigin(repository, f"test_{name}")
        state = instigation.InstigatorState(origin, kind, status, data)
        known = self.state(name)
        (self.instance.update_instigator_state if known else self.instance.add_instigator_state)(
            state
        )

    def state(self, name):
        states = self.instance.all_instigator_state()
        return next((state for state in states if state.instigator_name == f"test_{name}"), None)

    def tick(self, name):
        state = self.state(name)
        cursor = getattr(state.instigator_data, "cursor", None)
        result = evaluate(self.instance, name, self.definitions, cursor)
        self.record(name, "SUCCESS" if result.run_requests else "SKIPPED", result.skip_message)
        if name != "schedule":
            data = instigation.SensorInstigatorData(cursor=result.cursor)
            self.instance.update_instigator_state(state.with_data(data))
            for event in result.asset_events:
                self.instance.report_runless_asset_event(event)
        return _outcome(result)

    def record(self, name, status, reason=None):
        state = self.state(name)
        error = SerializableErrorInfo("Timed out", [], "Error")
        self.instance.create_tick(
            instigation.TickData(
                state.instigator_origin_id,
                state.instigator_name,
                state.instigator_type,
                instigation.TickStatus[status],
                time.time(),
                run_ids=[],
                skip_reason=reason,
                error=error if status == "FAILURE" else None,
                selector_id=state.selector_id,
            )
        )
