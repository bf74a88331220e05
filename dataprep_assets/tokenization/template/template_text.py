"""The text of a source's chat template, and the variables that it is given."""

import difflib
import re
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path

from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.outside_files import read_outside_text

BUILT_IN = Path(__file__).parent / "built_in"

_NOT_VARIABLES = {
    *("messages", "conversations", "tools", "chat_template"),
    *("add_generation_prompt", "continue_final_message", "return_assistant_tokens_mask"),
}
"""What `apply_chat_template` takes for itself, or fills in from each row."""

_TODAY = re.compile(r"""\bstrftime_now\(\s*(?:(['"])([^'"]*)\1\s*\))?""")


def read_template(choice: str, folder: Path) -> str:
    """The text of a recipe's `chat_template`: a file, or a built-in name."""
    names = sorted(path.stem for path in BUILT_IN.glob("*.jinja"))
    if "{%" in choice or "{{" in choice:
        raise RecipeError("`chat_template` names a file. Save the template as one.")
    path = BUILT_IN / f"{choice}.jinja" if choice in names else folder / user_path(choice)
    try:
        return read_outside_text(path)
    except OSError:
        raise RecipeError(
            f"`chat_template: {choice}` is neither a file nor one of {', '.join(names)}."
        ) from None


def template_for(templates: Mapping[str, str], tools: bool) -> str | None:
    """The one that transformers and servers choose for a row with or without tools."""
    return templates.get("tool_use" if tools and "tool_use" in templates else "default")


def variables_of(templates: Iterable[str]) -> set[str]:
    """Every word that may be a variable which can be set for them."""
    return {
        word for template in templates for word in re.findall(r"\w+", template)
    } - _NOT_VARIABLES


def check_arguments(names: Iterable[str], templates: Iterable[str]) -> None:
    """Refuse a template argument that would change nothing, as a misspelled one would."""
    words = variables_of(templates)
    for name in names:
        if name in _NOT_VARIABLES:
            raise RecipeError(f"`{name}` cannot be set in `template_arguments`. Remove it.")
        if name not in words:
            near = difflib.get_close_matches(name, words, n=1, cutoff=0.68)
            advice = f"Did you mean `{near[0]}`?" if near else "Remove it."
            raise RecipeError(
                f"The chat template does not read `{name}` of `template_arguments`. {advice}"
            )


def with_date(template: str, today: date) -> str:
    """Replace each reading of the clock by its result on a fixed day."""

    def pinned(match: re.Match[str]) -> str:
        if match[2] is None:
            raise RecipeError(
                "The chat template calls strftime_now with a computed format, so its date cannot "
                "be pinned. Give it a literal format."
            )
        return f"{match[1]}{today.strftime(match[2])}{match[1]}"

    return _TODAY.sub(pinned, template)
