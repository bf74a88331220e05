"""`dataprep init`."""

from pathlib import Path
from typing import Annotated

import typer

from dataprep_assets.cli.common import DEFAULT_RECIPE
from dataprep_assets.quoting import visible

FILES_SHOWN = 20


def command(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE", help="Files, folders, globs or URLs to train on."),
    ] = None,
    tokenizer: Annotated[
        str | None, typer.Option(help="The model that you will train: a Hub id or a folder.")
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="RECIPE", help="The recipe to write.")
    ] = DEFAULT_RECIPE,
) -> None:
    """Write a commented recipe for these files, or copy the example."""
    from dataprep_assets.importers.recipe_writer import run_command
    from dataprep_assets.importers.starter_recipe import (
        DEFAULT_TOKENIZER,
        copy_example,
        start_recipe,
    )

    if files:
        sources = start_recipe(files, output, tokenizer)
        lines = [f"Wrote {output}."]
    else:
        copy_example(output, tokenizer)
        sources, lines = [], [f"Wrote the example: {output} and {output.parent / 'data'}/."]
    for source in sources:
        lines.append(f"  {source.name}: {', '.join(source.formats) or 'needs your attention'}")
        lines += [f"    {problem}" for problem in source.listing_problems]
    # Of many files, those with something to settle come first.
    reports = sorted((f for source in sources for f in source.files), key=lambda f: not f.problems)
    for file in reports[:FILES_SHOWN]:
        lines.append(f"{file.file}: {file.format or 'no format yet'}")
        lines += [f"  {line}" for line in (*file.problems, *file.notes)]
    if (more := len(reports) - FILES_SHOWN) > 0:
        lines.append(f"{more:,} more files are not shown.")
    if files and not tokenizer:
        lines.append(f"Its tokenizer is {DEFAULT_TOKENIZER}. Change that to your model's.")
    first = "settle the comments in the recipe, then " if any(s.problems for s in sources) else ""
    print(visible("\n".join([*lines, f"Next: {first}{run_command(output)}"])))
