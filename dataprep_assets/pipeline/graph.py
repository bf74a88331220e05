"""A recipe's assets and their order, derived from the list of stages."""

from collections.abc import Iterable
from typing import Any

from dataprep_assets.cache.files import digest
from dataprep_assets.errors import DataprepError
from dataprep_assets.pipeline.stage import Asset
from dataprep_assets.pipeline.stages import STAGES
from dataprep_assets.recipe.model import Recipe

Graph = dict[Asset[Any], list[Asset[Any]]]
"""Each asset with those that it is made from, upstream first."""


def assets_of(recipe: Recipe) -> Graph:
    """Those of a recipe and all its variants, or those that one variant needs."""
    last_first = (
        a for each in recipe.targets for stage in STAGES[::-1] for a in stage.assets(each)
    )
    return with_upstream(recipe, last_first)


def last_asset(recipe: Recipe) -> Asset[Any]:
    """The one with which a variant, or the recipe itself, is done."""
    return next(asset for stage in STAGES[::-1] for asset in stage.assets(recipe))


def with_upstream(recipe: Recipe, assets: Iterable[Asset[Any]]) -> Graph:
    """Some assets, and all that they are made from at any depth."""
    graph: Graph = {}

    def add(asset: Asset[Any]) -> None:
        if asset not in graph:
            for upstream in (inputs := asset.inputs(recipe)):
                add(upstream)
            graph[asset] = inputs

    for asset in assets:
        add(asset)
    return graph


def code_versions(recipe: Recipe) -> dict[Asset[Any], str]:
    """Each asset's settings hash, short enough to show."""

    def version(asset: Asset[Any]) -> str:
        try:
            return asset.settings_hash(recipe)
        except DataprepError as error:
            # A missing template or function fails its own step, and leaves the others usable.
            return digest(ascii(str(error)))

    return {asset: version(asset)[:12] for asset in assets_of(recipe)}
