"""MinHash bands, which find the few rows that a row is worth comparing with."""

from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dataprep_assets.annotations.annotator import Annotator, ConversationShard
from dataprep_assets.annotations.hashing import Hashes, splitmix64
from dataprep_assets.annotations.ngrams import compared_texts, layout_columns, ngrams, words
from dataprep_assets.cache.arrow import Ints, list_array
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source

PERMUTATIONS = 128
RECALL = 0.99
"""The chance that a pair exactly at the threshold shares a band, and so gets compared."""
_BLOCK = 1 << 16
"""Shingles that are permuted at once, so that the work stays in the processor's cache."""

Shingles = NDArray[np.uint32]


class MinHashBands(Annotator, frozen=True):
    """Each row's word n-grams as `shingles`, and its signature cut into `band_0`, `band_1`, ….

    At a threshold of 0.7 there are 32 bands of 4 values. Two rows that are 70% alike agree in one
    band with a chance of 0.7⁴, and in at least one of the 32 almost surely.
    """

    name = "minhash"
    ngram: int
    band_width: int
    layout_columns: list[str]

    @classmethod
    def for_source(cls, recipe: Recipe, source: Source) -> Self | None:
        if recipe.dedup != "near":
            return None
        settings, columns = recipe.near_duplicates, layout_columns(source)
        width = _band_width(settings.threshold)
        return cls(ngram=settings.ngram, band_width=width, layout_columns=columns)

    def annotate(self, shard: ConversationShard) -> pa.Table:
        texts = ("\n".join(compared_texts(c, self.layout_columns)) for c in shard.conversations)
        grams = [ngrams(words(text), self.ngram) for text in texts]
        shingles, offsets = _sets(grams, [bool(c.label) for c in shard.conversations])
        columns = {
            "row": shard.rows,
            "shingles": list_array(shingles, offsets),
            "has_words": np.diff(offsets) > 0,
        }
        answers = ([m for m in c.messages if m.role == "assistant"] for c in shard.conversations)
        columns["turns"] = np.fromiter(map(len, answers), np.int32, len(grams))
        signature, width = signatures(shingles, offsets), self.band_width
        for band, name in enumerate(_band_names(width)):
            columns[name] = np.zeros(len(grams), np.uint64)
            for values in signature[band * width : (band + 1) * width]:
                columns[name] = splitmix64(columns[name] ^ values)
        return pa.table(columns)


def _sets(grams: list[Hashes], desirable: list[bool]) -> tuple[Shingles, Ints]:
    """Each row's distinct n-grams in order, end to end, and where each row starts."""
    sizes = [len(own) for own in grams]
    hashes = np.concatenate([np.zeros(0, np.uint64), *grams])
    # A desirable and an undesirable completion teach opposites, however alike they read.
    flagged = np.repeat(np.array(desirable, bool), sizes)
    mixed = splitmix64(hashes)
    mixed[flagged] = splitmix64(hashes[flagged], 1)
    starts = np.arange(len(grams) + 1, dtype=np.uint64) << np.uint64(32)
    keys = np.sort(np.repeat(starts[:-1], sizes) | mixed.astype(np.uint32))
    keys = keys[np.diff(keys, prepend=~keys[:1]) != 0]
    return keys.astype(np.uint32), np.searchsorted(keys, starts)


def signatures(shingles: Shingles, offsets: Ints) -> Shingles:
    """For each permutation and each row, the least of the row's permuted shingles.

    A permutation is MurmurHash3's finalizer, then `a * x + b` with an odd `a`, all in 32 bits.
    Another choice would propose other pairs, and so change which rows a recipe keeps.
    """
    draw = np.random.RandomState(1).randint  # Its stream is frozen for good.
    factors = draw(0, 1 << 31, PERMUTATIONS, np.uint32) * np.uint32(2) + np.uint32(1)
    terms = draw(0, 1 << 32, PERMUTATIONS, np.uint32)
    least = np.full((PERMUTATIONS, len(offsets) - 1), 0xFFFFFFFF, np.uint32)
    filled = np.flatnonzero(np.diff(offsets))
    for rows in np.split(filled, np.flatnonzero(np.diff(offsets[filled] // _BLOCK, prepend=-1)))[
        1:
    ]:
        x = shingles[offsets[rows[0]] : offsets[rows[-1] + 1]]
        x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
        x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
        x ^= x >> 16
        starts, permuted = offsets[rows] - offsets[rows[0]], np.empty_like(x)
        for own, factor, term in zip(least, factors, terms, strict=True):
            np.add(np.multiply(x, factor, permuted), term, permuted)
            own[rows] = np.minimum.reduceat(permuted, starts)
    return least


def band_columns(threshold: float) -> list[str]:
    return _band_names(_band_width(threshold))


def _band_width(threshold: float) -> int:
    """The widest bands, and so the fewest comparisons, that still reach `RECALL`."""
    widths = range(1, PERMUTATIONS + 1)
    return max(w for w in widths if 1 - (1 - threshold**w) ** (PERMUTATIONS // w) >= RECALL)


def _band_names(width: int) -> list[str]:
    return [f"band_{band}" for band in range(PERMUTATIONS // width)]
