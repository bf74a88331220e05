"""The `dataprep` command. Each command imports what it needs when it runs, so `--help` is quick."""

import sys

import typer

from dataprep_assets.cli import run
from dataprep_assets.cli.common import plain
from dataprep_assets.errors import DataprepError, RecipeError

app = typer.Typer(
    help="Turn LLM fine-tuning files into a training set that you can trust.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
app.command("run")(run.run)


def main() -> None:
    """Exit with 0 on success, 1 if a check or step failed, and 2 for a wrong call or recipe."""
    try:
        app(prog_name="dataprep")
    except (DataprepError, OSError) as error:
        print(f"Error: {plain(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, RecipeError) else 1)
