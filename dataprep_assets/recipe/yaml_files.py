"""Reading a YAML file. Errors give the line but never quote it, as it may hold a secret."""

import re
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import yaml

from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.outside_files import read_outside_text

_WIDE = "[\xa0\u2000-\u200b\u202f\u205f\u3000]"
_FALSE_SPACE = rf"^[ -]*{_WIDE}|:{_WIDE}|{_WIDE}(#|$)"
"""Where a space that YAML takes for a letter stands in place of an ordinary one."""
_ADVICE = {
    r"^\s*(```|~~~)": "Remove the Markdown fence.",
    _FALSE_SPACE: "Replace its no-break or wide spaces with ordinary ones.",
    r"\t": "Use spaces, not tabs.",
    r'"[^"]*\\[^"nt\\]': "Put single quotes around a value with a backslash.",
    r"[\[{].*\$\{|: [*&@%`!]|^[^\[{]*: [^\[{]*: ": "Put quotes around the value.",
}
_OTHERWISE = "Check the indentation, the space after each colon, the quotes and the brackets."


class _Refusal(yaml.MarkedYAMLError):
    """Valid YAML that is not what its writer meant."""


class _StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        for index, key in enumerate(keys):
            if any(key.value == earlier.value for earlier in keys[:index]):
                problem = f"the key `{key.value}` is given twice"
                raise _Refusal(problem=problem, problem_mark=key.start_mark)
            # A key is a name. As numbers, `025` would be 21 and `1.10` would replace `1.1`.
            if key.tag.endswith((":int", ":float")) and not re.fullmatch(r"0|[1-9]\d*", key.value):
                key.tag = self.DEFAULT_SCALAR_TAG
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: Any) -> Any:
        if node.style is None and re.search(_FALSE_SPACE, node.value):
            problem = "a no-break or wide space. Write an ordinary one, or put the value in quotes"
            raise _Refusal(problem=problem, problem_mark=node.start_mark)
        return super().construct_scalar(node)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except ValueError:
            problem = "no such date or number exists. If it is text, put it in quotes"
            raise _Refusal(problem=problem, problem_mark=node.start_mark) from None


def read_yaml(
    path: Path, parse: Callable[[str], Any] = lambda text: yaml.load(text, _StrictLoader)
) -> Any:
    """By default a repeated key is an error, rather than a silent replacement."""
    try:
        return parse(text := read_outside_text(path))
    except OSError as error:
        raise RecipeError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        raise RecipeError(f"{path}, {_explained(error, text.split(chr(10)))}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise RecipeError(f"{path} is not valid YAML in UTF-8.") from None


def _explained(error: yaml.MarkedYAMLError, lines: list[str]) -> str:
    at = error.problem_mark.line if error.problem_mark else 0
    if isinstance(error, _Refusal):
        return f"line {at + 1}: {error.problem}."
    # The parser often notices a mistake only on the next line.
    for number in (at, at - 1):
        for pattern, advice in _ADVICE.items():
            if re.search(pattern, "".join(lines[number : number + 1])):
                return f"line {number + 1}: not valid YAML. {advice}"
    return f"line {at + 1}: not valid YAML ({error.problem}). {_OTHERWISE}"
