"""Which split each example is in: the one that is stated or named for it, or else its key's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from dataprep_assets.annotations.hashing import splitmix64
from dataprep_assets.annotations.split_keys import SplitKeys
from dataprep_assets.cache.arrow import Flags, Ints, to_numpy
from dataprep_assets.causes import Cause
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.conversations.split_names import (
    SPLITS,
    TEST,
    TRAIN,
    VALIDATION,
    splits_of_files,
)
from dataprep_assets.errors import RecipeError
from dataprep_assets.origins import files_and_rows
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.selection.example_pool import ExamplePool, first_with
from dataprep_assets.selection.twins import twins

UNASSIGNED = -1


@dataclass(frozen=True)
class NamedSplits:
    """What a source holds out by its own names. That takes rows of more than one split."""

    files: dict[str, int] = field(default_factory=dict)
    by_column: dict[str, int] = field(default_factory=dict)
    """The number of rows whose column names each split."""

    @classmethod
    def of(cls, source: Source, record: ConversationsRecord) -> Self:
        if source.split:
            return cls()
        files, rows = splits_of_files(record.formats), record.held_out_rows
        valid = record.counts["rows"] - sum(record.reasons.values())
        # Past a limit, there may be training rows that were not read.
        mixed = files or valid not in rows.values() or source.slice or record.counts["unread"]
        return cls(files, rows if mixed else {})

    def described(self) -> Iterator[str]:
        for number, split in enumerate(SPLITS):
            if files := [file for file, own in self.files.items() if own == number]:
                more = f" and {len(files) - 1:,} more files" * (len(files) > 1)
                yield f"{files[0]}{more} as {split}, by name"
            if rows := self.by_column.get(split):
                yield f"{rows:,} row{'s' * (rows > 1)} as {split}, by the `split` column"


def assigned_splits(
    recipe: Recipe, pool: ExamplePool, records: Mapping[str, ConversationsRecord]
) -> Ints:
    """The split that each example's source, file or column puts it in, or `UNASSIGNED`."""
    names = {source.name: NamedSplits.of(source, records[source.name]) for source in recipe.sources}
    assigned = np.empty(len(pool.row), np.int8)
    for number, group in enumerate(pool.groups):
        stated, named = recipe.source(group.source).split, names[group.source]
        own = assigned[pool.span(number)]
        by_file = np.array([named.files.get(file, UNASSIGNED) for file in group.origins.files])
        positions, _ = files_and_rows(pool.row[pool.span(number)])
        own[:] = SPLITS.index(stated) if stated else by_file[positions]
        if named.by_column:
            table = pool.store.read(group.conversations)
            said = to_numpy(table["split"].filter(table["reason"].is_null()).fill_null(UNASSIGNED))
            np.maximum(own, said[pool.positions[pool.span(number)]], own)
    return assigned


def draw(recipe: Recipe, pool: ExamplePool, assigned: Ints) -> Ints:
    """Each example's split. That of an unassigned one depends on its key and the seed alone."""
    grouped = pool.annotation(SplitKeys.name, "grouped")
    for number, source in enumerate(recipe.sources):
        if source.split_by and not grouped[pool.source == number].any():
            raise RecipeError(
                f"No row of `{source.name}` has the `split_by` column `{source.split_by}`."
            )
    lots = splitmix64(pool.annotation(SplitKeys.name, "split_key"), recipe.seed)
    # From the two ends, so that a change of one share moves no row of the other split.
    drawn = np.where(~lots < np.uint64(int(recipe.test * 2**64)), TEST, TRAIN)
    drawn[lots < np.uint64(int(recipe.validation * 2**64))] = VALIDATION
    return np.where(assigned == UNASSIGNED, drawn, assigned).astype(np.int8)


def keep_apart(recipe: Recipe, pool: ExamplePool, assigned: Ints, drawn: Ints) -> Ints:
    """Each example's final split, once all that would give a held-out row away is removed."""

    def remove(others: Ints, wording: str) -> None:
        def cause(example: int) -> Cause:
            return Cause(wording, SPLITS[drawn[others[example]]])

        pool.give_way(others, Reason.IN_VALIDATION, cause)

    keys = pool.annotation(SplitKeys.name, "split_key")
    # A file's name claims a customer's rows, but not every chat that opens with the same "Hi".
    stated = np.array([bool(source.split) for source in recipe.sources])[pool.source]
    claims = (assigned > TRAIN) & (stated | pool.annotation(SplitKeys.name, "grouped"))
    holders = np.flatnonzero(claims & pool.kept)
    others = np.append(holders, -1)[first_with(keys, keys[holders])]
    others[assigned > TRAIN] = -1
    remove(others, "has the split key of {related}, which is in {note}")

    pinned = np.isin(keys, keys[(assigned == TRAIN) & pool.kept]) & (assigned == UNASSIGNED)
    splits = np.where(pinned, TRAIN, drawn)
    # A row of the user's own test file may be asked later, even if this build left it out.
    held_out = _kept_first(pool, (splits > TRAIN) & pool.kept | (assigned > TRAIN))
    others = twins(pool, held_out, (splits == TRAIN) & pool.kept)
    remove(others, "has the prompt, the answers or an image of {related}, which is in {note}")
    return splits


def _kept_first(pool: ExamplePool, examples: Flags) -> Ints:
    chosen = np.flatnonzero(examples)
    return chosen[np.argsort(~pool.kept[chosen], kind="stable")]
