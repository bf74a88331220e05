"""Choosing some of a run's rows. The same filter comes from a URL and from `dataprep find`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pyarrow.compute as pc
from pydantic import BaseModel, NonNegativeInt, ValidationError

from dataprep_assets.cache.arrow import Flags, Ints
from dataprep_assets.checks.verdicts import Verdict
from dataprep_assets.errors import RecipeError
from dataprep_assets.reasons import Reason
from dataprep_assets.reports.rows.check_rows import raised_for, rows_of_check
from dataprep_assets.reports.rows.run import Run
from dataprep_assets.reports.rows.search import Search
from dataprep_assets.screening.sensitive_values import SENSITIVE, mask

CODED = ("source", "file", "fate", "split", "reason")
NUMBERED = ("row", "part", "index")


class RowFilter(BaseModel, frozen=True, extra="forbid"):
    """An example has to meet every condition that is set."""

    texts: tuple[str, ...] = ()
    columns: tuple[tuple[str, str], ...] = ()
    """Kept columns, each with its value."""
    source: str | None = None
    file: str | None = None
    fate: Literal["kept", "rejected", "held"] | None = None
    split: str | None = None
    reason: str | None = None
    row: NonNegativeInt | None = None
    part: NonNegativeInt | None = None
    index: NonNegativeInt | None = None
    finding: str | None = None
    """A screen, or `any`."""
    min_length: NonNegativeInt | None = None
    max_length: NonNegativeInt | None = None
    """In tokens, before any cut."""
    min_trained: NonNegativeInt | None = None
    max_trained: NonNegativeInt | None = None
    """In whole percent of the tokens."""
    asset: str | None = None
    check: str | None = None
    excluded: str | None = None
    """The key of a review decision."""
    lost: bool = False
    """One entry for each row of which nothing is left."""
    to_fix: bool = False
    """Rows that were rejected unasked or cut, have an unredacted finding, or raised a check."""

    @classmethod
    def parse(cls, given: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            raise RecipeError(f"`{first['loc'][0]}`: {first['msg']}.") from None


@dataclass(frozen=True)
class Selected:
    places: Ints
    """Positions among the run's entries. An example that the mixture repeats is there once."""
    rows: int
    notes: list[str]


def verdict_named(run: Run, asset: str | None, check: str) -> Verdict:
    for verdict in run.verdicts:
        if (verdict.asset, verdict.check) == (asset, check):
            return verdict
    raise RecipeError(f"This run has no verdict of `{check}` on `{asset}`.")


def matching_rows(run: Run, search: Search, wanted: RowFilter) -> Selected:
    entries, notes = run.entries, []
    chosen = entries.distinct.copy()
    for condition in _conditions(run, search, wanted):
        chosen &= condition
    if wanted.check:
        verdict = verdict_named(run, wanted.asset, wanted.check)
        counted = rows_of_check(run, verdict)
        chosen &= counted
        if verdict.check == "unread_data":
            notes.append("This check counts keys, so here is the first row with each of them.")
        elif (known := np.count_nonzero(counted & entries.distinct)) < verdict.count:
            notes.append(f"The check counted {verdict.count:,}, of which {known:,} can be listed.")
    if (wanted.texts or wanted.columns) and search.unsearched and wanted.fate != "kept":
        notes.append(
            f"{search.unsearched:,} rejected rows were not searched: they do not parse, or their "
            "file has changed since."
        )
    redacted = {screen for source in run.recipe.sources for screen in source.screen.redacted}
    values = [*wanted.texts, *(value for _, value in wanted.columns)]
    dropped = {screen for source in run.recipe.sources for screen in source.screen.dropping}
    if any(mask(value, dropped & SENSITIVE.keys()) != value for _, value in wanted.columns):
        notes.append(
            "A build's kept columns hold a placeholder for such a value. Search the source files."
        )
    if redacted and any(mask(value, redacted) != value for value in values):
        notes.append(
            "The recipe redacts such values, so rows that had this one now hold a placeholder and "
            "are not found. Search the source files. `exclude_from` does see the original value."
        )
    return Selected(np.flatnonzero(chosen), len(entries.first_of_rows(chosen)), notes)


def _conditions(run: Run, search: Search, wanted: RowFilter) -> Iterator[Flags]:
    entries = run.entries
    yield from (search.equal(name, value) for name, value in wanted.columns)
    yield from map(search.holding, wanted.texts)
    for name in CODED:
        if (code := getattr(wanted, name)) is not None:
            yield entries.among(name, code)
    for name in NUMBERED:
        if (number := getattr(wanted, name)) is not None:
            yield entries.numbers(name) == number
    if wanted.finding:
        screen = (
            pc.scalar(True) if wanted.finding == "any" else pc.field("screen") == wanted.finding
        )
        yield entries.named_by(run.findings.filter(screen))
    if (wanted.min_length, wanted.max_length) != (None, None):
        yield _within(run.sizes.uncut, wanted.min_length, wanted.max_length)
    if (wanted.min_trained, wanted.max_trained) != (None, None):
        yield _within(run.trained_percent, wanted.min_trained, wanted.max_trained)
    if wanted.excluded:
        decided = run.causes.filter(pc.field("decision") == wanted.excluded)
        yield entries.named_by(decided) & entries.among("reason", Reason.FILTERED)
    if wanted.lost:
        yield run.lost
    if wanted.to_fix:
        found = entries.named_by(run.findings.filter(pc.field("action") != "redact"))
        yield np.any([found, run.faulty, *(rows for _, rows in raised_for(run))], 0)


def _within(values: Ints, least: int | None, most: int | None) -> Flags:
    above = values >= (least or 0)
    return above if most is None else above & (values <= most)
