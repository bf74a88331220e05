"""`dataprep inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from dataprep_assets.cli.common import JsonOption
from dataprep_assets.quoting import visible


def command(
    path: Annotated[
        Path,
        typer.Argument(metavar="PATH", help="An Arrow or Parquet file, saved data set or build."),
    ],
    tokenizer: Annotated[
        str | None, typer.Option(help="A Hub id or a folder. A build carries its own.")
    ] = None,
    count: Annotated[int, typer.Option("-n", min=0, help="How many examples to show.")] = 3,
    as_json: JsonOption = False,
) -> None:
    """Say what some Arrow data is, how to open it, whether it is whole, and what it trains."""
    from dataprep_assets.reports.inspect import inspect
    from dataprep_assets.reports.label_audit import FAULTS
    from dataprep_assets.reports.text_output import inspect_lines

    found = inspect(path, tokenizer, count)
    lines = inspect_lines(found, FAULTS)
    print(found.model_dump_json(indent=2) if as_json else visible("\n".join(lines)))
    raise typer.Exit(1 if found.problems else 0)
