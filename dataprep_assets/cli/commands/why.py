"""`dataprep why`."""

from typing import Annotated

import typer

from dataprep_assets.cli.common import DEFAULT_RECIPE, JsonOption, RecipeOption, VariantOption
from dataprep_assets.quoting import visible


def command(
    position: Annotated[str, typer.Argument(metavar="FILE:ROW", help="Such as chats.jsonl:12.")],
    recipe: RecipeOption = DEFAULT_RECIPE,
    variant: VariantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Tell what became of one row in the last run, blocked or not."""
    from dataprep_assets.recipe.loading import load_recipe
    from dataprep_assets.reports.text_output import why_lines
    from dataprep_assets.reports.why import why

    answer = why(load_recipe(recipe, variant), position)
    print(answer.model_dump_json(indent=2) if as_json else visible("\n".join(why_lines(answer))))
