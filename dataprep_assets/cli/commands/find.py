"""`dataprep find`."""

from pathlib import Path
from typing import Annotated

import typer

from dataprep_assets.cli.common import DEFAULT_RECIPE, JsonOption, RecipeOption, VariantOption
from dataprep_assets.errors import RecipeError
from dataprep_assets.quoting import printable

_LISTED = 20


def command(
    terms: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TEXT | COLUMN=VALUE]...", help="A row has to match them all."),
    ] = None,
    texts: Annotated[
        list[str] | None,
        typer.Option("--text", metavar="TEXT", help="A text, even if it reads as COLUMN=VALUE."),
    ] = None,
    build: Annotated[
        str | None,
        typer.Option(metavar="ID", help="An id, its start, a path, or `blocked`. Default: latest."),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Look in every build.")] = False,
    to_fix: Annotated[
        bool, typer.Option("--to-fix", help="Only the last run's faulty, cut and flagged rows.")
    ] = False,
    count: Annotated[
        int | None,
        typer.Option(
            "-n", metavar="N", min=0, help=f"List so many. Default: {_LISTED}; in JSON, all."
        ),
    ] = None,
    sheet: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write them all as .xlsx or .csv."),
    ] = None,
    recipe: RecipeOption = DEFAULT_RECIPE,
    variant: VariantOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the rows that hold a text or a value, kept or not."""
    if not (terms or texts or to_fix):
        raise RecipeError("Name a TEXT or COLUMN=VALUE to find, or ask for the rows `--to-fix`.")
    if every and (build or sheet):
        raise RecipeError("`--all` goes with neither `--build` nor `--output`.")
    from pydantic import TypeAdapter

    from dataprep_assets.recipe.loading import load_recipe
    from dataprep_assets.reports.find import Matches, find, find_lines, runs_to_search

    limit = _LISTED if count is None and not as_json else count
    found = [
        find(
            run, terms or (), texts or (), to_fix=to_fix, strict=not every, limit=limit, sheet=sheet
        )
        for run in runs_to_search(load_recipe(recipe, variant), build, every=every, last=to_fix)
    ]
    if as_json:
        print(TypeAdapter(list[Matches]).dump_json(found, indent=2).decode())
    else:
        lines = [line for matches in found for line in find_lines(matches)]
        print("\n".join(map(printable, lines)))
        if sheet:
            print(printable(f"Wrote {sheet}"))
