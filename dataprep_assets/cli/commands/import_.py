"""`dataprep import`."""

from pathlib import Path
from typing import Annotated

import typer

from dataprep_assets.cli.common import DEFAULT_RECIPE, JsonOption
from dataprep_assets.quoting import visible


def command(
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="The other tool's config.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="RECIPE", help="The recipe to write.")
    ] = DEFAULT_RECIPE,
    tokenizer: Annotated[
        str | None, typer.Option(help="A Hub id or a folder, in place of the config's.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="The data's file or folder, in place of the config's.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a recipe from an axolotl, nanotron, DataTuner, H2O or LLaMA-Factory config."""
    from dataprep_assets.importers.recipe_writer import run_command
    from dataprep_assets.importers.registry import import_config

    imported = import_config(config, output, tokenizer, data)
    if as_json:
        print(imported.model_dump_json(indent=2))
        return
    written = ", ".join(map(str, [imported.recipe, *imported.files]))
    notes = [f"  {setting}: {why}" for setting, why in imported.not_carried_over.items()]
    lines = [
        f"Wrote {written} from the {imported.tool} config.",
        f"Sources: {', '.join(imported.sources)}",
        *(["Not carried over:", *notes] if notes else []),
        f"Next: {run_command(output)}",
    ]
    print(visible("\n".join(lines)))
