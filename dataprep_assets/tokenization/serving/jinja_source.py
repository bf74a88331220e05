"""Writing Jinja that transformers, vLLM and llama.cpp all read alike."""

from typing import Any

import numpy as np

_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r"})


def literal(value: Any) -> str:
    """A JSON value as a Jinja expression. No text can end it early."""
    if isinstance(value, str):
        # `with_date` would take the function's name for a call.
        return f"'{value.translate(_ESCAPES)}'".replace("strftime_now", "strftime' ~ '_now")
    if isinstance(value, dict):
        pairs = (f"{literal(key)}: {literal(item)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, float):  # llama.cpp reads no exponent.
        return np.format_float_positional(value, trim="0")
    return str(value).lower()


def statement(text: str) -> str:
    """A line that writes nothing, and leaves the next line's whitespace as it is."""
    return f"{{%- {text} %}}\n"


def when(condition: str, lines: str) -> str:
    return statement(f"if {condition}") + lines + statement("endif")


def default_argument(name: str, value: Any) -> str:
    # transformers always passes `documents`.
    unset = "not documents" if name == "documents" else f"{name} is not defined"
    return when(unset, statement(f"set {name} = {literal(value)}"))


def default_system(message: dict[str, Any]) -> str:
    """It names no other role, since vLLM tells from a template's text which roles it knows."""
    missing = "messages and messages[0]['role'] in ['user', 'assistant']"
    return when(missing, statement(f"set messages = [{literal(message)}] + messages"))
