"""Dagster's webserver and daemon as children of this process, kept in step with the recipe."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import dagster as dg

from dataprep_assets.browser.address import HOST
from dataprep_assets.cache.files import digest, write_atomically
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.orchestration.alerts.reporting import send_stoppage
from dataprep_assets.orchestration.component import build_definitions
from dataprep_assets.orchestration.local import dagster_child
from dataprep_assets.orchestration.local.instance import dagster_home, open_instance
from dataprep_assets.orchestration.local.ui_address import LOCATION, announced
from dataprep_assets.orchestration.names import INTERRUPTED
from dataprep_assets.pipeline.graph import assets_of, code_versions
from dataprep_assets.recipe.base import slug
from dataprep_assets.recipe.loading import load_recipe
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.outside_files import OutsideFiles
from dataprep_assets.recipe.secrets import without_credentials

_POLL_SECONDS, _STOP_SECONDS = 1, 30
_RELOAD = f"""mutation {{
  reloadRepositoryLocation(repositoryLocationName: "{LOCATION}") {{
    ... on WorkspaceLocationEntry {{ locationOrLoadError {{ ... on PythonError {{ message }} }} }}
  }}
}}"""


def serve(recipe: Recipe, port: int, say: Callable[[str], None]) -> None:
    """Returns on SIGINT, SIGTERM or SIGHUP, once every child has ended."""
    build_definitions(recipe)
    _require_free(port)
    with open_instance(recipe):  # Its tables are made once, before several processes want them.
        pass
    log, files = recipe.state_folder / "ui" / f"{port}.log", OutsideFiles()
    loaded = _edition(recipe.file, files)
    lineage = f"locations/{LOCATION}/asset-groups/{slug(recipe.name)}"
    address = f"http://{HOST}:{port}"
    with (
        suppress(KeyboardInterrupt),
        announced(recipe, address),
        _dagster(recipe, port, log) as process,
    ):
        say(f"Starting Dagster. Its log is {log}")
        ready = False
        while process.poll() is None:
            with suppress(OSError, http.client.HTTPException):  # Not up yet, or busy: try again.
                if not ready:
                    _query(port, "{ version }")
                    say(f"Ready at {address}/{lineage}")
                    ready = True
                files = files.next_look()
                if (edition := _edition(recipe.file, files)) != loaded:
                    say(_reload(recipe.file, port))
                    loaded = edition
            time.sleep(_POLL_SECONDS)
        with suppress(DataprepError):
            recipe = load_recipe(recipe.file)
        send_stoppage(recipe, "daemon", "Dagster stopped by itself. Start `dataprep ui` again.")
        ending = "\n".join(log.read_text(errors="replace").splitlines()[-10:])
        raise DataprepError(f"Dagster stopped. {log} ends:\n{without_credentials(ending)}")


def _require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise RecipeError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Stop what is using "
            "it, or choose another with `--port`."
        ) from None


def _edition(file: Path, files: OutsideFiles) -> str:
    """Changes with the recipe, and with the templates and functions that it names."""
    try:
        recipe = load_recipe(file)
    except RecipeError as error:
        return str(error)
    urls = [url.get_secret_value() for url in recipe.alerts.urls]
    with files.active():
        return digest(list(code_versions(recipe).values()), recipe.refresh, urls)


def _reload(file: Path, port: int) -> str:
    """An invalid recipe is not loaded, since it would take the assets out of the UI."""
    try:
        recipe = load_recipe(file)
        build_definitions(recipe)
    except RecipeError as error:
        return f"{error}\nThe UI keeps the last valid recipe until this is corrected."
    entry = (_query(port, _RELOAD).get("data") or {}).get("reloadRepositoryLocation") or {}
    if (location := entry.get("locationOrLoadError")) == {}:
        return "\n".join([f"Reloaded {file.name}.", *_unreadable(recipe)])
    return f"Dagster could not reload {file.name}. {(location or {}).get('message', '')}"


def _unreadable(recipe: Recipe) -> Iterable[str]:
    """What is wrong with the templates and functions that it names. Their steps will fail."""
    problems = {}
    for asset in assets_of(recipe):
        try:
            asset.settings_hash(recipe)
        except DataprepError as error:
            problems[str(error)] = asset
    return problems


def _query(port: int, query: str) -> Any:
    # Not urllib, which would send this through any proxy that the environment names.
    with closing(http.client.HTTPConnection(HOST, port, timeout=180)) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/graphql", json.dumps({"query": query}), headers)
        try:
            return json.load(connection.getresponse())
        except ValueError:
            raise http.client.HTTPException from None


@contextmanager
def _dagster(recipe: Recipe, port: int, log: Path) -> Iterator["subprocess.Popen[bytes]"]:
    module = {"module_name": "dataprep_assets.definitions", "location_name": LOCATION}
    workspace = log.with_name("workspace.yaml")
    write_atomically(log.with_name(".gitignore"), "*\n")
    write_atomically(workspace, json.dumps({"load_from": [{"python_module": module}]}))
    environment = os.environ | {
        "DATAPREP_RECIPE": str(recipe.file),
        "DAGSTER_HOME": str(dagster_home(recipe)),
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }
    # `dagster dev`, since its successor `dg dev` is another package and wants a project layout.
    command = [
        sys.executable,
        "-m",
        dagster_child.__name__,
        "dev",
        "-w",
        str(workspace),
        "-h",
        HOST,
    ]
    command += ["-p", str(port), "--log-level", "warning", "--code-server-log-level", "warning"]
    # Handling SIGINT here also keeps the children from inheriting it as ignored, as under `&`.
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for number in stops:
        signal.signal(number, signal.default_int_handler)
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=workspace.parent,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        for number in stops:
            signal.signal(number, signal.SIG_IGN)
        with suppress(DataprepError):
            _interrupt_runs(recipe, ended=False)
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=_STOP_SECONDS)  # Closing its input stops it.
        # What is left of its group is a run under way. Runs can be killed at any point.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        _interrupt_runs(recipe, ended=True)


def _interrupt_runs(recipe: Recipe, *, ended: bool) -> None:
    """The runs that it launched stop with it. They are tagged first, so that none is alerted."""
    statuses = [dg.DagsterRunStatus[name] for name in ("STARTING", "STARTED", "CANCELING")]
    with open_instance(recipe) as instance:
        for run in instance.get_runs(dg.RunsFilter(statuses=statuses)):
            if run.remote_job_origin and run.remote_job_origin.location_name == LOCATION:
                instance.add_run_tags(run.run_id, INTERRUPTED)
                if ended:
                    instance.report_run_canceled(run, "`dataprep ui` was stopped.")
