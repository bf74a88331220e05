"""The ranges of `filters.where`, and the spellings of numbers and dates that have one meaning."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from dataprep_assets.recipe.base import Settings

_DECIMAL_COMMA = re.compile(r"[+-]?(?![1-9]\d{0,2},\d{3}$)(\d+|\d{1,3}([. ]\d{3})+),\d+")
_THOUSANDS = re.compile(r"[+-]?\d{1,3}(,\d{3})+(\.\d+|,\d{3})")
_NAMES = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
_MONTHS = {name[:end]: n for n, name in enumerate(_NAMES.split(), 1) for end in (3, 4, None)}
_MONTH = rf"({'|'.join(_MONTHS)})\.?"
_BY_NAME = re.compile(rf"(?:[A-Z]+, )?(?:(\d\d?)[ -]{_MONTH}|{_MONTH} (\d\d?))(?:,? |-)(\d{{4}})")
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)(?:(?:T|\s+)(\d\d?)(:.+))?")
_COMPACT = re.compile(r"(19|20)\d{6}(T.+)?")
_ZONE = re.compile(r"\s*(?:UTC|GMT|Z)?([+-][\d:]+)(?: UTC)?$|\s*(?:UTC|GMT|Z)$")
_SHORT_OFFSET = re.compile(r"(?<=[+-])(?=\d(:?\d\d)?$)")
_CLOCK = re.compile(r"[\d:.,]+([+-][\d:]+)?")


def number_in(value: Any) -> float | None:
    """A number, or a cell that spells one. `None` for anything else, for NaN and for `1,200`."""
    if type(value) is str:
        value = unicodedata.normalize("NFKC", value).strip()
        if _DECIMAL_COMMA.fullmatch(value):
            value = re.sub("[. ]", "", value).replace(",", ".")
        elif _THOUSANDS.fullmatch(value):
            value = value.replace(",", "")
    with suppress(ValueError, OverflowError):
        if type(value) in (int, float, str) and not math.isnan(number := float(value)):
            return number
    return None


def date_in(value: Any) -> date | None:
    """A day or a time that starts with its year, or names its month. `None` for other spellings.

    Raises `ValueError` for one that is not in the calendar.
    """
    text = unicodedata.normalize("NFKC", str(value)).strip().upper()
    if named := _BY_NAME.match(text):
        month = str(_MONTHS[named[2] or named[3]])
        text = f"{named[5]}-{month}-{named[1] or named[4]}{text[named.end() :]}"
    if match := _YEAR_FIRST.fullmatch(text):
        year, _, month, day, hour, rest = match.groups()
        text = f"{year}-{month:0>2}-{day:0>2}" + (f"T{hour:0>2}{rest}" if hour else "")
    elif not _COMPACT.fullmatch(text):
        return None
    day, timed, clock = text.partition("T")
    if not timed:
        return date.fromisoformat(day)
    clock = _SHORT_OFFSET.sub("0", _ZONE.sub(lambda zone: zone[1] or "", clock))
    return datetime.fromisoformat(f"{day}T{clock}") if _CLOCK.fullmatch(clock) else None


def instant(when: date, clock: time = time.min) -> datetime:
    """A day at this time of its own. A time without a zone is in UTC."""
    when = when if isinstance(when, datetime) else datetime.combine(when, clock)
    return when if when.tzinfo else when.replace(tzinfo=UTC)


def _bound(value: Any) -> float | date:
    if (number := number_in(value)) is not None and math.isfinite(number):
        return number
    if when := date_in(value):
        return when
    raise ValueError("write a number, a day such as 2026-10-31, or 2026-10-31T18:00:00+02:00")


Bound = Annotated[float | datetime | date, BeforeValidator(_bound)]


class Range(Settings):
    """An inclusive range of numbers or of dates."""

    min: Bound | None = None
    """The least that is kept."""
    max: Bound | None = None
    """The most that is kept. A day counts to its end."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `min`, `max` or both")
        if self.of_dates and float in (type(self.min), type(self.max)):
            raise ValueError("`min` and `max` have to be two numbers or two dates")
        if self._ends[0] is not None and not self.holds(self._ends[0]):
            raise ValueError("`max` is below `min`")
        return self

    @property
    def of_dates(self) -> bool:
        return isinstance(self.min, date) or isinstance(self.max, date)

    @cached_property
    def _ends(self) -> list[Any]:
        ends = (self.min, time.min), (self.max, time.max)
        return [instant(end, clock) if isinstance(end, date) else end for end, clock in ends]

    def holds(self, value: float | date) -> bool:
        least, most = self._ends
        value = instant(value) if isinstance(value, date) else value
        return bool((least is None or value >= least) and (most is None or value <= most))
