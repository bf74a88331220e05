"""The UI's address, for the links in alerts. `dataprep run` has to find it too."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dataprep_assets.cache.files import write_atomically
from dataprep_assets.recipe.model import Recipe

LOCATION = "dataprep"


def ui_url(recipe: Recipe) -> str:
    """The recipe's `alerts.ui_url` if it states one, else that of a running `dataprep ui`."""
    if "ui_url" not in recipe.alerts.model_fields_set:
        with suppress(FileNotFoundError):
            return _file(recipe).read_text(encoding="utf-8")
    return recipe.alerts.ui_url.rstrip("/")


@contextmanager
def announced(recipe: Recipe, url: str) -> Iterator[None]:
    write_atomically(_file(recipe), url)
    try:
        yield
    finally:
        _file(recipe).unlink(missing_ok=True)


def _file(recipe: Recipe) -> Path:
    return recipe.state_folder / "ui" / "url"
