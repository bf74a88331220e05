"""Evaluation files as tables of n-grams, and the rows that overlap them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from dataprep_assets.annotations.annotator import Annotator, ConversationShard
from dataprep_assets.annotations.hashing import Hashes
from dataprep_assets.annotations.ngrams import (
    compared_texts,
    layout_columns,
    ngrams,
    texts_in,
    words,
)
from dataprep_assets.annotations.record import EvaluationRecord, NgramIndex
from dataprep_assets.cache.arrow import offsets_of, to_numpy
from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.store import Receipt, Store
from dataprep_assets.conversations.detection.format_fit import known_columns
from dataprep_assets.errors import DataprepError
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.model import Evaluation, Recipe
from dataprep_assets.recipe.source import Shape, Source
from dataprep_assets.screening.sensitive_values import mask, unnumbered
from dataprep_assets.sources.fingerprint import unchanged
from dataprep_assets.sources.model import Reader, SourceFile, SourceRecord
from dataprep_assets.sources.readers import read_records

FEWEST_WORDS = 4
"""A text shorter than the n-gram matches a whole message, if it has at least this many words."""

_TABLES = ("csv", "tsv", "xlsx")
_CHOICES = re.compile(r"^A\. .*\nB\. ", re.MULTILINE)
_LETTER = re.compile(r"^[A-Z]\. ", re.MULTILINE)
_NONE = np.zeros(0, np.uint64)


def redactions_of(recipe: Recipe) -> list[list[str]]:
    """Each set of screens that some source redacts."""
    distinct = {tuple(source.screen.redacted) for source in recipe.sources}
    return sorted(list(screens) for screens in distinct if screens)


def index_evaluation(
    settings: Evaluation, redactions: list[list[str]], files: SourceRecord, runner: Runner
) -> list[NgramIndex]:
    tasks = []
    for file in files.files:
        key = cache_key(__name__, settings, redactions, file.file_type, file.hash)
        tasks.append(Task(file.label, key, _index, (settings, redactions, file)))
    receipts = runner.cached(f"{settings.name}: indexing", tasks, Receipt)
    return [NgramIndex(shard=receipt.shards[0], ngram=settings.ngram) for receipt in receipts]


def _grams(texts: Iterable[str], size: int) -> Hashes:
    """A row's n-grams, and each of its short texts as a whole.

    N-grams run on from one text into the next, since one file's columns are another's message.
    """
    each = [words(text) for text in texts]
    whole = np.concatenate([_NONE, *each])
    runs = [whole, *(own for own in each if len(own) < min(size, len(whole)))]
    fewest = min(size, FEWEST_WORDS)
    return np.concatenate([_NONE, *(ngrams(run, size) for run in runs if len(run) >= fewest)])


def _row_grams(texts: list[str], size: int) -> Hashes:
    """Also of a question with lettered choices as an evaluation file has it, without letters."""
    grams = [_grams(texts, size)]
    for text in texts:
        if "\nB. " in text and (found := _CHOICES.search(text)):
            question, choices = text[: found.start()], text[found.start() :]
            grams.append(_grams([question, _LETTER.sub("", choices)], size))
    return np.concatenate(grams)


def _index(
    store: Store, key: str, settings: Evaluation, redactions: list[list[str]], file: SourceFile
) -> Receipt:
    """Each distinct n-gram, in order, with the first row that has it.

    A source that redacts stores placeholders, so a row also counts as that source would store it.
    """
    grams: list[Hashes] = []
    rows: list[int] = []
    unseen = set(settings.columns)
    header = frozenset(settings.columns) or known_columns(Shape())
    with unchanged(file, file.whole):
        for row, record in read_records(Reader(file, file.whole, settings, header)):
            if isinstance(record, Rejected):
                # A row that is skipped here would go unprotected without anyone knowing.
                raise DataprepError(
                    f"The evaluation file {file.label}, row {row}: {record.detail}."
                )
            if not rows and row > 2 and file.file_type in _TABLES and header.isdisjoint(record):
                raise DataprepError(
                    f"The evaluation file {file.label} has rows above what looks like its header "
                    f"({', '.join(record)}). Name its `columns`."
                )
            unseen.difference_update(record)
            texts = tuple(texts_in([record.get(name) for name in settings.columns] or record))
            masked = (tuple(unnumbered(mask(t, screens)) for t in texts) for screens in redactions)
            grams.append(np.concatenate([_grams(own, settings.ngram) for own in {texts, *masked}]))
            rows.append(row)
    if unseen:
        raise DataprepError(
            f"The evaluation file {file.label} has no column `{min(unseen)}`. Correct `columns`."
        )
    hashes, first = np.unique(np.concatenate([_NONE, *grams]), return_index=True)
    if not len(hashes):
        where = f" in {', '.join(settings.columns)}" if settings.columns else ""
        raise DataprepError(f"The evaluation file {file.label} has no text to compare{where}.")
    table = pa.table({"ngram": hashes, "row": np.repeat(rows, [len(g) for g in grams])[first]})
    counts = {"rows": len(rows), "ngrams": len(hashes)}
    return Receipt(shards=[store.write(key, table)], counts=counts)


class EvaluationOverlap(Annotator, frozen=True):
    """For each row, the evaluation row with which it shares the most n-grams.

    `evaluation_file` counts through all evaluation files from 0, and is -1 for a row that shares
    none. `evaluation_row` is the row in that file.
    """

    name = "overlap"
    layout_columns: list[str]
    redacts: bool
    indexes: list[NgramIndex] = []

    @classmethod
    def for_source(cls, recipe: Recipe, source: Source) -> Self | None:
        if not recipe.decontaminate:
            return None
        return cls(layout_columns=layout_columns(source), redacts=bool(source.screen.redacted))

    def with_evaluations(self, evaluations: Sequence[EvaluationRecord]) -> Self:
        return self.model_copy(update={"indexes": [i for e in evaluations for i in e.indexes]})

    def annotate(self, shard: ConversationShard) -> pa.Table:
        files = np.full(len(shard.rows), -1, np.int32)
        matches, best = np.zeros((2, len(shard.rows)), np.int64)
        texts = [compared_texts(row, self.layout_columns) for row in shard.conversations]
        if self.redacts:
            texts = [list(map(unnumbered, own)) for own in texts]
        sizes = {index.ngram for index in self.indexes}
        grams = {size: [_row_grams(own, size) for own in texts] for size in sizes}
        for number, index in enumerate(self.indexes):
            known = shard.store.read_verified(index.shard)
            for at, match, shared in _matches(grams[index.ngram], known):
                if shared > best[at]:
                    files[at], matches[at], best[at] = number, match, shared
        return pa.table({"row": shard.rows, "evaluation_file": files, "evaluation_row": matches})


def _matches(rows: list[Hashes], index: pa.Table) -> Iterator[tuple[int, int, int]]:
    """Each overlapping row's position, its best match, and how many n-grams they share."""
    known, origin = to_numpy(index["ngram"]), to_numpy(index["row"])
    grams, bounds = np.concatenate([_NONE, *rows]), offsets_of([len(own) for own in rows])
    nearest = np.minimum(np.searchsorted(known, grams), len(known) - 1)
    hit = known[nearest] == grams
    for at in np.unique(np.searchsorted(bounds, np.flatnonzero(hit), "right") - 1):
        own = slice(bounds[at], bounds[at + 1])
        candidates, votes = np.unique(origin[nearest[own][hit[own]]], return_counts=True)
        yield at, candidates[votes.argmax()], votes.max()
