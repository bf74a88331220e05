"""From all examples to the arranged splits: filter, decontaminate, deduplicate, split and mix."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from dataprep_assets.annotations.evaluation_overlap import EvaluationOverlap
from dataprep_assets.annotations.row_keys import truth_columns
from dataprep_assets.annotations.split_keys import SplitKeys
from dataprep_assets.cache.arrow import Flags, Ints
from dataprep_assets.causes import Cause
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.conversations.rules.row_rules import outside
from dataprep_assets.conversations.split_names import SPLITS, TEST, TRAIN, VALIDATION
from dataprep_assets.errors import DataprepError
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.screening.model import Screen
from dataprep_assets.selection.arrangement import Arrangement, shuffled
from dataprep_assets.selection.duplicates import precedence, remove_conflicting, remove_exact
from dataprep_assets.selection.example_pool import ExamplePool
from dataprep_assets.selection.mixing import mix
from dataprep_assets.selection.near_duplicates import remove_near
from dataprep_assets.selection.packing import packed
from dataprep_assets.selection.prefixes import remove_prefixes
from dataprep_assets.selection.ranking import remove_outranked
from dataprep_assets.selection.row_columns import remove_by_annotations
from dataprep_assets.selection.screened import remove_screened
from dataprep_assets.selection.splitting import assigned_splits, draw, keep_apart


def select(
    pool: ExamplePool,
    records: Mapping[str, ConversationsRecord],
    evaluation_files: Sequence[str],
    scratch: Path,
) -> Ints:
    """Each example's split. Those that are left out get their reason in the pool."""
    recipe = pool.recipe
    remove_screened(pool)
    remove_by_annotations(pool)
    for number, source in enumerate(recipe.sources):
        for name, values in (("tokens", pool.tokens), ("trained_tokens", pool.trained)):
            if bounds := getattr(source.filters, name):
                _remove_outside(
                    pool, (pool.source == number) & outside(bounds, values), name, values
                )
    assigned = assigned_splits(recipe, pool, records)
    if evaluation_files:
        _remove_contaminated(pool, evaluation_files, exempt=assigned > TRAIN)
    if any(map(truth_columns, recipe.sources)):
        remove_conflicting(pool)
    splits = np.full(len(assigned), TRAIN, np.int8)
    if holds_out := recipe.held_out_splits or (assigned > TRAIN).any():
        pool.annotate(SplitKeys)
        splits = draw(recipe, pool, assigned)
    remove_outranked(pool, splits)
    remove_repeats(pool, records, assigned, splits, scratch)
    return keep_apart(recipe, pool, assigned, splits) if holds_out else splits


def arrange(pool: ExamplePool, splits: Ints) -> dict[str, Arrangement]:
    """Each split's rows, with the training side mixed and shuffled."""
    recipe = pool.recipe
    chosen = {"train": shuffled(pool, mix(recipe, pool, splits == TRAIN), recipe.seed)}
    for number in (VALIDATION, TEST):
        examples = np.flatnonzero((splits == number) & pool.kept)
        if len(examples) or SPLITS[number] in recipe.held_out_splits:
            chosen[SPLITS[number]] = examples
    return {
        name: packed(examples, pool.tokens[examples], recipe.max_length, recipe.seed)
        if recipe.packing
        else Arrangement.one_per_row(examples)
        for name, examples in chosen.items()
    }


def remove_repeats(
    pool: ExamplePool,
    records: Mapping[str, ConversationsRecord],
    assigned: Ints,
    drawn: Ints,
    scratch: Path,
) -> None:
    recipe, logs = pool.recipe, {name: record.log_files for name, record in records.items()}
    prefixed = [
        group.origins.files[0] in logs[group.source]
        if recipe.drop_prefixes is None
        else recipe.drop_prefixes
        for group in pool.groups
    ]
    if any(prefixed):
        remove_prefixes(pool, np.array(prefixed)[pool.group], drawn)
    if recipe.dedup != "none":
        remove_exact(pool, rows := precedence(recipe, pool, assigned, drawn))
        if recipe.dedup == "near":
            remove_near(pool, rows[pool.kept[rows]], assigned, scratch)


def _remove_contaminated(pool: ExamplePool, files: Sequence[str], exempt: Flags) -> None:
    file = pool.annotation(EvaluationOverlap.name, "evaluation_file")
    row = pool.annotation(EvaluationOverlap.name, "evaluation_row")

    def cause(example: int) -> Cause:
        at = int(row[example])
        return Cause("overlaps {related}", related_file=files[file[example]], related_row=at)

    pool.remove((file >= 0) & ~exempt, Reason.CONTAMINATED, cause)


def _remove_outside(pool: ExamplePool, examples: Flags, name: str, values: Ints) -> None:
    cause = Cause("{note}: {length} is out of bounds", name, key=f"filters.{name}")
    pool.remove(examples, Reason.FILTERED, lambda i: cause._replace(length=int(values[i])))


def require_sources(recipe: Recipe, pool: ExamplePool) -> None:
    """Refuse a source that its own filters or screens emptied."""
    own = {Reason.FILTERED, *map(Reason, Screen)}
    filters = [n for n, removal in enumerate(pool.removals) if removal.reason in own]
    passed = pool.kept | ~np.isin(pool.removed_by, filters)
    counts = np.bincount(pool.source[passed], minlength=len(recipe.sources))
    if not counts.all():
        empty = counts.argmin()
        reason = pool.removals[np.bincount(pool.removed_by[pool.source == empty]).argmax()].reason
        keys = "`filters` or `rank`" if recipe.sources[empty].rank else "`filters`"
        cause = keys if reason is Reason.FILTERED else f"`screen` for `{reason}`"
        raise DataprepError(f"`{recipe.sources[empty].name}` yields no row. Loosen its {cause}.")


def require_rows(recipe: Recipe, splits: dict[str, Arrangement], pool: ExamplePool) -> None:
    """Refuse an empty split, saying what emptied it."""
    empty = [name for name, arranged in splits.items() if not len(arranged.examples)]
    if not empty:
        return
    left = len(pool.first_of_rows(pool.kept))
    removed = Counter[str]()
    for number, count in enumerate(np.bincount(pool.removed_by[~pool.kept]).tolist()):
        removed[pool.removals[number].reason] += count
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in (+removed).most_common())
    advice = "Loosen the settings that removed its rows."
    drawn = [name for name in ("validation", "test") if getattr(recipe, name)]
    if left and (empty[0] in drawn or (drawn and empty[0] == "train")):
        remedy = f"Raise `{empty[0]}`" if empty[0] in drawn else f"Lower `{drawn[0]}`"
        advice = (
            f"{remedy}, or give a source `split: {empty[0]}`. Rows with the same first user "
            "message, image or `split_by` value stay on one side."
        )
    elif left and empty[0] == "train" and not removed.total():
        advice = (
            "All rows that were read are held out by their file's name or their `split` column. "
            "Add training rows, raise any `limit`, or give a source `split: train`."
        )
    why = f" Removed: {reasons}." if reasons else ""
    raise DataprepError(
        f"The {empty[0]} split is empty, with {left:,} rows left in all.{why} {advice}"
    )
