from collections import Counter

import numpy as np
import pytest

from dataprep_assets.selection import lsh_buckets
from dataprep_assets.selection.lsh_buckets import Band, Buckets


@pytest.mark.parametrize("seed", range(30))
def test_neighbours_are_the_latest_kept_rows_and_a_drop_names_all_that_it_changes(
    seed, monkeypatch
):
    random, window = np.random.default_rng(seed), 1 + seed % 5
    monkeypatch.setattr(lsh_buckets, "BUCKET_ROWS", window)
    examples = random.permutation(120).astype(np.int32)[:80]
    bands = random.integers(0, [[3], [20], [400]], (3, 80)).astype(np.uint64)
    bands = np.concatenate([bands, bands[2:], bands[1:] % 300])  # Some buckets recur.
    buckets, untouched = (Buckets.of(examples, list(map(Band.of, bands))) for _ in range(2))
    assert buckets.sharing(examples).tolist() == examples.tolist()
    kept, warned = [], set()
    for turn, example in enumerate(examples.tolist()):
        votes = Counter()
        for band in bands:
            votes.update([examples[k] for k in kept if band[k] == band[turn]][-window:])
        expected = sorted(votes, key=lambda other: (-votes[other], other))
        assert buckets.neighbours(example).tolist() == expected
        assert example in warned or untouched.neighbours(example).tolist() == expected
        if random.random() < seed / 35:
            warned.update(buckets.drop(example).tolist())
        else:
            kept.append(turn)


@pytest.mark.parametrize("values", [[], [4], [4, 5]])
def test_rows_that_agree_with_no_other_are_in_no_bucket(values):
    examples = np.arange(len(values), dtype=np.int32)
    buckets = Buckets.of(examples, [Band.of(np.array(values, np.uint64))])
    assert not len(buckets.sharing(examples))
