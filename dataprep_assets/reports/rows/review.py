"""Making and undoing review decisions. The next run honours them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow.compute as pc
from filelock import FileLock

from dataprep_assets.builds.reading.entries import Origin, origin_of
from dataprep_assets.cache.arrow import to_numpy
from dataprep_assets.cache.durability import sync
from dataprep_assets.cache.files import atomic
from dataprep_assets.errors import RecipeError
from dataprep_assets.pipeline.state import State
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.review import (
    REVIEW_FILE,
    Decision,
    as_yaml,
    decision_key,
    read_decisions,
    reject_detail,
)
from dataprep_assets.reports.rows.records import Unavailable
from dataprep_assets.reports.rows.run import Run


@contextmanager
def _editing(recipe: Recipe) -> Iterator[dict[str, Decision]]:
    state, path = State(recipe), recipe.folder / REVIEW_FILE
    state.create()
    with FileLock(recipe.state_folder / "review.lock"):
        decisions = read_decisions(recipe.folder)
        yield decisions
        if decisions:
            with atomic(path) as temporary:
                temporary.write_text(as_yaml(decisions.values()), encoding="utf-8")
                sync([temporary], recipe.folder)  # An empty file would bring every row back.
        else:
            path.unlink(missing_ok=True)


def exclude(run: Run, origin: Origin, shown_key: str, note: str) -> None:
    """Exclude a row, with its duplicates and prefixes, which would otherwise take its place.

    `shown_key` is that of the row that the person saw, in case another stands there by now.
    """
    origins, keys = [origin, *_repeats_of(run, origin)], dict[str, Origin]()
    records = run.originals(origins)
    for own in origins:
        record = records[own]
        if isinstance(record, Unavailable):
            raise RecipeError(f"Nothing was excluded. {record.cause}")
        if isinstance(record, str) or (own == origin and decision_key(record) != shown_key):
            raise RecipeError(f"Nothing was excluded: {own} is no longer the row that was shown.")
        keys.setdefault(decision_key(record), own)
    with _editing(run.recipe) as decisions:
        for key, own in keys.items():
            decisions[key] = Decision(exclude=key, note=" ".join(note.split()), seen_at=str(own))


def _repeats_of(run: Run, origin: Origin) -> list[Origin]:
    """The rows that were left out only because this one holds all that they say.

    A prefix in a `chain` is not among them, since other branches would go with it.
    """
    entries, details = run.entries, run.entries.table["detail"].fill_null("")
    chained = entries.among("source", *(s.name for s in run.recipe.sources if s.chain))
    repeats = entries.among("reason", Reason.DUPLICATE)
    repeats = repeats | (entries.among("reason", Reason.PREFIX) & ~chained)
    repeats &= to_numpy(pc.ends_with(details, f" {origin} ({origin.source})"))
    repeats &= ~to_numpy(pc.match_substring(details, "% like "))
    wholly = ~np.isin(entries.row_numbers, entries.row_numbers[~repeats])
    return list(map(origin_of, entries.at(entries.first_of_rows(wholly))))


def undo(recipe: Recipe, key: str) -> None:
    with _editing(recipe) as decisions:
        decisions.pop(key, None)


def rows_excluded(run: Run) -> Counter[str]:
    """By key, how many rows a run left out on review."""
    details, start = run.entries.table["detail"].drop_null(), reject_detail("")
    own = details.filter(pc.starts_with(details, start)).to_pylist()
    return Counter(detail.removeprefix(start) for detail in own)


def excluded_among(run: Run, origins: Sequence[Origin]) -> set[Origin]:
    """Those of some rows that a decision was made on, and that are still the row that it names."""
    decisions = read_decisions(run.recipe.folder)
    seen = {decision.seen_at for decision in decisions.values()}
    records = run.originals(origin for origin in origins if str(origin) in seen)
    return {
        o for o, own in records.items() if isinstance(own, dict) and decision_key(own) in decisions
    }
