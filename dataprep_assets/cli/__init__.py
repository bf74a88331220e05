"""The `dataprep` command. Each command imports what it needs when it runs, so `--help` is quick."""

import io
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from dataprep_assets.cli import commands
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.execution.interrupts import resending_lost_interrupts
from dataprep_assets.quoting import visible

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in pkgutil.iter_modules(commands.__path__):
    _command = import_module(f"{commands.__name__}.{_module.name}").command
    _name = _module.name.rstrip("_").replace("_", "-")
    # Without a short help of its own, the list of commands cuts each description off.
    app.command(_name, short_help=_command.__doc__)(_command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("dataprep-assets"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Turn LLM fine-tuning files into a training set that you can trust.

    Start with `dataprep init FILE...`, then `dataprep show` and `dataprep run`.
    """


def main() -> None:
    """Exit with 0 on success, 1 if a check or step failed, and 2 for a wrong call or recipe."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # In any locale.
    try:
        with resending_lost_interrupts():
            app(prog_name="dataprep")
    except (DataprepError, OSError) as error:
        print(f"Error: {visible(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, RecipeError) else 1)
