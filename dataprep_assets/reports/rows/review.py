"""Making and undoing review decisions. The next run honours them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

from dataprep_assets.builds.reading.entries import Origin, origin_of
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
)
from dataprep_assets.reports.rows.records import Unavailable
from dataprep_assets.reports.rows.related_rows import giving_way_to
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
    chained = pa.array([source.name for source in run.recipe.sources if source.chain], pa.string())
    is_prefix = (pc.field("reason") == Reason.PREFIX.value) & ~pc.field("source").isin(chained)
    exact = run.causes.filter((pc.field("reason") == Reason.DUPLICATE.value) | is_prefix)
    parts = Counter(map(origin_of, giving_way_to(exact, origin).to_pylist()))
    return sorted(own for own, count in parts.items() if count == len(run.entries.of_row(own)))


def undo(recipe: Recipe, key: str) -> None:
    with _editing(recipe) as decisions:
        decisions.pop(key, None)


def rows_excluded(run: Run) -> Counter[str]:
    """By key, how many rows a run left out on review."""
    return Counter(run.causes["decision"].drop_null().to_pylist())


def excluded_among(run: Run, origins: Sequence[Origin]) -> set[Origin]:
    """Those of some rows that a decision was made on, and that are still the row that it names."""
    decisions = read_decisions(run.recipe.folder)
    seen = {decision.seen_at for decision in decisions.values()}
    records = run.originals(origin for origin in origins if str(origin) in seen)
    return {
        o for o, own in records.items() if isinstance(own, dict) and decision_key(own) in decisions
    }
