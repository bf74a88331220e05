"""Signatures, against datasketch."""

import numpy as np
from datasketch import MinHash

from dataprep_assets.annotations.minhash import PERMUTATIONS, signatures


def test_signatures_are_those_of_datasketch():
    draw = np.random.default_rng(0)
    sizes = [0, 1, 70_000, 0, 0, *draw.integers(0, 3000, 60), 0]
    rows = [draw.integers(0, 1 << 32, size, np.uint32) for size in sizes]
    expected = MinHash.generator((r.tolist() for r in rows), num_perm=PERMUTATIONS, hashfunc=int)
    found = signatures(np.concatenate(rows), np.cumsum([0, *sizes]))
    assert found.T.tolist() == [each.hashvalues.tolist() for each in expected]
