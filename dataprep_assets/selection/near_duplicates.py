"""Near duplicates. MinHash bands propose pairs, and the exact Jaccard similarity decides.

A row is compared with earlier rows that were kept, so rows have to be decided in turn. But most
are like none of their neighbours. Workers find those that are, as if every row were kept. Only
these, and the rows whose neighbours a removal changes, then need their turn.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cache, reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dataprep_assets.annotations.minhash import MinHashBands, band_columns
from dataprep_assets.cache.arrow import Ints, offsets_of, ragged, to_numpy
from dataprep_assets.cache.store import Shard, Store
from dataprep_assets.causes import Cause
from dataprep_assets.execution.tasks import Runner
from dataprep_assets.reasons import Reason
from dataprep_assets.selection.example_pool import ExamplePool
from dataprep_assets.selection.lsh_buckets import Band, Buckets
from dataprep_assets.selection.shared_text import shared_sentences

COMPARISONS = 32
"""The most kept rows that one row is compared with: those with which it shares most bands."""
TASK_ROWS = 1 << 14
_TASK_BANDS = 4
_BEGINNING = 0.9
"""The share of a row's n-grams that a row with more turns must have to count as continuing it."""


class _Likeness(NamedTuple):
    other: int
    score: float
    holds_other: bool


@dataclass(frozen=True)
class _Comparison:
    store: Store
    shards: Sequence[Shard]
    threshold: float

    def of_each(
        self, examples: Iterator[int], buckets: Buckets, group: Ints, line: Ints
    ) -> Iterator[tuple[int, Iterator[_Likeness]]]:
        """Each example with the neighbours that it is like, which are found on demand."""

        @cache
        def column(number: int, name: str) -> tuple[Ints, Ints]:
            return ragged(self.store.read(self.shards[number])[name])

        def grams(example: int, name: str) -> Ints:
            values, offsets = column(group[example], name)
            return values[offsets[line[example]] : offsets[line[example] + 1]]

        def in_both(example: int, other: int, name: str) -> int:
            return len(np.intersect1d(grams(example, name), grams(other, name), assume_unique=True))

        def alike(example: int) -> Iterator[_Likeness]:
            for other in buckets.neighbours(example)[:COMPARISONS].tolist():
                common, theirs = in_both(example, other, "shingles"), len(grams(other, "shingles"))
                either = len(grams(example, "shingles")) + theirs - common
                if common / either < self.threshold:
                    continue
                # Shared text counts where they differ in it, but not where they agree.
                shared = in_both(example, other, "shared") if common < either else 0
                if (score := (common - shared) / (either - shared)) >= self.threshold:
                    yield _Likeness(other, score, common >= theirs * _BEGINNING)

        return ((example, alike(example)) for example in examples)


def remove_near(pool: ExamplePool, rows: Ints, assigned: Ints, scratch: Path) -> None:
    """`rows` are in their order of `precedence`. `scratch` is a folder that workers can read."""
    name, runner, threshold = MinHashBands.name, pool.runner, pool.recipe.near_duplicates.threshold
    pool.annotate(MinHashBands, [{"shared_sentences": own} for own in shared_sentences(pool, rows)])
    rows = rows[pool.annotation(name, "has_words")[rows]]
    comparison = _Comparison(pool.store, [g.annotations[name] for g in pool.groups], threshold)
    buckets = Buckets.of(rows, _bands(comparison, pool.group[rows], pool.positions[rows], runner))
    rows = buckets.sharing(rows)

    due = np.zeros(len(pool.row), bool)
    with TemporaryDirectory(dir=scratch) as folder:
        for key, array in (vars(buckets) | {"group": pool.group, "line": pool.positions}).items():
            np.save(Path(folder, key), array)
        batches = (rows[start : start + TASK_ROWS] for start in range(0, len(rows), TASK_ROWS))
        calls = [("near duplicates", _suspects, (comparison, folder, some)) for some in batches]
        for suspects in runner.each("training set: comparing rows", calls):
            due[suspects] = True

    turns = pool.annotation(name, "turns")
    original = np.full(len(pool.source_row), -1, np.int32)
    similarity = np.zeros(len(pool.source_row), np.float32)
    in_turn = filter(due.__getitem__, rows)
    for example, alike in comparison.of_each(in_turn, buckets, pool.group, pool.positions):
        for other, score, holds_other in alike:
            # A chat is no copy of its own beginning, which is the one to go.
            continues = turns[example] > turns[other] and holds_other
            if not continues or assigned[other] > max(assigned[example], 0):
                original[pool.source_row[example]] = other
                similarity[pool.source_row[example]] = score
                due[buckets.drop(example)] = True
                break
            if original[pool.source_row[other]] < 0:
                original[pool.source_row[other]] = example
                similarity[pool.source_row[other]] = score

    def cause(example: int) -> Cause:
        score = round(float(similarity[pool.source_row[example]]), 4)
        return Cause("{similarity:.0%} like {related}", similarity=score)

    pool.give_way(original[pool.source_row], Reason.NEAR_DUPLICATE, cause)


def _bands(comparison: _Comparison, group: Ints, line: Ints, runner: Runner) -> list[Band]:
    """The buckets of some rows, which stand at a line of their group's shard."""
    lines = offsets_of([shard.rows for shard in comparison.shards]).astype(np.int32)[group] + line
    names = band_columns(comparison.threshold)
    shares = (names[start : start + _TASK_BANDS] for start in range(0, len(names), _TASK_BANDS))
    calls = [("near duplicates", _read_bands, (comparison, some, lines)) for some in shares]
    return runner.each("training set: grouping rows", calls)


def _read_bands(comparison: _Comparison, names: Sequence[str], lines: Ints) -> Band:
    table = pa.concat_tables(map(comparison.store.read, comparison.shards))
    return reduce(Band.joined, (Band.of(to_numpy(table[name])[lines]) for name in names))


def _suspects(comparison: _Comparison, folder: str, examples: Ints) -> list[int]:
    """Those of some examples that are like a neighbour, if no row is removed."""

    def saved(key: str) -> Ints:
        return np.asarray(np.load(Path(folder, f"{key}.npy"), "r"))

    buckets = Buckets(*(saved(field.name) for field in fields(Buckets)))
    found = comparison.of_each(iter(examples.tolist()), buckets, saved("group"), saved("line"))
    return [example for example, alike in found if next(alike, None)]
