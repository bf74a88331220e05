"""Reading another tool's config as that tool would."""

import json
from pathlib import Path
from typing import Any

import yaml

from dataprep_assets.errors import RecipeError


def read_config(path: Path) -> dict[str, Any]:
    """A JSON or YAML mapping. Errors give the line but never quote it, as it may hold a secret."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        # Unlike a recipe, a config may repeat a key: its tool lets the last one win.
        config = json.loads(text) if path.suffix.lower() == ".json" else yaml.safe_load(text)
    except OSError as error:
        raise RecipeError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise RecipeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise RecipeError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise RecipeError(
            f"{path}{f', line {mark.line + 1}' if mark else ''}: not valid YAML."
        ) from None
    if not isinstance(config, dict):
        raise RecipeError(
            f"{path} is not a config: it holds no mapping. For data, use `dataprep init`."
        )
    return config
