"""Rows grouped by their MinHash bands, so that each is compared with a few others only."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.annotations.hashing import Hashes, splitmix64
from dataprep_assets.cache.arrow import Ints, offsets_of, to_numpy

BUCKET_ROWS = 64
"""A bucket offers only its latest rows, so the work stays linear where thousands are alike."""


class Band(NamedTuple):
    """The buckets of one band or several: their rows end to end, and how many each has."""

    rows: Ints
    sizes: Ints
    votes: Ints
    """For each bucket, the number of bands that have it."""

    @classmethod
    def of(cls, values: Hashes) -> Self:
        ordered = np.sort(values)
        repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
        bucket = pc.index_in(pa.array(values), pa.array(repeated))
        rows = np.flatnonzero(to_numpy(bucket.is_valid())).astype(np.int32)
        numbers = to_numpy(bucket.drop_null())
        sizes = np.bincount(numbers).astype(np.int32)
        return cls(rows[np.argsort(numbers, kind="stable")], sizes, np.ones_like(sizes))

    def joined(self, other: "Band") -> "Band":
        """Equal buckets become one. Two near copies share most bands, so that saves most memory."""
        rows, sizes, votes = map(np.concatenate, zip(self, other, strict=True))
        hashes = np.add.reduceat(splitmix64(rows), offsets_of(sizes)[:-1])
        _, firsts, equal = np.unique(hashes, return_index=True, return_inverse=True)
        kept = firsts[equal] == np.arange(len(sizes))
        votes = np.bincount(equal, votes).astype(np.int32)[equal[kept]]
        return Band(rows[np.repeat(kept, sizes)], sizes[kept], votes)


@dataclass(frozen=True)
class Buckets:
    """Groups of rows that agree in a band. A row that agrees with no other is in none.

    The bands `[7, 7, 9]` and `[1, 2, 2]` of three rows make two buckets: rows 0 and 1, and rows 1
    and 2. So rows 0 and 2 are never compared.
    """

    members: Ints
    """The examples of every bucket, end to end. Within one they are in the order of their turns."""
    starts: Ints
    ends: Ints
    votes: Ints
    places: Ints
    """Where each example stands in `members`, once for each of its buckets."""
    offsets: Ints
    """Where each example's `places` start."""

    @classmethod
    def of(cls, examples: Ints, bands: Sequence[Band]) -> Self:
        """A band's rows count along the examples, which are in the order of their turns."""
        rows, sizes, votes = reduce(Band.joined, bands)
        members, bounds = examples[rows], offsets_of(sizes)
        offsets = offsets_of(np.bincount(members, minlength=examples.max(initial=0) + 1))
        return cls(members, bounds[:-1].copy(), bounds[1:], votes, np.argsort(members), offsets)

    def sharing(self, examples: Ints) -> Ints:
        """Those of some examples that are in a bucket."""
        return np.asarray(examples[self.offsets[examples + 1] > self.offsets[examples]])

    def neighbours(self, example: int) -> Ints:
        """The examples just before one in its buckets, those that are in most of them first."""
        runs = [
            self.members[start:place].repeat(self.votes[bucket])
            for bucket, start, place in self._windows(example)
        ]
        examples, votes = np.unique(np.concatenate(runs), return_counts=True)
        return np.asarray(examples[np.argsort(-votes, kind="stable")])

    def drop(self, example: int) -> Ints:
        """Take out the example whose turn it is. Returns those whose neighbours that changes."""
        affected = []
        for bucket, start, place in self._windows(example):
            # Later examples look no further back, so only this much has to close the gap.
            self.members[start + 1 : place + 1] = self.members[start:place]
            self.starts[bucket] += 1
            affected.append(self.members[place + 1 : self.ends[bucket]][:BUCKET_ROWS])
        return np.concatenate(affected)

    def _windows(self, example: int) -> Iterable[tuple[int, int, int]]:
        """For each of an example's buckets: its number, and the stretch that it offers."""
        places = self.places[self.offsets[example] : self.offsets[example + 1]]
        buckets = self.ends.searchsorted(places, "right")
        starts = np.maximum(self.starts[buckets], places - BUCKET_ROWS)
        return zip(buckets.tolist(), starts.tolist(), places.tolist(), strict=True)
