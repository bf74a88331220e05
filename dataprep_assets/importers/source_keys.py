"""A source's keys in an imported recipe, with no more of them than it needs."""

import re
from typing import Any

from dataprep_assets.conversations.messages.roles import ROLES
from dataprep_assets.errors import RecipeError
from dataprep_assets.importers.section import Keys
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.layouts import COLUMN_PREFIX, OWN_PLACEHOLDERS
from dataprep_assets.recipe.source import MessageKeys


def without_empty(settings: Keys) -> Keys:
    """The settings that have a value. The others are left to their defaults."""
    return {key: value for key, value in settings.items() if value}


def one_or_more(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def literal(text: str) -> str:
    """Text for a layout's piece, in which braces are only braces."""
    return text.replace("{", "{{").replace("}", "}}")


def placeholder(column: str) -> str:
    """What stands for a column in a layout's piece."""
    if re.search(r"[{}:!\[\]]", column):
        raise RecipeError(f"a layout cannot name the column `{column}`. Rename it.")
    reserved = fold(column) in OWN_PLACEHOLDERS or fold(column).startswith(COLUMN_PREFIX)
    return f"{{{COLUMN_PREFIX * reserved}{column}}}"


def flat_rows(prompt: list[str], answer: str, **more: str) -> Keys:
    """Rows of a prompt and an answer, of which only the columns that the tool reads are read."""
    unread: Keys = {
        part: more.get(part) or [] for part in ("system", "history", "tools", "reasoning")
    }
    columns = {"prompt": one_or_more(prompt), "answer": answer} | unread
    return {"format": "prompt_completion", "columns": columns}


def message_keys(**keys: str) -> Keys:
    """Of some names for a message's keys, those that are not understood anyway."""
    return {
        part: key
        for part, key in without_empty(keys).items()
        if key not in getattr(MessageKeys(), part)
    }


def role_names(names: dict[str, str]) -> dict[str, str]:
    """Of some names for roles, those that are not understood anyway."""
    return {name: role for name, role in names.items() if name and ROLES.get(fold(name)) != role}
