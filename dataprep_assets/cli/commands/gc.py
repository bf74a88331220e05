"""`dataprep gc`."""

from typing import TYPE_CHECKING, Annotated

import typer

from dataprep_assets.cli.common import DEFAULT_RECIPE, JsonOption, RecipeArgument
from dataprep_assets.quoting import visible

if TYPE_CHECKING:
    from dataprep_assets.recipe.model import Recipe


def _erase_runs(recipe: "Recipe", before: float, dry_run: bool) -> tuple[int, list[str]]:
    """Only a deletion pays for importing Dagster."""
    from dataprep_assets.orchestration.local.run_erasure import erase_runs

    return erase_runs(recipe, before, dry_run)


def command(
    recipe: RecipeArgument = DEFAULT_RECIPE,
    keep: Annotated[int, typer.Option(min=0, help="How many of the last builds to keep.")] = 3,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Free old builds and shards. The latest build and pinned ones always stay."""
    from dataprep_assets.recipe.loading import load_recipe
    from dataprep_assets.reports.gc import collect
    from dataprep_assets.reports.text_output import gc_lines

    done = collect(load_recipe(recipe), keep, dry_run=dry_run, erase_runs=_erase_runs)
    print(done.model_dump_json(indent=2) if as_json else visible("\n".join(gc_lines(done))))
