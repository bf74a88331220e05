"""Environment variables in a recipe's strings."""

import os
import re
from pathlib import Path
from typing import Any

from dataprep_assets.errors import RecipeError

MAX_VALUES = 1_000_000
"""YAML's aliases can make a few lines stand for billions of values, or contain themselves."""

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::-([^}]*))?\}")
_NAMES_A_SECRET = re.compile(
    r"(?i)(?:^|_)(?:TOKEN|SECRET|PASSWORD|PASSWD|(?:API|ACCESS|SECRET)_?KEY)$"
)


def expand_variables(settings: dict[str, Any], file: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """Replace `${NAME}` and `${NAME:-default}` in every string. `$${NAME}` stays literal.

    Also returns, for the value of each variable that is named as a secret, its `${NAME}`.
    """
    left, secrets = MAX_VALUES, {}

    def lookup(match: re.Match[str]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        if default and "${" in default:
            raise RecipeError(f"{file}: the default of {name} cannot hold another variable.")
        if (found := os.environ.get(name, default)) is None:
            raise RecipeError(f"{file} uses the environment variable {name}, which is not set.")
        if re.search("[\ud800-\udfff]", found):
            raise RecipeError(f"{file} uses the environment variable {name}, which is not UTF-8.")
        if _NAMES_A_SECRET.search(name):
            secrets[found] = f"${{{name}}}"
        return str(found)

    def expanded(value: Any, depth: int) -> Any:
        nonlocal left
        if (left := left - 1) < 0 or depth > 100:
            raise RecipeError(f"{file} is nested too deeply, or its aliases expand without end.")
        if isinstance(value, dict):
            return {key: expanded(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [expanded(item, depth + 1) for item in value]
        return _VARIABLE.sub(lookup, value) if isinstance(value, str) else value

    return dict(expanded(settings, 0)), secrets
