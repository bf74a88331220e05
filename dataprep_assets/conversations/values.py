"""Single values of a row, however its kind of file spells them."""

import ast
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import orjson

from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.sources.readers.json_text import parse_exactly

MAX_DEPTH = 64
"""How deeply tool definitions, arguments and a function's results may nest."""

_TRUTH = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
_ABSENT = frozenset({"none", "null", "n/a"})
_SWITCHES = _ABSENT.union(
    ("on", "off", "yes", "no", "true", "false", "enabled", "disabled", "auto", "0", "1"),
    ("minimal", "low", "medium", "high", "chat", "thinking"),
)
_ITEM_END = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\})(\s+(?=['"{]))?""")
opens_json = re.compile(r"\s*[\[{]").match


def pick(mapping: Mapping[str, Any], keys: Iterable[str]) -> Any:
    """The first value that is present under one of some keys."""
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return None


def take(mapping: Mapping[str, Any], keys: Iterable[str], read: set[str]) -> Any:
    """As `pick`, and the key that held the value joins those that were `read`."""
    for key in keys:
        if (value := mapping.get(key)) is not None:
            read.add(key)
            return value
    return None


def as_list(value: Any) -> list[Any]:
    """One item may stand in place of a list of one, and a null in place of an empty one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def filled(value: Any) -> bool:
    """Whether it holds anything. Zero and false do."""
    if isinstance(value, str):
        return bool(value) and not value.isspace()
    return bool(value) if isinstance(value, list | dict | bytes) else value is not None


def truth(value: Any) -> bool | None:
    """A boolean as JSON, a spreadsheet or a weight spells it; `None` for anything else."""
    return _TRUTH.get(str(value).strip().lower())


def is_switch(value: Any) -> bool:
    """Whether it is a setting, such as `on` or `high`, and so nothing that anybody said."""
    if isinstance(value, str):
        return len(value) < 12 and value.strip().lower() in _SWITCHES
    return isinstance(value, int | float)


def is_prose(key: str, value: Any, chosen: bool) -> bool:
    """Whether a filled key for prose holds some. A `reasoning` of `on` is a setting.

    No one puts a setting under `reasoning_content`, or under a key that the recipe has `chosen`.
    """
    if not is_switch(value):
        return True
    trusted = chosen or key.endswith("reasoning_content")
    return trusted and isinstance(value, str) and value.strip().lower() not in _ABSENT


def structured(value: Any, reason: Reason = Reason.INVALID_JSON) -> Any:
    """A list or object, which a table's cell holds as JSON, or as Python prints it."""
    if not isinstance(value, str) or not value.strip():
        return value
    try:
        return parse_exactly(value, reason)
    except Rejected:
        if (literal := _python_literal(value.strip())) is None:
            raise
        return json_value(literal)


def maybe_structured(value: Any) -> Any:
    """As `structured`, but text that spells no list or object stays as it is."""
    if not isinstance(value, str) or not opens_json(value):
        return value
    try:
        return structured(value)
    except Rejected:
        return value


def _python_literal(text: str) -> Any:
    if not text.startswith(("[", "{")) or "'" not in text:
        return None
    # NumPy prints no commas between items, and Python would join two strings that lack one.
    text = _ITEM_END.sub(lambda end: f"{end[1]}," if end[2] else end[1], text)
    try:
        with warnings.catch_warnings(action="error"):
            literal = ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return literal if isinstance(literal, list | dict) else None


def json_value(value: Any, depth: int = 0) -> Any:
    """A value that Python code made, in the types that a file's record has."""
    if depth > MAX_DEPTH:
        raise Rejected(Reason.TOO_DEEP, f"a value is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, str):
        if not value.isascii() and (half := re.search("[\ud800-\udfff]", value)):
            raise Rejected(Reason.INVALID_ENCODING, f"{half[0]!a} is half of a character")
        return str.__str__(value)
    if isinstance(value, Mapping):
        return {json_value(str(key)): json_value(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item, depth + 1) for item in value]
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        return json_value(value.tolist(), depth + 1)
    if isinstance(value, float):
        return value if abs(value) < float("inf") else None
    if isinstance(value, int | bytes | None):
        return value
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise Rejected(Reason.WRONG_TYPE, f"{excerpt(value)} cannot be written as JSON")


def checked_depth(value: Any) -> Any:
    """The value itself, once it is known to be JSON of a sane depth."""
    with suppress(TypeError):  # orjson refuses bytes. Few brackets cannot nest deeply.
        written = orjson.dumps(value)
        if written.count(b"{") + written.count(b"[") < MAX_DEPTH:
            return value
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if any(isinstance(item, bytes) for item in level):
            raise Rejected(Reason.WRONG_TYPE, "binary data cannot be written as JSON")
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            return value
        level = [x for item in nested for x in (item.values() if isinstance(item, dict) else item)]
    raise Rejected(Reason.TOO_DEEP, f"JSON is nested more than {MAX_DEPTH} levels deep")
