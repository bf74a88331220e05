"""Reading a recipe file, with every mistake in it explained at once."""

import os
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.model import Recipe

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::-([^}]*))?\}")


class _Loader(yaml.SafeLoader):
    """YAML in which a repeated key is an error rather than a silent replacement."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        for index, key in enumerate(keys):
            if any(key.value == earlier.value for earlier in keys[:index]):
                problem = f"the key `{key.value}` is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    """Parse a YAML file. Errors give the line but never quote it, as it may hold a secret."""
    try:
        return yaml.load(path.read_text(encoding="utf-8-sig"), _Loader)
    except OSError as error:
        raise RecipeError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise RecipeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Put quotes around values that hold `${`, `: ` or start with `*`."
        plain = "twice" in (error.problem or "")
        raise RecipeError(f"{path}{line}: {error.problem}.{'' if plain else hint}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise RecipeError(f"{path} is not valid YAML in UTF-8.") from None


def load_recipe(path: str | os.PathLike[str] = "recipe.yaml") -> Recipe:
    """Read and validate a recipe. Raises `RecipeError` with what to change."""
    file = Path(path).expanduser().absolute()
    if file.is_dir():
        file /= "recipe.yaml"
    if not file.exists():
        raise RecipeError(f"There is no recipe at {file}. `dataprep init` writes one.")
    return parse_recipe(read_yaml(file), file)


def parse_recipe(written: Any, file: Path) -> Recipe:
    """Validate the content of a recipe as if it stood in `file`."""
    if not isinstance(written, dict):
        raise RecipeError(f"{file} has to be a mapping with `tokenizer` and `sources`.")
    file = file.parent.resolve() / file.name
    default_name = (file.parent.name if file.stem == "recipe" else file.stem) or "recipe"
    settings = _expanded(written, file)
    try:
        recipe = Recipe.model_validate(settings | {"name": settings.get("name") or default_name})
    except ValidationError as error:
        raise RecipeError("\n".join([f"{file} is not valid:", *_explained(error)])) from None
    recipe._file, recipe._written = file, written
    return recipe


def _expanded(value: Any, file: Path) -> Any:
    """Replace `${NAME}` and `${NAME:-default}` in every string. `$${NAME}` stays literal."""

    def lookup(match: re.Match[str]) -> str:
        escaped, name, default = match.groups()
        found = match[0][1:] if escaped else os.environ.get(name, default)
        if found is None:
            raise RecipeError(f"{file} uses the environment variable {name}, which is not set.")
        return str(found)

    if isinstance(value, dict):
        return {key: _expanded(item, file) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, file) for item in value]
    return _VARIABLE.sub(lookup, value) if isinstance(value, str) else value


def _explained(error: ValidationError) -> list[str]:
    problems = error.errors(include_input=False)
    # A list whose items all failed is reported as too short as well, which would mislead.
    problems = [problem for problem in problems if problem["type"] != "too_short"] or problems
    return [_line(problem) for problem in problems]


def _line(problem: ErrorDetails) -> str:
    place = "".join(f"[{part}]" if type(part) is int else f".{part}" for part in problem["loc"])
    message = {
        "missing": "this key is required",
        "tuple_type": "should be a list",
        "model_type": "should be a mapping",
        "too_short": "needs at least one entry",
    }.get(problem["type"], problem["msg"].removeprefix("Value error, ").replace("Input s", "s"))
    return f"  {place[1:]}: {message}" if place else f"  {message}"
