"""What commands share: their usual arguments, and printing users' text as text."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import Console

DEFAULT_RECIPE = Path("recipe.yaml")
RecipeArgument = Annotated[Path, typer.Argument(metavar="RECIPE", help="The recipe's file.")]
RecipeOption = Annotated[Path, typer.Option("--recipe", "-r", help="The recipe's file.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Escape what a terminal would obey rather than show."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def console(*, stderr: bool = False) -> "Console":
    """A console that reads no markup in what it prints, and breaks no path across lines."""
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=stderr)
