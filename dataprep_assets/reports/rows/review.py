"""Making and undoing review decisions. The next run honours them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from filelock import FileLock

from dataprep_assets.builds.reading.entries import Origin
from dataprep_assets.cache.durability import sync
from dataprep_assets.cache.files import atomic
from dataprep_assets.conversations.rules.reviewed import chat_keys
from dataprep_assets.errors import RecipeError
from dataprep_assets.pipeline.state import State
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.review import (
    REVIEW_FILE,
    Decision,
    as_yaml,
    decision_key,
    excluded_hashes,
    read_decisions,
)
from dataprep_assets.reports.rows.records import Unavailable
from dataprep_assets.reports.rows.related_rows import Repeats
from dataprep_assets.reports.rows.repeats import foreseen_repeats, repeats_of
from dataprep_assets.reports.rows.run import Run
from dataprep_assets.reports.rows.run_lookup import NeverRun, last_run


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
    """One decision on a row and on all that would take its place, so that one `undo` ends it.

    `shown_key` is that of the row that the person saw, in case another stands there by now.
    """
    if isinstance(record := run.originals([origin])[origin], Unavailable):
        raise RecipeError(f"Nothing was excluded. {record.cause}")
    if isinstance(record, str) or decision_key(record) != shown_key:
        raise RecipeError(f"Nothing was excluded: {origin} is no longer the row that was shown.")
    said = _said(run, origin).values()
    also = {*said, *_hashes(run, repeats_of(run, origin))}
    with suppress(NeverRun):
        # A blocked run has compared no rows yet, and a variant or an old build may lack some.
        last = last_run(run.recipe.base)
        same = last.originals([origin])[origin] == record
        if same and not (last.build and last.name == run.name):
            also |= {*_said(last, origin).values(), *_hashes(last, foreseen_repeats(last, origin))}
    # An equal record in another folder shows other images, so only their pixels name the row.
    shows_images = any(chat.images() for chat in run.shards.conversations(origin))
    key = min(said) if shows_images and said else shown_key
    note, others = " ".join(note.split()), sorted(also - {key})
    with _editing(run.recipe) as decisions:
        decisions[key] = Decision(exclude=key, note=note, seen_at=str(origin), also=others)


def undo(recipe: Recipe, key: str) -> None:
    with _editing(recipe) as decisions:
        decisions.pop(key, None)


def _said(run: Run, origin: Origin) -> dict[int, str]:
    """By its record's number, the hash of each of a row's cached chats."""
    key = [chat_keys(source) for source in run.recipe.sources if source.name == origin.source]
    chats = run.shards.conversations(origin) if key else []
    return {chat.record: key[0](chat) for chat in chats}


def _hashes(run: Run, repeats: Repeats) -> Iterator[str]:
    """Without the cache, only whole rows can be named, and only by their source records."""
    whole = []
    for origin, parts in repeats.items():
        if said := _said(run, origin):
            yield from (said[part] for part in parts if part in said)
        elif len(parts) == len(run.entries.of_row(origin)):
            whole.append(origin)
    yield from (decision_key(r) for r in run.originals(whole).values() if isinstance(r, dict))


def decisions_on(run: Run, origins: Sequence[Origin]) -> dict[Origin, Decision]:
    """Those of some rows of which today's decisions leave nothing, each with one that does so."""
    decisions, found = read_decisions(run.recipe.folder), {}
    excluded = excluded_hashes(run.recipe.folder)
    seen = {decision.seen_at for decision in decisions.values()}
    # Reading records can take seconds, so a list reads only those at which a decision was made.
    records = run.originals(o for o in origins if seen and (str(o) in seen or len(origins) == 1))
    for origin in origins if decisions else ():
        record = records.get(origin)
        named = excluded.get(decision_key(record)) if isinstance(record, dict) else None
        parts = [excluded.get(key) for key in _said(run, origin).values()]
        parts = parts or run.rejects_of(origin)["decision"].to_pylist()
        if key := named or (parts and decisions.keys() >= set(parts) and parts[0]):
            found[origin] = decisions[key]
    return found
