"""Settings to suggest for a source, and their lines in a recipe."""

import re
from typing import Any

import yaml

from dataprep_assets.conversations.model import as_json
from dataprep_assets.recipe.source import Shape, Source

Guess = dict[str, Any]
"""Keys of a source, as a recipe writes them."""


def with_settings(source: Source, settings: Guess) -> Source:
    shape = Shape.model_validate(_beside_present(settings, source))
    return source.model_copy(update={key: getattr(shape, key) for key in settings})


def setting_lines(settings: Guess, source: Source) -> list[str]:
    """With what the source has under the same keys, so that a line can replace the present one."""
    return [f"{key}: {as_setting(v)}" for key, v in _beside_present(settings, source).items()]


def _beside_present(settings: Guess, source: Source) -> Guess:
    present = source.model_dump(mode="json", include=set(settings), exclude_defaults=True)
    return {
        key: value | (present.get(key, {}) | value) if isinstance(value, dict) else value
        for key, value in settings.items()
    }


def list_line(key: str, names: list[str]) -> str:
    return f"{key}: [{', '.join(map(as_setting, dict.fromkeys(names)))}]"


def as_setting(value: Any) -> str:
    """As one would type it in a recipe, on one line."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{as_setting(k)}: {as_setting(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        items = [as_setting(item) for item in value]
        return items[0] if len(items) == 1 else f"[{', '.join(items)}]"
    if not isinstance(value, str):
        return as_json(value)
    bare = re.fullmatch(r"[^\W\d][\w.-]*", value) and yaml.safe_load(value) == value
    return str(value) if bare else as_json(value)
