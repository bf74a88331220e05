"""Evaluation files as tables of n-grams, and the rows that overlap them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dataprep_assets.conversations.detection import known_columns
from dataprep_assets.conversations.messages import pick
from dataprep_assets.conversations.model import from_table
from dataprep_assets.conversations.order import INSTRUCTING
from dataprep_assets.errors import DataprepError
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.model import Evaluation
from dataprep_assets.recipe.source import Shape
from dataprep_assets.sources.model import Reader, SourceFile, SourceRecord
from dataprep_assets.sources.readers import read_records
from dataprep_assets.sources.stage import unchanged
from dataprep_assets.storage.arrow import Flags, offsets_of, to_numpy
from dataprep_assets.storage.records import Part, StageRecord
from dataprep_assets.storage.store import ArrowFile, Receipt, Store, cache_key
from dataprep_assets.storage.tasks import Runner, Task
from dataprep_assets.training_set.pool import Hashes, Pool
from dataprep_assets.training_set.words import ngrams, spoken, words

FEWEST_WORDS = 4
"""A text shorter than the n-gram matches a whole message, if it has at least this many words."""

_NOT_EVALUATED = frozenset({"system", "system_prompt", "tools", "functions"})


def evaluation_settings(settings: Evaluation) -> str:
    return cache_key(settings)


def index_evaluation(settings: Evaluation, files: SourceRecord, runner: Runner) -> StageRecord:
    key = evaluation_settings(settings)
    tasks = [
        Task(f.label, cache_key(key, f.file_type, f.hash), _index, (settings, f))
        for f in files.files
    ]
    receipts, fresh = runner.cached(f"{settings.name}: indexing", tasks, verify=True)
    parts = [
        Part(file=file.label, format="", receipt=receipt, fresh=receipt.key in fresh)
        for file, receipt in zip(files.files, receipts, strict=True)
    ]
    return StageRecord(
        settings=key, upstream=files.version, parts=parts, facts={"ngram": settings.ngram}
    )


def _grams(text: str, size: int) -> Hashes:
    hashes = words(text)
    return ngrams(hashes, size) if len(hashes) >= min(size, FEWEST_WORDS) else hashes[:0]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        yield from (text for item in value for text in _texts(item))
    elif isinstance(value, dict) and pick(value, ("role", "from")) not in INSTRUCTING:
        yield from _texts([item for key, item in value.items() if key not in _NOT_EVALUATED])


def _index(store: Store, key: str, settings: Evaluation, file: SourceFile) -> Receipt:
    grams, rows, count = [np.zeros(0, np.uint64)], [0], 0
    reader = Reader(
        file, file.whole, settings, frozenset(settings.columns) or known_columns(Shape())
    )
    with unchanged(file, file.whole):
        for row, record in read_records(reader):
            if isinstance(record, Rejected):
                # A row that is skipped here would go unprotected without anyone knowing.
                raise DataprepError(
                    f"The evaluation file {file.label}, row {row}: {record.detail}."
                )
            texts = _texts([record.get(name) for name in settings.columns] or record)
            found = [_grams(text, settings.ngram) for text in texts]
            grams += found
            rows += [row] * len(found)
            count += 1
    hashes, first = np.unique(np.concatenate(grams), return_index=True)
    if not len(hashes):
        where = f" in {', '.join(settings.columns)}" if settings.columns else ""
        raise DataprepError(f"The evaluation file {file.label} has no text to compare{where}.")
    table = pa.table({"ngram": hashes, "row": np.repeat(rows, [len(g) for g in grams])[first]})
    return Receipt(shards=[store.write(key, table)], counts={"rows": count, "ngrams": len(hashes)})


def remove_contaminated(
    pool: Pool, evaluations: Sequence[StageRecord], exempt: Flags, runner: Runner
) -> list[Receipt]:
    files = [part.file for record in evaluations for part, _ in record.shards()]
    indexes = [
        (shard, record.facts["ngram"]) for record in evaluations for _, shard in record.shards()
    ]
    tasks = [
        Task(
            piece.file,
            cache_key("overlap", piece.conversations.checksum, indexes),
            _overlaps,
            (piece.conversations, indexes),
        )
        for piece in pool.slices
    ]
    receipts, _ = runner.cached("training set: decontaminating", tasks, verify=True)
    file, row = pool.gather(receipts, "file"), pool.gather(receipts, "match")
    pool.remove(
        (file >= 0) & ~exempt, Reason.CONTAMINATED, lambda i: f"overlaps {files[file[i]]}:{row[i]}"
    )
    return receipts


def _overlaps(
    store: Store, key: str, shard: ArrowFile, indexes: list[tuple[ArrowFile, int]]
) -> Receipt:
    """For each row, the evaluation row with which it shares the most n-grams."""
    rows = list(from_table(store.read_verified(shard)))
    files, matches, best = (
        np.full(len(rows), -1),
        np.zeros(len(rows), np.int64),
        np.zeros(len(rows)),
    )
    for size in sorted({size for _, size in indexes}):
        per_row = [
            [_grams(text, size) for text in spoken(conversation)] for _, conversation in rows
        ]
        grams = np.concatenate([np.zeros(0, np.uint64), *(g for some in per_row for g in some)])
        bounds = offsets_of([sum(map(len, some)) for some in per_row])
        for number, (index, own_size) in enumerate(indexes):
            if own_size != size:
                continue
            table = store.read_verified(index)
            known, origin = to_numpy(table["ngram"]), to_numpy(table["row"])
            at = np.minimum(np.searchsorted(known, grams), len(known) - 1)
            hit = known[at] == grams
            for i in np.unique(np.searchsorted(bounds, np.flatnonzero(hit), "right") - 1):
                own = slice(bounds[i], bounds[i + 1])
                candidates, votes = np.unique(origin[at[own][hit[own]]], return_counts=True)
                if votes.max() > best[i]:
                    files[i], matches[i], best[i] = number, candidates[votes.argmax()], votes.max()
    table = pa.table(
        {"row": np.array([row for row, _ in rows], np.int64), "file": files, "match": matches}
    )
    return Receipt(shards=[store.write(key, table)])
