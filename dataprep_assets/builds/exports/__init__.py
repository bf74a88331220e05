"""Other forms of a build, under `exports/`. A new one is an `Export` and an entry in `EXPORTS`."""

from collections.abc import Iterable, Sequence

from dataprep_assets.builds.exports.base import Export
from dataprep_assets.builds.exports.gemini import GEMINI
from dataprep_assets.builds.exports.hosted import WriteChat, refuse_source, remove_inexpressible
from dataprep_assets.builds.exports.messages import write_messages
from dataprep_assets.builds.exports.nanotron import nanotron_section, write_nanotron
from dataprep_assets.builds.exports.openai import OPENAI
from dataprep_assets.builds.exports.parquet_and_arrow import write_arrow, write_parquet
from dataprep_assets.builds.exports.staged_build import StagedBuild
from dataprep_assets.builds.exports.verl import VERL
from dataprep_assets.builds.kinds import KINDS
from dataprep_assets.builds.kinds.base import BuildKind
from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.selection.example_pool import ExamplePool

EXPORTS: dict[str, Export] = {
    "parquet": Export(
        write_parquet,
        "*.parquet",
        "The same rows and columns. Open it with `pyarrow.parquet.read_table`.",
    ),
    "arrow": Export(
        write_arrow,
        "*.arrow",
        "The same, in Arrow's file format. Open it with `pyarrow.ipc.open_file`.",
    ),
    "messages": Export(
        write_messages,
        "*.messages.jsonl",
        "Each kept row once, cleaned but not cut, in the order of its source.",
    ),
    "nanotron": Export(
        write_nanotron,
        "nanotron",
        "Padded rows in nanotron's columns. Open it with `datasets.load_from_disk`.",
        nanotron_section,
    ),
    "openai": OPENAI,
    "gemini": GEMINI,
    "verl": VERL,
}


def check_export_names(names: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in EXPORTS]:
        raise RecipeError(f"There is no export `{unknown[0]}`. Choose from {', '.join(EXPORTS)}.")


def check_exports(
    names: Sequence[str], kind: BuildKind, files: Iterable[tuple[Source, str, str]]
) -> None:
    """Refuse an export that cannot express the recipe. Each file comes with its format."""
    check_export_names(names)
    for name in names:
        if name not in kind.exports:
            fit = [other.name for other in KINDS.values() if name in other.exports]
            unfit = [other for other in KINDS if other not in fit]
            what = f"neither {' nor '.join(unfit)}" if unfit[1:] else f"not {unfit[0]}"
            raise RecipeError(
                f"The `{name}` export needs a build that is {what} data. Its kind has to be "
                f"{' or '.join(fit)}, and is {kind.name}."
            )
    for source, _, format in files:
        for name in (name for name in names if EXPORTS[name].chat):
            refuse_source(name, source, FORMATS[format].kind, pairs=EXPORTS[name].pairs)


def hosted_exports(recipe: Recipe) -> dict[str, WriteChat]:
    """Those of its exports that may be unable to express a row."""
    return {
        name: chat for name, e in EXPORTS.items() if name in recipe.exports and (chat := e.chat)
    }


def remove_unexportable(recipe: Recipe, pool: ExamplePool) -> None:
    """Leave out the rows that one of the recipe's exports cannot express."""
    if hosted := hosted_exports(recipe):
        remove_inexpressible(recipe, pool, hosted)


def write_exports(build: StagedBuild) -> dict[str, str]:
    """Returns their remarks for the card, by the export's `path`."""
    folder, remarks = build.plan.folder / "exports", {}
    for name in dict.fromkeys(build.recipe.exports):
        folder.mkdir(exist_ok=True)
        if remark := EXPORTS[name].write(build, folder):
            remarks[EXPORTS[name].path] = remark
    return remarks
