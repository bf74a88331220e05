"""Exact and near duplicates, across sources. The earliest row is the one that is kept."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dataprep_assets.conversations.model import from_table
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.model import NearDuplicates
from dataprep_assets.storage.arrow import Flags, Ints, list_array, offsets_of, ragged
from dataprep_assets.storage.store import ArrowFile, Receipt, Store, cache_key
from dataprep_assets.storage.tasks import Runner, Task
from dataprep_assets.training_set.pool import Pool, scrambled
from dataprep_assets.training_set.words import ngrams, spoken, words

PERMUTATIONS = 128
RECALL = 0.99
"""The chance that a pair exactly at the threshold shares a band, and so gets compared."""

# These keep the work linear where thousands of rows are filled in from one form.
BUCKET_ROWS, COMPARISONS = 64, 32


def _in_order(pool: Pool, preferred: Flags) -> Ints:
    """One example for each living row, those of preferred sources first."""
    rows = pool.first_of_rows(pool.alive)
    return rows[np.argsort(~preferred[rows], kind="stable")]


def remove_exact(pool: Pool, keys: Sequence[Receipt], preferred: Flags) -> None:
    rows = _in_order(pool, preferred)
    contents = np.column_stack([pool.gather(keys, half)[rows] for half in ("high", "low")])
    _, first, group = np.unique(
        contents.view("V16").ravel(), return_index=True, return_inverse=True
    )
    twin = np.full(len(pool.unit), -1)
    twin[pool.unit[rows]] = np.where(rows[first[group]] == rows, -1, rows[first[group]])
    pool.remove(
        twin[pool.unit] >= 0,
        Reason.DUPLICATE,
        lambda i: f"same as {pool.origin(twin[pool.unit[i]])}",
    )


def remove_near(
    pool: Pool, settings: NearDuplicates, preferred: Flags, runner: Runner
) -> list[Receipt]:
    """MinHash bands propose pairs, and the exact Jaccard similarity decides."""
    width = max(
        width
        for width in range(1, PERMUTATIONS + 1)
        if 1 - (1 - settings.threshold**width) ** (PERMUTATIONS // width) >= RECALL
    )
    tasks = [
        Task(
            piece.file,
            cache_key("minhash", piece.conversations.checksum, settings.ngram, width),
            _sketch,
            (piece.conversations, settings.ngram, width),
        )
        for piece in pool.slices
    ]
    receipts, _ = runner.cached("training set: near duplicates", tasks, verify=True)
    shingles = [ragged(pool.store.read(receipt.shards[0])["shingles"]) for receipt in receipts]
    positions, rows = pool.positions(receipts), _in_order(pool, preferred)

    def shingles_of(example: int) -> Ints:
        values, offsets = shingles[pool.slice[example]]
        return np.asarray(values[offsets[positions[example]] : offsets[positions[example] + 1]])

    # Bucket numbers, for the few rows that share a bucket with another; otherwise -1.
    buckets = np.full((len(rows), PERMUTATIONS // width), -1, np.int32)
    for band in range(buckets.shape[1]):
        values = pool.gather(receipts, f"band_{band}", positions)[rows]
        _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
        buckets[:, band] = np.where(sizes[group] > 1, group, -1)

    kept: dict[tuple[int, int], deque[int]] = defaultdict(lambda: deque(maxlen=BUCKET_ROWS))
    twin, similarity = np.full(len(pool.unit), -1), np.zeros(len(pool.unit), np.float32)
    for index in np.flatnonzero((buckets >= 0).any(axis=1)):
        example, own = int(rows[index]), shingles_of(rows[index])
        shared = [
            (band, bucket) for band, bucket in enumerate(buckets[index].tolist()) if bucket >= 0
        ]
        votes = Counter(other for bucket in shared for other in kept.get(bucket, ()))
        for other, _ in votes.most_common(COMPARISONS):
            common = len(np.intersect1d(own, theirs := shingles_of(other), assume_unique=True))
            if (score := common / (len(own) + len(theirs) - common)) >= settings.threshold:
                twin[pool.unit[example]], similarity[pool.unit[example]] = other, score
                break
        else:
            for bucket in shared if len(own) else ():
                kept[bucket].append(example)

    def detail(example: int) -> str:
        unit = pool.unit[example]
        return f"{similarity[unit]:.0%} like {pool.origin(twin[unit])}"

    pool.remove(twin[pool.unit] >= 0, Reason.NEAR_DUPLICATE, detail)
    return receipts


def _sketch(store: Store, key: str, shard: ArrowFile, size: int, width: int) -> Receipt:
    from datasketch import MinHash  # Slow to import, as it brings SciPy.

    rows, sets = [], []
    for row, conversation in from_table(store.read_verified(shard)):
        hashes = scrambled(ngrams(words("\n".join(spoken(conversation))), size))
        rows.append(row)
        sets.append(np.unique(hashes.astype(np.uint32)))
    sketches = MinHash.generator((s.tolist() for s in sets), num_perm=PERMUTATIONS, hashfunc=int)
    signatures = np.array([sketch.hashvalues for sketch in sketches], np.uint64).reshape(
        -1, PERMUTATIONS
    )
    values = np.concatenate([np.zeros(0, np.uint32), *sets])
    columns = {
        "row": np.array(rows, np.int64),
        "shingles": list_array(values, offsets_of([len(s) for s in sets])),
    }
    for band in range(PERMUTATIONS // width):
        combined = np.zeros(len(rows), np.uint64)
        for column in signatures[:, band * width : (band + 1) * width].T:
            combined = scrambled(combined ^ column)
        columns[f"band_{band}"] = combined
    return Receipt(shards=[store.write(key, pa.table(columns))])
