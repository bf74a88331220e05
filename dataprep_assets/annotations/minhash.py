"""MinHash bands, which find the few rows that a row is worth comparing with."""

from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dataprep_assets.annotations.annotator import Annotator, ConversationShard
from dataprep_assets.annotations.hashing import Hashes, splitmix64
from dataprep_assets.annotations.ngrams import (
    compared_texts,
    layout_columns,
    ngrams,
    word_hashes,
)
from dataprep_assets.annotations.row_keys import ground_truth, images_hash, truth_columns
from dataprep_assets.annotations.sentences import line_hashes, sentence_lines
from dataprep_assets.cache.arrow import Flags, Ints, list_array
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source

PERMUTATIONS = 128
RECALL = 0.99
"""The chance that a pair exactly at the threshold shares a band, and so gets compared."""
_OWN_SHARE = 0.1
"""A document with less than this of its own is a copy of the text that it shares."""
_BLOCK = 1 << 16
"""Shingles that are permuted at once, so that the work stays in the processor's cache."""

Shingles = NDArray[np.uint32]


class MinHashBands(Annotator, frozen=True):
    """Each row's word n-grams as `shingles`, and its signature cut into `band_0`, `band_1`, ….

    At a threshold of 0.7 there are 32 bands of 4 values. Two rows that are 70% alike agree in one
    band with a chance of 0.7⁴, and in at least one of the 32 almost surely.

    The n-grams of its `shared_sentences` are listed as `shared` too, and left out of the signature.
    """

    name = "minhash"
    ngram: int
    band_width: int
    layout_columns: list[str]
    truth_columns: list[str]
    shared_sentences: list[int] = []

    @classmethod
    def for_source(cls, recipe: Recipe, source: Source) -> Self:
        settings, columns = recipe.near_duplicates, layout_columns(source)
        width, truths = _band_width(settings.threshold), truth_columns(source)
        return cls(
            ngram=settings.ngram, band_width=width, layout_columns=columns, truth_columns=truths
        )

    def annotate(self, shard: ConversationShard) -> pa.Table:
        chats, common = shard.conversations, frozenset(self.shared_sentences)
        grams = [self._grams(chat, common) for chat in chats]
        # Rows with opposite labels or different ground truths are not alike, however they read.
        salts = [ground_truth(chat, self.truth_columns) or bool(chat.label) for chat in chats]
        # Nor are rows about different images.
        salts = [salt ^ images_hash(chat) for salt, chat in zip(salts, chats, strict=True)]
        shingles, offsets = _sets([own for own, _ in grams], salts)
        shared = _sets(
            [own[flags] if flags is not None else own[:0] for own, flags in grams], salts
        )
        signed = shingles, offsets
        if common:
            rare = [own if flags is None or flags.all() else own[~flags] for own, flags in grams]
            signed = _sets(rare, salts)
        answers = ([m for m in chat.messages if m.role == "assistant"] for chat in chats)
        columns = {
            "row": shard.rows,
            "shingles": list_array(shingles, offsets),
            "shared": list_array(*shared),
            "has_words": np.diff(offsets) > 0,
            "turns": np.fromiter(map(len, answers), np.int32, len(chats)),
        }
        signature, width = signatures(*signed), self.band_width
        for band, name in enumerate(_band_names(width)):
            columns[name] = np.zeros(len(chats), np.uint64)
            for values in signature[band * width : (band + 1) * width]:
                columns[name] = splitmix64(columns[name] ^ values)
        return pa.table(columns)

    def _grams(self, chat: Conversation, common: frozenset[int]) -> tuple[Hashes, Flags | None]:
        """A row's n-grams and, if it has shared sentences, which lie wholly within those."""
        lines = sentence_lines("\n".join(compared_texts(chat, self.layout_columns)))
        grams = ngrams(word_hashes(lines.split()), self.ngram)
        if not (common and any(flags := [own in common for own in line_hashes(lines)])):
            return grams, None
        rare = ~np.repeat(flags, [len(line.split()) for line in lines.split(b"\n")])
        if chat.messages[0].role == "text" and rare.mean() < _OWN_SHARE:
            return grams, None
        return grams, ngrams(rare.astype(np.uint64), self.ngram) == 0


def _sets(grams: list[Hashes], salts: list[int]) -> tuple[Shingles, Ints]:
    """Each row's distinct n-grams in order, end to end, and where each row starts."""
    sizes = [len(own) for own in grams]
    hashes = np.concatenate([np.zeros(0, np.uint64), *grams])
    mixed = splitmix64(hashes ^ np.repeat(np.array(salts, np.uint64), sizes))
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
