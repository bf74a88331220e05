"""Evaluation files as tables of n-grams, and the rows that overlap them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.annotations.annotator import Annotator, ConversationShard
from dataprep_assets.annotations.hashing import Hashes
from dataprep_assets.annotations.ngrams import (
    FEWEST_WORDS,
    compared_texts,
    layout_columns,
    ngrams,
    texts_in,
    words,
)
from dataprep_assets.annotations.record import EvaluationRecord, NgramIndex
from dataprep_assets.cache.arrow import Ints, offsets_of, to_numpy
from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.store import Receipt, Store
from dataprep_assets.conversations.detection.format_fit import known_columns
from dataprep_assets.conversations.values import pick
from dataprep_assets.errors import DataprepError
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.model import Evaluation, Recipe
from dataprep_assets.recipe.source import Shape, Source
from dataprep_assets.screening.sensitive_values import mask, unnumbered
from dataprep_assets.sources.fingerprint import unchanged
from dataprep_assets.sources.model import Reader, SourceFile, SourceRecord
from dataprep_assets.sources.readers import read_records

_QUESTION = re.compile("question|prompt|instruction|input|query|problem")
_TABLES = ("csv", "tsv", "xlsx")
_CHOICES = re.compile(r"^A\. .*\nB\. ", re.MULTILINE)
_LETTER = re.compile(r"^[A-Z]\. ", re.MULTILINE)
_NONE, _GAP = np.zeros(0, np.uint64), np.zeros(1, np.uint64)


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


def _grams(each: list[Hashes], size: int) -> Hashes:
    """The n-grams of the words of a row's texts, and each of its short texts as a whole.

    N-grams run on from one text into the next, since one file's columns are another's message.
    """
    whole = np.concatenate([_NONE, *each])
    runs = [whole, *(own for own in each if len(own) < min(size, len(whole)))]
    fewest = min(size, FEWEST_WORDS)
    return np.concatenate([_NONE, *(ngrams(run, size) for run in runs if len(run) >= fewest)])


def _readings(texts: list[str]) -> Iterator[list[Hashes]]:
    """A row's words, and those of a question with choices as an evaluation has it: unlettered."""
    yield list(map(words, texts))
    for text in texts:
        if "\nB. " in text and (found := _CHOICES.search(text)):
            yield [words(text[: found.start()]), words(_LETTER.sub("", text[found.start() :]))]


def _as_stored(texts: list[str], redactions: list[list[str]]) -> list[list[str]]:
    """As they are, and with the placeholders that each source that redacts would store."""
    masked = ([unnumbered(mask(text, screens)) for text in texts] for screens in redactions)
    return [texts, *(own for own in masked if own != texts)]


def _questions(record: dict[str, Any]) -> list[str]:
    """What an evaluation row asks: in columns named so, as a chat's user, or its longest text."""
    asked = [value for name, value in record.items() if _QUESTION.search(name)]
    for messages in record.values():
        for message in messages if isinstance(messages, list) else ():
            if isinstance(message, dict) and pick(message, ("role", "from")) in ("user", "human"):
                asked.append(message)
    return list(dict.fromkeys(texts_in(asked))) or sorted(texts_in(record), key=len)[-1:]


def _short_questions(
    asked: list[tuple[int, list[str]]], size: int
) -> Iterator[tuple[int, int, int]]:
    """The hash, row and length of each question that is too short to have an n-gram.

    Of a row's texts, the one that fewest others have is its question, and so are all together.
    """
    uses = Counter(text for _, texts in asked for text in texts)
    for row, texts in asked:
        own = min(texts, key=lambda text: (uses[text], -len(text)), default="")
        for said in map(words, dict.fromkeys((own, " ".join(texts)))):
            if FEWEST_WORDS <= len(said) < size:
                yield int(ngrams(said, size)[0]), row, len(said)


def _index(
    store: Store, key: str, settings: Evaluation, redactions: list[list[str]], file: SourceFile
) -> Receipt:
    """Each distinct n-gram, in order, with the first row that has it.

    A question that is shorter than an n-gram is listed once more, with its number of `words`.
    """
    grams: list[Hashes] = []
    rows: list[int] = []
    asked: list[tuple[int, list[str]]] = []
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
            compared = {name: record.get(name) for name in settings.columns} or record
            versions = _as_stored(
                list(texts_in(list(compared.values()) if settings.columns else record)), redactions
            )
            grams.append(
                np.concatenate([_grams([*map(words, own)], settings.ngram) for own in versions])
            )
            asked += [(row, own) for own in _as_stored(_questions(compared), redactions)]
            rows.append(row)
    if unseen:
        raise DataprepError(
            f"The evaluation file {file.label} has no column `{min(unseen)}`. Correct `columns`."
        )
    hashes, first = np.unique(np.concatenate([_NONE, *grams]), return_index=True)
    if not len(hashes):
        where = f" in {', '.join(settings.columns)}" if settings.columns else ""
        raise DataprepError(f"The evaluation file {file.label} has no text to compare{where}.")
    origins = np.repeat(rows, [len(own) for own in grams])[first]
    table = pa.table({"ngram": hashes, "row": origins, "words": np.zeros(len(hashes), np.int64)})
    short = sorted(_short_questions(asked, settings.ngram))
    columns = [dict(zip(table.schema.names, entry, strict=True)) for entry in short]
    table = pa.concat_tables([table, pa.Table.from_pylist(columns, table.schema)])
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
        readings = [list(_readings(own)) for own in texts]

        @cache
        def grams(size: int) -> tuple[Hashes, Ints]:
            found = [np.concatenate([_grams(each, size) for each in own]) for own in readings]
            lines = np.repeat(np.arange(len(found)), [len(own) for own in found])
            return np.concatenate([_NONE, *found]), lines

        # A zero between two texts is no word, so that no question is found across them.
        said = [np.concatenate([_GAP, *(np.append(t, _GAP) for t in own[0])]) for own in readings]
        running, lines = np.concatenate([_GAP, *said]), offsets_of([len(own) for own in said]) + 1
        for number, index in enumerate(self.indexes):
            known = shard.store.read_verified(index.shard)
            for size in pc.unique(known["words"]).to_pylist():
                hashes, owners = (ngrams(running, size), None) if size else grams(index.ngram)
                hits, origins = _hits(hashes, known.filter(pc.field("words") == size))
                at = lines.searchsorted(hits, "right") - 1 if owners is None else owners[hits]
                pairs, votes = np.unique(np.stack([at, origins]), axis=1, return_counts=True)
                for (line, match), shared in zip(pairs.T, votes, strict=True):
                    if shared > best[line]:
                        files[line], matches[line], best[line] = number, match, shared
        return pa.table({"row": shard.rows, "evaluation_file": files, "evaluation_row": matches})


def _hits(hashes: Hashes, index: pa.Table) -> tuple[Ints, Ints]:
    """The places of those hashes that an index has, and the evaluation row of each."""
    known = to_numpy(index["ngram"])
    nearest = np.minimum(np.searchsorted(known, hashes), len(known) - 1)
    hits = np.flatnonzero(known[nearest] == hashes)
    return hits, to_numpy(index["row"])[nearest[hits]]
