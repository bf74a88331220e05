"""`dataprep verify`."""

from typing import Annotated

import typer

from dataprep_assets.cli.common import JsonOption
from dataprep_assets.quoting import visible


def command(
    location: Annotated[
        str,
        typer.Argument(
            metavar="PATH_OR_URL",
            help="A build, an output folder, or a URL that was pushed to. It needs no recipe.",
        ),
    ],
    as_json: JsonOption = False,
) -> None:
    """Prove that a build is whole and agrees with its manifest, wherever it is."""
    from dataprep_assets.builds.manifest import MANIFEST
    from dataprep_assets.checks.verify import verify

    found = verify(location)
    if as_json:
        print(found.model_dump_json(indent=2))
    elif found.passed:
        contents = f"{found.examples:,} examples, {found.files:,} files, {found.size / 1e6:,.1f} MB"
        print(visible(f"Build {found.id} at {found.location} is whole: {contents}."))
    else:
        print(visible(f"Build {found.id} at {found.location} is damaged:"))
        for problem in found.problems:
            print(" ", visible(f"{problem.position}: {problem.detail}").replace("\n", " "))
        print("Copy it again. Where it was built, `dataprep run` mends it.")
        if any(problem.file == MANIFEST for problem in found.problems):
            print(f"Before that run, delete its {MANIFEST}.")
    raise typer.Exit(0 if found.passed else 1)
