"""`dataprep verify`."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from dataprep_assets.cli.common import JsonOption
from dataprep_assets.quoting import printable

if TYPE_CHECKING:
    from dataprep_assets.checks.parity.served import Parity
    from dataprep_assets.checks.verify import Verification


def command(
    location: Annotated[
        str,
        typer.Argument(
            metavar="PATH_OR_URL",
            help="A build, an output folder, or a URL that was pushed to. It needs no recipe.",
        ),
    ],
    model: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="A checkpoint's folder, to compare with the build."),
    ] = None,
    server: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="A running llama.cpp or vLLM server, likewise. Its key is DATAPREP_SERVER_KEY.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Prove that a build is whole, and that a checkpoint or a server asks as it trains."""
    from dataprep_assets.builds.reading.location import locate
    from dataprep_assets.builds.reading.reader import BuildFiles
    from dataprep_assets.checks.parity.checkpoint import open_checkpoint
    from dataprep_assets.checks.parity.served import Target, compare
    from dataprep_assets.checks.parity.servers import connect
    from dataprep_assets.checks.verify import verify_at

    build = locate(location)
    targets: list[Target] = [] if model is None else [open_checkpoint(model)]
    targets += [] if server is None else [connect(server)]
    found = verify_at(build)
    served = [compare(BuildFiles(build), target) for target in targets if found.passed]
    if as_json:
        more = {"served": [parity.model_dump() for parity in served]} if targets else {}
        print(json.dumps(found.model_dump() | more, indent=2, ensure_ascii=False))
    else:
        for line in chain(_integrity(found), *(_parity(one, found.id) for one in served)):
            print(printable(line))
    raise typer.Exit(0 if found.passed and not any(one.differences for one in served) else 1)


def _integrity(found: "Verification") -> Iterator[str]:
    from dataprep_assets.builds.manifest import MANIFEST

    if found.passed:
        contents = f"{found.examples:,} examples, {found.files:,} files, {found.size / 1e6:,.1f} MB"
        yield f"Build {found.id} at {found.location} is whole: {contents}."
        return
    yield f"Build {found.id} at {found.location} is damaged:"
    yield from (f"  {p.position}: {p.detail}".replace("\n", " ") for p in found.problems)
    yield "Copy it again. Where it was built, `dataprep run` mends it."
    if any(problem.file == MANIFEST for problem in found.problems):
        yield f"Before that run, delete its {MANIFEST}."


def _parity(parity: "Parity", build: str) -> Iterator[str]:
    if named := parity.trained_on:
        other = ", not on this one" * (named != build)
        yield f"{parity.target} was trained on build {named}{other}."
    if parity.differences:
        yield f"{parity.target} does not ask as the build trains:"
    else:
        yield f"{parity.target} asks as the build trains, in {parity.prompts:,} sampled prompts."
    for one in parity.differences:
        share = f", in {one.prompts:,} of {parity.prompts:,} prompts" * bool(one.prompts)
        yield f"  Likely cause{share}: {one.cause}"
        yield f"    {one.position}: {one.detail}" if one.position else f"    {one.detail}"
    yield from (f"  {remark}" for remark in parity.remarks)
