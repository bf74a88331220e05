"""For each asset, a hash of the settings and code that make it, known without the tokenizer."""

from dataprep_assets.conversations.stage import conversation_settings
from dataprep_assets.errors import DataprepError
from dataprep_assets.pipeline.graph import Asset, Stage, assets_of
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.sources.stage import source_settings
from dataprep_assets.storage.store import cache_key
from dataprep_assets.tokenization.template.choosing import read_template


def code_versions(recipe: Recipe) -> dict[Asset, str]:
    return {asset: cache_key(_settings(recipe, asset))[:12] for asset in assets_of(recipe)}


def _settings(recipe: Recipe, asset: Asset) -> object:
    if asset.stage is Stage.TRAINING_SET:
        return recipe.model_dump(mode="json", exclude={"alerts", "refresh", "dask_scheduler"})
    if asset.stage is Stage.EVALUATION:
        return next(files for files in recipe.decontaminate if files.name == asset.name)
    source = recipe.source(asset.name)
    try:
        if asset.stage is Stage.SOURCE:
            return source_settings(source)
        if asset.stage is Stage.CONVERSATIONS:
            return conversation_settings(source, recipe.folder)
        template = source.chat_template and read_template(source.chat_template, recipe.folder)
    except DataprepError as error:
        # A missing template or function fails its own step, and leaves the others usable.
        return str(error)
    labelling = source.model_dump(mode="json", include=set(Labelling.model_fields))
    return labelling, template, recipe.tokenizer, recipe.max_length, recipe.engines
