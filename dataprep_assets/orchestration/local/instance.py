"""The Dagster instance that a recipe's runs are recorded in."""

import os
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import DBAPIError

from dataprep_assets.cache.files import write_atomically
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.orchestration.local.storage import OpenEventLog, OpenRunStorage
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.secrets import first_line

_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
# Steps print nothing, and capturing their output would start two more processes for each run.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
# A run that never starts would hold refreshes up.
run_monitoring:
  enabled: true
retention:
  sensor:
    purge_after_days:
      skipped: 7
"""
_DATABASES = {
    "history/runs.db": "runs",
    "history/runs/index.db": "event_logs",
    "schedules/schedules.db": "job_ticks",
}
"""Each with a table that it has to hold."""


def dagster_home(recipe: Recipe) -> Path:
    """`DAGSTER_HOME` if it is set, else a folder beside the recipe, made on first use."""
    if named := os.environ.get("DAGSTER_HOME"):
        return user_path(named).absolute()
    home = recipe.state_folder / "dagster"
    # A power cut can leave it empty, which would switch telemetry on.
    if not (settings := home / "dagster.yaml").exists() or not settings.read_bytes().strip(b"\0"):
        write_atomically(home / ".gitignore", "*\n")
        write_atomically(settings, _SETTINGS)
    return home


@contextmanager
def open_instance(recipe: Recipe) -> Iterator[dg.DagsterInstance]:
    home = dagster_home(recipe)
    home.mkdir(parents=True, exist_ok=True)
    own = home == recipe.state_folder / "dagster"
    try:
        with _opened(home, own=own) as instance:
            yield instance
    except DBAPIError as error:
        advice = "Check that its disk has space and that its database answers."
        if _is_corruption(error.orig) and own:
            advice = f"Its history is now in {_set_history_aside(home)}. Run again."
        elif _is_corruption(error.orig):
            advice = "Restore its `history` and `schedules` folders, or move them away."
        raise DataprepError(
            f"Cannot record the run in the Dagster instance in {home}: {first_line(error.orig)}. "
            f"{advice}"
        ) from None


def _is_corruption(error: BaseException | None) -> bool:
    name = getattr(error, "sqlite_errorname", "")
    return name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _is_corrupt(database: Path, table: str) -> bool:
    """A large one is only opened, since checking each page would slow every run."""
    if not database.is_file():
        return False
    try:
        with closing(sqlite3.connect(database)) as connection:
            if not connection.execute(f"PRAGMA table_info({table})").fetchall():
                return True
            is_small = database.stat().st_size < 32 << 20
            return is_small and connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",)
    except sqlite3.DatabaseError as error:
        return _is_corruption(error)


def _set_history_aside(home: Path) -> Path:
    """All of it, since the databases refer to each other. No build depends on it."""
    aside = Path(tempfile.mkdtemp(prefix="damaged-", dir=home))
    for name in ("history", "schedules"):
        if (home / name).exists():
            (home / name).rename(aside / name)
    return aside


def _opened(home: Path, *, own: bool) -> dg.DagsterInstance:
    # Two processes that create an instance's tables at once trip over each other.
    with FileLock(home / "open.lock"):
        if own and any(_is_corrupt(home / name, table) for name, table in _DATABASES.items()):
            aside = _set_history_aside(home)
            print(f"The history of runs was damaged, and is now in {aside}.", file=sys.stderr)
        try:
            return dg.DagsterInstance.local_temp(str(home), _overrides(home))
        except (OSError, DBAPIError):
            raise
        except Exception as error:  # Each kind of storage raises its own kinds.
            raise RecipeError(
                f"Cannot open the Dagster instance in {home}. Check its dagster.yaml and its "
                f"database. Dagster said: {first_line(error)}"
            ) from None


def _overrides(home: Path) -> dict[str, Any]:
    """A faster way to write the same databases, unless the user has chosen the settings."""
    settings = home / "dagster.yaml"
    if not settings.exists() or settings.read_bytes() != _SETTINGS.encode():
        return {}

    def storage(kind: type, folder: str) -> dict[str, Any]:
        config = {"base_dir": f"{home / folder}{os.sep}"}
        return {"module": kind.__module__, "class": kind.__name__, "config": config}

    return {
        "run_storage": storage(OpenRunStorage, "history"),
        "event_log_storage": storage(OpenEventLog, "history/runs"),
    }
