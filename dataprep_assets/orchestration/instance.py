"""The Dagster instance that a recipe's runs are recorded in."""

import os
from pathlib import Path

import dagster as dg
from filelock import FileLock

from dataprep_assets.recipe.model import Recipe
from dataprep_assets.storage.files import write_atomically

_SETTINGS = "telemetry:\n  enabled: false\n"


def dagster_home(recipe: Recipe) -> Path:
    """`DAGSTER_HOME` if it is set, else a folder beside the recipe, made on first use."""
    if named := os.environ.get("DAGSTER_HOME"):
        return Path(named).expanduser().absolute()
    home = recipe.state_folder / "dagster"
    if not (home / "dagster.yaml").exists():
        write_atomically(home / "dagster.yaml", _SETTINGS)
    return home


def open_instance(recipe: Recipe) -> dg.DagsterInstance:
    home = dagster_home(recipe)
    home.mkdir(parents=True, exist_ok=True)
    # Two processes that create an instance's tables at once trip over each other.
    with FileLock(home / "open.lock"):
        return dg.DagsterInstance.from_config(str(home))
