"""The filters that look at a row's columns: `exclude_from`, `include`, `exclude` and `where`."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date
from typing import Any

from dataprep_assets.causes import Cause
from dataprep_assets.conversations.rules.listed_values import ListedValues
from dataprep_assets.conversations.values import maybe_structured
from dataprep_assets.errors import DataprepError
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.ranges import date_in, number_in
from dataprep_assets.recipe.shared import Filters

_LISTS, _REVIEW = "filters.exclude_from", "review"


class AmbiguousDate(DataprepError):
    """If only such rows were left out, a file's other dates might pass with a wrong meaning."""


@contextmanager
def naming_dates(place: str) -> Iterator[None]:
    try:
        yield
    except AmbiguousDate as error:
        raise AmbiguousDate(f"{place}{error}") from None


def is_blank(value: Any) -> bool:
    return value is None or str(value).strip().lower() in ("", "nan")


def filtered(setting: str, why: str, column: str = "") -> Rejected:
    """A row that one of `filters` leaves out."""
    key = f"filters.{setting}{column and '.'}{column}"
    return Rejected(Reason.FILTERED, Cause(note=f"{setting}: {why}", key=key))


def reviewed(decision: str) -> Rejected:
    """A row that a review decision leaves out. The decision's note stays out of builds."""
    cause = Cause("review: excluded as {decision}", key=_REVIEW, decision=decision)
    return Rejected(Reason.FILTERED, cause)


def beside_listed(wording: str, row: int) -> Rejected:
    """A row that belongs with one that `exclude_from` lists."""
    return Rejected(Reason.FILTERED, Cause(wording, related_row=row, key=_LISTS))


def is_listed(result: object) -> bool:
    """Whether a row was left out by `exclude_from`."""
    return isinstance(result, Rejected) and (result.cause.key or "").startswith(_LISTS)


def is_excluded(result: Rejected) -> bool:
    """Whether the user named a row for deletion, in a review decision or in a list."""
    return result.cause.key == _REVIEW or is_listed(result)


class ColumnFilters:
    """They see a row's own columns as it is read, and again with those that `annotate` adds."""

    def __init__(self, filters: Filters, lists: Mapping[str, ListedValues]) -> None:
        """`lists` holds what the files of `exclude_from` hold."""
        self._filters, self._lists = filters, lists
        self._include = {column: ListedValues(values) for column, values in filters.include.items()}
        self._exclude = {column: ListedValues(values) for column, values in filters.exclude.items()}

    def refuse_listed(self, columns: Mapping[str, Any]) -> None:
        """The value is not named, since it may be what has to be deleted."""
        for column, values in self._lists.items():
            if (value := columns.get(column)) is not None and value in values:
                why = f"its `{column}` is in {self._filters.exclude_from[column]}"
                raise filtered("exclude_from", why, column)
            if isinstance(maybe_structured(value), dict):
                detail = f"`{column}` is a mapping. Give `exclude_from` a path, as in `{column}.id`"
                raise Rejected(Reason.WRONG_TYPE, detail)

    def apply(
        self, columns: Mapping[str, Any], *, complete: bool, passed: Collection[str] = ()
    ) -> None:
        """Raises `Rejected`. Unless the columns are `complete`, a missing one may yet come."""
        self.refuse_listed(columns)
        for column, values in self._include.items():
            if (value := columns.get(column)) in values:
                continue
            if not is_blank(value):
                raise filtered("include", f"`{column}` is {excerpt(value)}", column)
            if complete and column not in passed and None not in values:
                raise filtered("include", f"it has no `{column}`", column)
        for column, values in self._exclude.items():
            if column in columns and columns[column] in values:
                raise filtered("exclude", f"`{column}` is {excerpt(columns[column])}", column)
        for column, bounds in self._filters.where.items():
            if not is_blank(value := columns.get(column)):
                found = (_date if bounds.of_dates else _number)(value, column)
                if not bounds.holds(found):
                    shown = found if bounds.of_dates else f"{found:.15g}"
                    raise filtered("where", f"`{column}` is {shown}", column)
            elif complete and column not in passed:
                raise filtered("where", f"it has no `{column}`", column)


def _number(value: Any, column: str) -> float:
    if (number := number_in(value)) is None:
        detail = f"where: `{column}` should be a number such as 4.5, not {excerpt(value)}"
        raise Rejected(Reason.WRONG_TYPE, detail)
    return number


def _date(value: Any, column: str) -> date:
    with suppress(ValueError):
        if when := date_in(value):
            return when
        if not isinstance(value, list | dict) and any(map(str.isdigit, str(value))):
            as_numbers = ", or give `min` and `max` as such numbers" * bool(number_in(value))
            raise AmbiguousDate(
                f"`where` does not guess which time {excerpt(value)} in `{column}` means. Write "
                f"it as 2026-10-31 or 2026-10-31T18:00+02:00, in the file or in a `transform`"
                f"{as_numbers}."
            )
    detail = f"where: `{column}` should be a date such as 2026-10-31, not {excerpt(value)}"
    raise Rejected(Reason.WRONG_TYPE, detail)
