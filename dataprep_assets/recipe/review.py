"""The rows that a person has excluded from the recipes of a folder, one decision on each line.

    - {exclude: 9f2c41d07be35a68, note: Wrong price, seen_at: 'data/faq.csv:12', also: [51d0…]}

It is stored data. Rows are named by hashes of their records and of what they say. So a decision
follows its row, and lapses when that is corrected. The file holds none of its text.
"""

import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import orjson
import yaml
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from xxhash import xxh3_64_hexdigest

from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.outside_files import read_optional

REVIEW_FILE = "dataprep-review.yaml"
"""YAML, so that no source's pattern takes it for data."""
_HEADER = (
    "# Rows excluded in `dataprep browse`, which rewrites this file. Deleting a line undoes it.\n"
)
_CANONICAL = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS
_Hash = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


class Decision(BaseModel, frozen=True, extra="forbid"):
    exclude: _Hash
    """The `decision_key` of the row's record, unless it shows images. It names the decision."""
    note: str = ""
    seen_at: str = ""
    """Where the row stood at the time. It is for people, and decides nothing."""
    also: list[_Hash] = []
    """Hashes of what the row says, and of the rows that would take its place."""


def decision_key(record: dict[str, Any]) -> str:
    """Neither the order of the keys nor a column that is null counts."""
    filled = {name: value for name, value in record.items() if value is not None}
    try:
        return xxh3_64_hexdigest(orjson.dumps(filled, str, _CANONICAL))
    except TypeError:  # An integer beyond 64 bits, half a character, or very deep nesting.
        return xxh3_64_hexdigest(json.dumps(filled, sort_keys=True, default=str).encode())


def read_decisions(folder: Path) -> dict[str, Decision]:
    """By key. Without the file there are none."""
    try:
        return dict(_parsed(read_optional(folder / REVIEW_FILE)))
    except OSError as error:
        raise RecipeError(f"Cannot read {REVIEW_FILE}: {error.strerror}") from None


def excluded_hashes(folder: Path) -> dict[str, str]:
    """Each hash that is excluded, with the key of a decision that names it."""
    decisions = read_decisions(folder)
    others = {own: key for key in sorted(decisions) for own in decisions[key].also}
    return others | {key: key for key in decisions}


@lru_cache(maxsize=2)
def _parsed(content: bytes) -> dict[str, Decision]:
    try:
        # Every value stays text, even a key that is all digits.
        listed = yaml.load(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader)) or []
        return {own.exclude: own for own in TypeAdapter(list[Decision]).validate_python(listed)}
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "in").split())
    except ValidationError as error:
        place, message = error.errors()[0]["loc"], error.errors()[0]["msg"]
        where = [f"decision {int(place[0]) + 1}", *map(str, place[1:])] if place else []
        cause = ": ".join([*where, message])
    raise RecipeError(f"{REVIEW_FILE} is no list of review decisions: {cause}. Correct it.")


def as_yaml(decisions: Iterable[Decision]) -> str:
    options: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "width": 2**30}
    listed = (decision.model_dump(exclude_defaults=True) for decision in decisions)
    return _HEADER + "".join(
        f"- {yaml.safe_dump(d, allow_unicode=True, **options)}" for d in listed
    )
