"""The way `datasets` names part of a data set, such as `train[:20%]+test`."""

import re

from dataprep_assets.errors import RecipeError
from dataprep_assets.importers.section import Keys, Section

_BOUND = r"(-?\d[\d_]*)?(%?)"
_PART = re.compile(rf"(\w+(?:\.\w+)*)(?:\[{_BOUND}:{_BOUND}\])?(?:\(closest\))?")


def split_parts(section: Section, key: str, default: str = "train") -> list[tuple[str, Keys]]:
    """Each split that a setting names, with the source's keys that select its rows.

    `train[:100]+test[50%:]` gives `train` with `{"limit": 100}`, and `test` with
    `{"slice": {"start": "50%"}}`.
    """
    parts = [part for text in section.texts(key) for part in text.split("+")] or [default]
    return [_part(part.strip(), section.name(key)) for part in parts]


def _part(text: str, setting: str) -> tuple[str, Keys]:
    if not (match := _PART.fullmatch(text)):
        raise RecipeError(f"`{setting}` should be a split, or a slice such as `train[:20%]`.")
    name, start, start_unit, stop, stop_unit = match.groups()
    percent = bool(start_unit or stop_unit)  # One sign makes both bounds percentages.
    numbers = {"start": start and (int(start) or None), "stop": stop and int(stop)}
    bounds = {end: f"{n}%" if percent else n for end, n in numbers.items() if n is not None}
    if set(bounds) == {"stop"} and not percent and int(stop) > 0:
        return name, {"limit": int(stop)}
    return name, {"slice": bounds} if bounds else {}


def at_most(rows: Keys, limit: int) -> Keys:
    """Some rows of a split, cut to their first `limit` unless that is 0."""
    return rows | {"limit": min(limit, rows.get("limit") or limit)} if limit else rows
