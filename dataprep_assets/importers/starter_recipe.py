"""A first recipe for files that come with no config, or a copy of the bundled example."""

import glob
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dataprep_assets.cache.store import Store
from dataprep_assets.errors import RecipeError
from dataprep_assets.importers.file_report import Examiner, FileReport
from dataprep_assets.importers.recipe_writer import (
    as_yaml,
    comment,
    distinct,
    relative,
    tokenizer_name,
    write_new,
)
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.loading import parse_recipe
from dataprep_assets.recipe.secrets import public_location
from dataprep_assets.recipe.source import Source, default_name
from dataprep_assets.sources.fingerprint import fingerprint

EXAMPLE = Path(__file__).parent.parent / "example"
DEFAULT_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"

_RECIPE = """\
# Build with `dataprep run`. Paths are relative to this file.
tokenizer: {tokenizer} # The model that you will train: a Hub id or a folder.
# chat_template: chatml # For a tokenizer that has none: chatml, llama3 or a Jinja file.
max_length: {max_length} # {length_remark}
overlength: drop # drop | truncate | fail
# validation: 0.02 # The share to hold out.
# dedup: exact # none | exact | near

sources:
{sources}

checks: # A rate above `warn` is reported. Above `fail`, nothing is published.
  truncation_rate: {{warn: 0.01, fail: 0.1}}
  empty_labels: {{warn: 0, fail: 0.05}}
  rejected_rows: {{warn: 0, fail: 0.05}}
"""


@dataclass(frozen=True)
class DraftSource:
    """One source of a new recipe."""

    name: str
    path: str
    listing_problems: list[str]
    files: list[FileReport]

    @property
    def formats(self) -> list[str]:
        return list(dict.fromkeys(file.format for file in self.files if file.format))

    @property
    def problems(self) -> list[str]:
        """What the user has to settle before it builds."""
        in_files = (problem for file in self.files for problem in file.problems)
        return list(dict.fromkeys((*self.listing_problems, *in_files)))

    @property
    def suggestions(self) -> list[str]:
        return list(dict.fromkeys(line for file in self.files for line in file.suggestions))


def copy_example(recipe: Path, tokenizer: str | None = None) -> None:
    text = (EXAMPLE / "recipe.yaml").read_text(encoding="utf-8")
    if tokenizer:
        line = f"tokenizer: {as_yaml(tokenizer_name(tokenizer, recipe))}"
        text = re.sub(r"(?m)^tokenizer: \S+", lambda _: line, text)
    data = {f"data/{file.name}": file.read_bytes() for file in sorted(EXAMPLE.glob("data/*.*"))}
    write_new(recipe, text, data)


def start_recipe(
    files: Sequence[str], recipe: Path, tokenizer: str | None = None
) -> list[DraftSource]:
    """Write a recipe with one source for each file, folder, glob or URL."""
    paths = dict.fromkeys(_spelled(file, recipe) for file in files)
    sources: list[DraftSource] = []
    with tempfile.TemporaryDirectory() as scratch:
        # The recipe's folder may not exist yet, so a local tokenizer is looked for from here.
        model = tokenizer or DEFAULT_TOKENIZER
        model = str(user_path(model).absolute()) if user_path(model).exists() else model
        draft = parse_recipe(
            {"tokenizer": model.replace("${", "$${"), "sources": ["."]}, recipe.absolute()
        )
        examiner = Examiner(draft, Store(Path(scratch)))
        for path in paths:
            name = distinct(default_name(path), (s.name for s in sources), Path(path).parent.name)
            sources.append(_examine(name, path, examiner))
        max_length, remark = _max_length([f for source in sources for f in source.files], examiner)
    model = as_yaml(tokenizer_name(tokenizer or DEFAULT_TOKENIZER, recipe))
    entries = "\n".join(map(_entry, sources))
    text = _RECIPE.format(
        tokenizer=model, max_length=max_length, length_remark=remark, sources=entries
    )
    write_new(recipe, text, {})
    return sources


def _max_length(files: list[FileReport], examiner: Examiner) -> tuple[int, str]:
    """The least power of two that holds the longest row, within what the model takes, and why."""
    longest, most = max((file.longest for file in files), default=0), examiner.model_max_length
    enough = max(examiner.recipe.max_length, 1 << max(longest - 1, 0).bit_length())
    chosen = min(enough, most or enough)
    for file in files:
        if file.longest > chosen:
            file.notes.append(
                f"Its longest row has about {file.longest:,} tokens, and the model takes "
                f"{chosen:,}. Longer rows are left out, and `truncation_rate` says how many."
            )
    rows = f" The longest sampled row has about {longest:,}." if longest else ""
    return chosen, "Tokens." + rows + (f" The model takes {most:,}." if most else "")


def _spelled(file: str, recipe: Path) -> str:
    if "://" in file:
        if public_location(file) != file:
            raise RecipeError(
                f"The URL of {public_location(file)} holds credentials or a query. Write it "
                "in the recipe yourself, with `${VARIABLE}` in place of each secret."
            )
        return file
    path = user_path(file)
    if not path.exists() and not glob.has_magic(file):
        raise RecipeError(f"{file} does not exist.")
    return relative(path, recipe)


def _examine(name: str, path: str, examiner: Examiner) -> DraftSource:
    """Look at a source's files as a run would."""
    recipe = examiner.recipe
    # The recipe's folder may not exist yet, and then no `..` leads out of it.
    location = path if "://" in path or recipe.folder.exists() else _resolved(recipe.folder, path)
    source = Source(name=name, path=(location,))
    record = fingerprint(recipe, source, examiner.store)
    reports = [examiner.report(source, file) for file in record.files]
    return DraftSource(name, path, record.problems, reports)


def _resolved(folder: Path, path: str) -> str:
    return str((folder / path).parent.resolve() / Path(path).name)


def _entry(source: DraftSource) -> str:
    remarks = [f"Detected format: {', '.join(source.formats)}"] if source.formats else []
    remarks += source.problems
    if source.suggestions:
        remarks += ["Uncomment what applies, and correct it if need be:", *source.suggestions]
    lines = [f"path: {as_yaml(source.path)}", *comment("\n".join(remarks)).split("\n")]
    return "\n    ".join([f"  - name: {as_yaml(source.name)}", *lines])
