"""Doing in this process what the UI and the daemon do."""

import dagster as dg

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


def tick(project, instance, name, definitions=None):
    """The run that a sensor or the schedule requests, or its reason to skip."""
    definitions = definitions or build_definitions(project.recipe)
    repository = definitions.get_repository_def()
    if name == "schedule":
        context = dg.build_schedule_context(instance, repository_def=repository)
        result = repository.get_schedule_def("test_schedule").evaluate_tick(context)
    else:
        context = dg.build_sensor_context(instance, repository_def=repository)
        result = repository.get_sensor_def(f"test_{name}").evaluate_tick(context)
    return result.run_requests[0] if result.run_requests else result.skip_message


def follow(project, instance, request):
    return launch(project, instance, list(request.asset_selection), request.tags)
