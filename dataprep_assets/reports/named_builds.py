"""Naming a build on the command line, and pinning it."""

from collections.abc import Callable
from pathlib import Path

from dataprep_assets.builds.manifest import MANIFEST
from dataprep_assets.builds.output_folder import Output
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.base import user_path


def find_build(name: str, open_output: Callable[[], Output]) -> Path:
    """The folder for a path, `latest`, a variant, or an id's start. A path needs no recipe."""
    path = user_path(name)
    for folder in (path, path / "latest"):
        if name and (folder / MANIFEST).is_file():
            return folder.resolve()
    if len(path.parts) != 1:
        raise RecipeError(f"`{name}` is not a build: it has no {MANIFEST}.")
    output = open_output()
    if (output.variants / name / "latest" / MANIFEST).is_file():
        return (output.variants / name / "latest").resolve()
    ids = sorted(manifest.parent.name for manifest in output.builds.glob(f"*/{MANIFEST}"))
    if not ids:
        raise RecipeError(f"There is no build in {output.folder} yet. `dataprep run` makes one.")
    wanted = output.latest_id() or name if name == "latest" else name
    matches = [wanted] if wanted in ids else [known for known in ids if known.startswith(wanted)]
    if len(matches) != 1:
        count = "Several builds match" if matches else "No build matches"
        raise RecipeError(f"{count} `{name}` in {output.builds}: {', '.join(matches or ids)}.")
    return output.builds / matches[0]


def pinned(output: Output) -> set[str]:
    return {path.name for path in output.pins.glob("*")}


def pin(output: Output, name: str) -> str:
    """Keep a build from `gc`. Returns its id."""
    find_build(name, lambda: output)  # A mistake should not create the output folder.
    with output.locked():
        build = find_build(name, lambda: output)
        if build.resolve() != (output.builds / build.name).resolve():
            raise RecipeError(f"{build} is not in {output.builds}. Name its --recipe or --variant.")
        output.pins.mkdir(exist_ok=True)
        (output.pins / build.name).touch()
    return build.name


def unpin(output: Output, name: str) -> str:
    """A pin can be removed by its id even if its build is gone."""
    output.require_own()
    build_id = name if name in pinned(output) else find_build(name, lambda: output).name
    if build_id not in pinned(output):
        raise RecipeError(f"The build {build_id} is not pinned.")
    (output.pins / build_id).unlink()
    return build_id
