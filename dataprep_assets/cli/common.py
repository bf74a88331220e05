"""The commands' shared arguments, and a console that prints text as text."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import Console

DEFAULT_RECIPE = Path("recipe.yaml")
RecipeArgument = Annotated[Path, typer.Argument(metavar="RECIPE", help="The recipe's file.")]
RecipeOption = Annotated[Path, typer.Option("--recipe", "-r", help="The recipe's file.")]
VariantOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="One of the recipe's `variants`.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]


def console(*, stderr: bool = False) -> "Console":
    """A console that reads no markup in what it prints, and breaks no path across lines."""
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=stderr)
