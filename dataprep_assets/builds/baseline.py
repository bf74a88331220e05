"""A source's baseline: what the user had asked of it when a build was last published.

The manifest cannot say that. An edit that changes no row publishes the same build again, and the
build keeps its first manifest.
"""

from collections.abc import Iterable

from pydantic import BaseModel

from dataprep_assets.builds.inputs import PreparedSource
from dataprep_assets.cache.files import digest
from dataprep_assets.conversations.rules.row_rules import function_sources
from dataprep_assets.recipe.functions import function_source
from dataprep_assets.recipe.model import OPERATING, Recipe
from dataprep_assets.recipe.source import Reading

_READING = {"path", "hub", "slice", "limit", "transform", *Reading.model_fields}
_SELECTING = {
    *("format", "columns", "chain", "converters", "annotate", "filters", "screen", "overlength"),
    *("split", "cap", "cap_per", "repeat", "share"),
}
_SELECTING_IN_ALL = {"max_length", "dedup", "near_duplicates", "drop_prefixes", "decontaminate"}


class Baseline(BaseModel, frozen=True):
    """Its hashes leave defaults out, so that a release's new default or key is no edit."""

    reading: str
    """A hash of the settings that say which of the source's rows are read."""
    selecting: str
    """A hash of the settings and functions that say which of those are kept."""
    recipe: str
    """A hash of every setting that shapes the build."""
    excluded: int
    """Rows that an `exclude_from` list or a review decision left out."""


def baselines_of(recipe: Recipe, sources: Iterable[PreparedSource]) -> dict[str, Baseline]:
    # The rows of one variant depend on what the others can hold.
    family = recipe.family
    whole = digest(
        *(r.model_dump(mode="json", exclude_defaults=True, exclude=OPERATING) for r in family)
    )
    return {prepared.source.name: _baseline(recipe, prepared, whole) for prepared in sources}


def _baseline(recipe: Recipe, prepared: PreparedSource, whole: str) -> Baseline:
    source, folder = prepared.source, recipe.folder
    # What a list removes is counted instead, so naming one excuses no other loss.
    unlisted = source.filters.model_copy(update={"exclude_from": {}})
    stated = source.model_copy(update={"filters": unlisted})
    return Baseline(
        reading=digest(
            source.model_dump(mode="json", exclude_defaults=True, include=_READING),
            source.transform and function_source(source.transform, folder)[1],
        ),
        selecting=digest(
            stated.model_dump(mode="json", exclude_defaults=True, include=_SELECTING),
            recipe.model_dump(mode="json", exclude_defaults=True, include=_SELECTING_IN_ALL),
            function_sources(source, folder),
            source.annotate and function_source(source.annotate, folder)[1],
            *([whole] if len(recipe.family) > 1 else ()),
        ),
        recipe=whole,
        excluded=prepared.conversations.counts["excluded"],
    )
