"""Another tool's config as a recipe. A new tool is one module and one entry in `IMPORTERS`."""

from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from dataprep_assets.errors import RecipeError
from dataprep_assets.importers import axolotl, datatuner, h2o, llama_factory, nanotron
from dataprep_assets.importers.config_files import read_config
from dataprep_assets.importers.draft import Draft
from dataprep_assets.importers.recipe_writer import as_yaml, comment, write_new
from dataprep_assets.importers.section import Keys, Section
from dataprep_assets.recipe.shared import Shared


class Importer(Protocol):
    def recognizes(self, config: Keys) -> bool: ...

    def convert(self, config: Section, draft: Draft) -> None:
        """Fill in the draft. An importer writes settings, and never touches a token."""


IMPORTERS: dict[str, Importer] = {
    "axolotl": axolotl,
    "nanotron": nanotron,
    "DataTuner": datatuner,
    "H2O LLM Studio": h2o,
    "LLaMA-Factory": llama_factory,
}


class Imported(BaseModel, frozen=True):
    tool: str
    recipe: Path
    files: list[Path]
    """What was written beside the recipe."""
    sources: list[str]
    not_carried_over: dict[str, str]
    """For each such data setting, what to know."""


def import_config(
    config: Path, recipe: Path, tokenizer: str | None = None, data: str | None = None
) -> Imported:
    """Write a valid recipe that means what the config does, or write nothing."""
    content = read_config(config)
    tool = next((name for name, module in IMPORTERS.items() if module.recognizes(content)), None)
    if tool is None:
        raise RecipeError(f"{config} is not a config of {', '.join(IMPORTERS)}.")
    draft = Draft(config, recipe, tokenizer, data)
    try:
        IMPORTERS[tool].convert(Section(content), draft)
        if not draft.sources:
            raise RecipeError("\n  ".join(["no data set can be carried over.", *_notes(draft)]))
    except RecipeError as error:
        raise RecipeError(f"Cannot import the {tool} config {config}: {error}") from None
    write_new(recipe, _text(draft, tool), draft.beside)
    return Imported(
        tool=tool,
        recipe=recipe,
        files=[recipe.parent / name for name in draft.beside],
        sources=[source["name"] for source in draft.sources],
        not_carried_over=draft.notes,
    )


def _notes(draft: Draft) -> list[str]:
    return [f"{setting}: {why}" for setting, why in draft.notes.items()]


def _text(draft: Draft, tool: str) -> str:
    heading = [
        f"Imported from the {tool} config {draft.config.name}. Paths are relative to this file."
    ]
    if draft.notes:
        heading += ["", "Not carried over:", *(f"  {note}" for note in _notes(draft))]
    first, settings = draft.sources[0], dict(draft.settings)
    shared = [
        key
        for key in first
        if key in Shared.model_fields and all(s.get(key) == first[key] for s in draft.sources)
    ]
    settings |= {key: first[key] for key in shared}
    sources = [{k: v for k, v in source.items() if k not in shared} for source in draft.sources]
    return "{}\n\n{}\n".format(
        comment("\n".join(heading)), as_yaml(settings | {"sources": sources})
    )
