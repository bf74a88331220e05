"""From all examples to the arranged splits: filter, decontaminate, deduplicate, split and mix."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dataprep_assets.annotations.evaluation_overlap import EvaluationOverlap
from dataprep_assets.annotations.row_keys import RowKeys
from dataprep_assets.cache.arrow import Flags, Ints
from dataprep_assets.causes import Cause
from dataprep_assets.conversations.rules.row_rules import outside
from dataprep_assets.errors import DataprepError
from dataprep_assets.execution.tasks import Runner
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.screening.model import Screen
from dataprep_assets.selection.arrangement import Arrangement, shuffled
from dataprep_assets.selection.duplicates import remove_exact
from dataprep_assets.selection.example_pool import ExamplePool
from dataprep_assets.selection.mixing import mix
from dataprep_assets.selection.near_duplicates import remove_near
from dataprep_assets.selection.packing import packed
from dataprep_assets.selection.prefixes import remove_prefixes
from dataprep_assets.selection.row_columns import remove_by_annotations
from dataprep_assets.selection.screened import remove_screened
from dataprep_assets.selection.splitting import assigned_to, split


def select(
    recipe: Recipe,
    pool: ExamplePool,
    evaluation_files: Sequence[str],
    runner: Runner,
    scratch: Path,
) -> dict[str, Arrangement]:
    """Each split's rows. The examples that are left out get their reason in the pool."""
    remove_screened(pool)
    remove_by_annotations(pool)
    for number, source in enumerate(recipe.sources):
        for name, values in (("tokens", pool.tokens), ("trained_tokens", pool.trained)):
            if bounds := getattr(source.filters, name):
                _remove_outside(
                    pool, (pool.source == number) & outside(bounds, values), name, values
                )
    held_out = assigned_to("validation", recipe, pool)
    if evaluation_files:
        _remove_contaminated(pool, evaluation_files, exempt=held_out)
    if recipe.drop_prefixes:
        remove_prefixes(pool, held_out)
    if recipe.dedup != "none":
        remove_exact(pool, held_out)
    if recipe.dedup == "near":
        remove_near(pool, recipe.near_duplicates.threshold, held_out, runner, scratch)
    validation = held_out
    if recipe.has_validation:
        validation = split(recipe, pool, pool.annotation(RowKeys.name, "split_key"))
    chosen = {"train": shuffled(pool, mix(recipe, pool, ~validation), recipe.seed)}
    if recipe.has_validation:
        chosen["validation"] = np.flatnonzero(validation & pool.kept)
    return {
        name: packed(examples, pool.tokens[examples], recipe.max_length, recipe.seed)
        if recipe.packing
        else Arrangement.one_per_row(examples)
        for name, examples in chosen.items()
    }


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
        cause = "`filters`" if reason is Reason.FILTERED else f"`screen` for `{reason}`"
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
    if recipe.validation and left:
        remedy = "Lower `validation`" if empty[0] == "train" else "Raise `validation`"
        advice = (
            f"{remedy}, or give a source `split: {empty[0]}`. Rows with the same first user "
            "message or `split_by` value stay on one side."
        )
    why = f" Removed: {reasons}." if reasons else ""
    raise DataprepError(
        f"The {empty[0]} split is empty, with {left:,} rows left in all.{why} {advice}"
    )
