"""`dataprep push`."""

from pathlib import Path
from typing import Annotated

import typer

from dataprep_assets.cli.common import DEFAULT_RECIPE, JsonOption, RecipeOption, VariantOption
from dataprep_assets.quoting import visible


def command(
    url: Annotated[
        str | None,
        typer.Argument(metavar="URL", help="By default, each URL under the recipe's `push`."),
    ] = None,
    include: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Also send `rejects`, `findings` or `kept_columns`."),
    ] = None,
    public: Annotated[bool, typer.Option("--public", help="Allow a public Hub data set.")] = False,
    recipe: RecipeOption = DEFAULT_RECIPE,
    variant: VariantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy the latest build to a bucket, a folder or the Hugging Face Hub."""
    import json
    import sys

    from dataprep_assets.delivery.push import destinations_for, push_to_each
    from dataprep_assets.pipeline.result import last_run_fell_short
    from dataprep_assets.recipe.loading import load_recipe

    loaded = load_recipe(recipe, variant)
    results = push_to_each(loaded, destinations_for(loaded, url, Path.cwd(), include or [], public))
    if last_run_fell_short(loaded):
        print(
            f"Warning: the last run published nothing, so this is the older build {results[0].id}. "
            "`dataprep run` says what stops a newer one.",
            file=sys.stderr,
        )
    if as_json:
        print(json.dumps([pushed.model_dump() for pushed in results], indent=2))
        return
    for pushed in results:
        print(visible(f"Pushed: {pushed.url}"))
        print(f"  {pushed.summary}")
