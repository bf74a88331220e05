"""The address of a recipe's browser, and the links that lead into it."""

import os
from collections.abc import Iterable
from urllib.parse import urlencode

import xxhash

from dataprep_assets.cache.files import digest
from dataprep_assets.checks.verdicts import Verdict
from dataprep_assets.recipe.model import Recipe

HOST = "127.0.0.1"
_PORTS = range(20_000, 30_000)


def default_port(recipe: Recipe) -> int:
    """It follows from the recipe's path, so the links that a run records open on any later day."""
    return _PORTS[xxhash.xxh3_64_intdigest(os.fsencode(recipe.file.resolve())) % len(_PORTS)]


def link(recipe: Recipe, page: str = "/", **query: str | None) -> str:
    query = {"variant": recipe.variant} | query
    given = urlencode({name: value for name, value in query.items() if value})
    return f"http://{HOST}:{default_port(recipe)}{page}{'?' * bool(given)}{given}"


def run_mark(checksums: Iterable[str], verdict: Verdict | None = None) -> str:
    """Names a run by the files that it read, and by what a check counted in them.

    A link is recorded before it is known which build, if any, the run will publish.
    """
    return digest(sorted(checksums), verdict and (verdict.count, verdict.total))[:16]
