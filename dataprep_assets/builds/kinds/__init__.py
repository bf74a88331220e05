"""The kinds of build. A new one is a module here, and an entry in `KINDS`."""

from collections.abc import Iterable

from dataprep_assets.builds.kinds.base import BuildKind
from dataprep_assets.builds.kinds.packed import Packed
from dataprep_assets.builds.kinds.preference import Preference
from dataprep_assets.builds.kinds.prompt import Prompt
from dataprep_assets.builds.kinds.sft import Sft
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.conversations.model import Kind
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source

KINDS: dict[str, BuildKind] = {
    kind.name: kind for kind in (Packed(), Sft(), Preference(), Prompt())
}
"""Rows go to the first kind that takes them."""


def kind_of(manifest: Manifest) -> BuildKind:
    if manifest.kind not in KINDS:
        raise DataprepError(f"Build {manifest.id} is of a newer kind. Upgrade to read it.")
    return KINDS[manifest.kind]


def choose_kind(recipe: Recipe, files: Iterable[tuple[Source, str, str]]) -> tuple[BuildKind, str]:
    """The one kind that a recipe makes, and its contents. Each file comes with its format."""
    found = {_taker(recipe, source, FORMATS[format].kind): file for source, file, format in files}
    if len(found) > 1:
        mixed = " and ".join(f"{contents} ({file})" for (_, contents), file in found.items())
        raise RecipeError(
            f"One recipe cannot mix {mixed}. Give each its own, or set their `format`."
        )
    kind, contents = next(iter(found), None) or _taker(recipe, recipe.sources[0], Kind.TEXT)
    kind.validate(recipe, contents)
    return kind, contents


def _taker(recipe: Recipe, source: Source, rows: Kind) -> tuple[BuildKind, str]:
    rows = Kind.PAIR if source.makes_pairs else rows
    offers = ((kind, kind.contents(recipe, source, rows)) for kind in KINDS.values())
    return next((kind, contents) for kind, contents in offers if contents)
