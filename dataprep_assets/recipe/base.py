"""`Settings`, the base class of a recipe's parts: frozen, and refusing unknown keys."""

import difflib
import os
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, TypeVar

import xxhash
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from dataprep_assets.quoting import printable

T = TypeVar("T")


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _suggest_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                near = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
                known = ", ".join(sorted(cls.model_fields))
                hint = f"Did you mean `{near[0]}`?" if near else f"The keys here are: {known}."
                facts = {"key": str(key), "hint": hint}
                raise PydanticCustomError("unknown_key", "unknown key `{key}`. {hint}", facts)
        # `key:` with nothing after it asks for the default.
        return {key: value for key, value in data.items() if value is not None}


def fold(column: str) -> str:
    """Spell a column's name the one way it is matched: `Answer Text ` is `answer_text`."""
    return "_".join(unicodedata.normalize("NFC", column).casefold().split())


def slug(name: str) -> str:
    """Spell a name as Dagster requires. A hash keeps names that are not ASCII apart."""
    plain = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")
    if plain and name.isascii() and len(plain) <= 60:
        return plain
    return f"{plain[:50] or 'name'}_{xxhash.xxh32_hexdigest(name.encode())}"


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded. `Path.expanduser` would raise for a name such as `~data`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def or_just(key: str) -> BeforeValidator:
    """Let a mapping be written as the value of its main key."""
    return BeforeValidator(lambda value: {key: value} if type(value) is str else value)


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _folder_name(name: str) -> str:
    if not name.strip(". ") or re.search(r"[/\\]", name) or printable(name) != name:
        raise ValueError("a name has to be usable as a folder's name")
    return name


def _pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


OneOrMore = Annotated[tuple[T, ...], BeforeValidator(listed)]
Column = Annotated[str, AfterValidator(fold)]
Name = Annotated[str, AfterValidator(_folder_name)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Count = Annotated[int, Field(gt=0, lt=2**63)]
Rate = Annotated[float, Field(ge=0, le=1)]
