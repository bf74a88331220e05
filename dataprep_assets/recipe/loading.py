"""Reading a recipe file, with every mistake in it explained at once."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from dataprep_assets.errors import RecipeError
from dataprep_assets.quoting import printable
from dataprep_assets.recipe.base import Settings, user_path
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.shared import Shared
from dataprep_assets.recipe.variables import expand_variables
from dataprep_assets.recipe.variants import require_compatible, tokenizing, written_variant
from dataprep_assets.recipe.yaml_files import read_yaml


def load_recipe(path: str | os.PathLike[str] = "recipe.yaml", variant: str | None = None) -> Recipe:
    """Read and validate a recipe, or one variant. Raises `RecipeError` with what to change."""
    return read_recipe(path).with_variant(variant or "")


def read_recipe(path: str | os.PathLike[str], **defaults: object) -> Recipe:
    file = user_path(path).absolute()
    if file.is_dir():
        file /= "recipe.yaml"
    if not file.exists():
        raise RecipeError(f"There is no recipe at {file}. `dataprep init` writes one.")
    try:
        return parse_recipe(read_yaml(file), file, **defaults)
    except RecipeError as error:
        if file.suffix.lower() in (".yaml", ".yml"):
            raise
        raise RecipeError(
            f"{error}\nA recipe is a YAML file. If this is data, `dataprep init` writes its recipe."
        ) from None


def parse_recipe(written: Any, file: Path, **defaults: object) -> Recipe:
    """Validate the content of a recipe as if it stood in `file`."""
    if not isinstance(written, dict):
        raise RecipeError(f"{file} has to be a mapping with `tokenizer` and `sources`.")
    file = file.parent.resolve() / file.name
    if re.search("[\ud800-\udfff]", str(file)):
        raise RecipeError(f"The path {printable(str(file))} is not UTF-8. Rename it.")
    default_name = (file.parent.name if file.stem == "recipe" else file.stem) or "recipe"
    settings, secrets = expand_variables(written, file)
    for key, default in (defaults | {"name": default_name}).items():
        settings[key] = settings.get(key) or default
    try:
        recipe = Recipe.model_validate(settings)
    except ValidationError as error:
        raise RecipeError("\n".join([f"{file} is not valid:", *_explained(error)])) from None
    family, first = _family(recipe, settings, file), dict[str, str]()
    for each in family:
        each._file, each._secret_variables, each._family = file, secrets, recipe._family
    for each in family if recipe.variants else ():
        recipe._family.members[each.variant] = each
        for source in each.sources:
            owner = first.setdefault(tokenizing(each, source), each.variant)
            recipe._family.tokenized_by[each.variant, source.name] = owner
    return recipe


def _family(recipe: Recipe, settings: dict[str, Any], file: Path) -> list[Recipe]:
    """The recipe, and each of its variants validated as one."""
    family, problems = [recipe], list[str]()
    for name in recipe.variants:
        try:
            variant = Recipe.model_validate(own := written_variant(recipe, settings, name))
            variant._variant = name
            require_compatible(variant, family)
            family.append(variant)
        except ValidationError as error:
            problems += (_of_variant(name, line, own["sources"]) for line in _explained(error))
        except ValueError as error:
            problems.append(f"  variants.{name}: {error}")
    if problems:
        raise RecipeError("\n".join([f"{file} is not valid:", *problems]))
    return family


def _of_variant(name: str, line: str, sources: list[Any]) -> str:
    """A variant knows a source by its name, and not by its place in the list."""
    line = re.sub(r"^  sources\[(\d+)]", lambda m: f"  sources.{sources[int(m[1])]['name']}", line)
    return f"  variants.{name}: {line.lstrip()}"


def _explained(error: ValidationError) -> list[str]:
    problems = error.errors(include_input=False)
    # A list whose items all failed is reported as too short as well, which would mislead.
    problems = [problem for problem in problems if problem["type"] != "too_short"] or problems
    return [_line(problem) for problem in problems]


def _line(problem: ErrorDetails) -> str:
    place = "".join(f"[{part}]" if type(part) is int else f".{part}" for part in problem["loc"])
    place = place.removesuffix(".[key]")
    message = {
        "missing": "this key is required",
        "tuple_type": "should be a list",
        "int_parsing": "should be a whole number, in digits",
        "float_parsing": "should be a plain number, such as 0.1",
        "string_type": "should be text. Put quotes around it",
        "model_type": "should be a mapping",
        "dict_type": "should be a mapping",
        "too_short": "needs at least one entry",
    }.get(problem["type"], problem["msg"].removeprefix("Value error, ").replace("Input s", "s"))
    key = problem["ctx"]["key"] if problem["type"] == "unknown_key" else ""
    if homes := [home for home, name in _keys(Recipe) if name == key and home != "decontaminate."]:
        where = " or ".join(f"under `{home[:-1]}`" if home else "at the top" for home in homes[:2])
        message = f"`{key}` belongs {where}."
    return f"  {place[1:]}: {message}" if place else f"  {message}"


def _keys(annotation: Any, at: str = "") -> Iterator[tuple[str, str]]:
    """Each key's place and name. Those inside a shared key are given once, at the top."""
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        yield from ((at, name) for name in annotation.model_fields)
        for name, field in annotation.model_fields.items():
            if at != "sources." or name not in Shared.model_fields:
                yield from _keys(field.annotation, f"{at}{name}.")
    for argument in get_args(annotation):
        yield from _keys(argument, at)
