"""Examples as ids with spans, many at a time, in flat arrays."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dataprep_assets.cache.arrow import Flags, Ints, offsets_of, sums
from dataprep_assets.conversations.model import ImageRef
from dataprep_assets.reasons import Rejected
from dataprep_assets.tokenization.checksums import UNPROVEN
from dataprep_assets.tokenization.encoding import Encoded, Encoder, byte_positions
from dataprep_assets.tokenization.examples import BODY, IMAGE, STOP, TYPE, Example


@dataclass
class Tokens:
    """One example. Spans are rows of start, end and kind, counted in tokens."""

    ids: Ints
    spans: Ints
    types: Ints | None = None
    checksum: int = UNPROVEN
    """Of the ids as they were when they were seen to spell their text."""
    images: Sequence[ImageRef] = ()

    def __len__(self) -> int:
        return len(self.ids)

    def placed_images(self) -> list[tuple[ImageRef, int, int]]:
        """Each with its first token, and the one after its last."""
        places = self.spans[self.spans[:, 2] == IMAGE, :2].tolist() if self.images else ()
        return [
            (image, start, end) for image, (start, end) in zip(self.images, places, strict=True)
        ]

    def has_labels(self) -> bool:
        """Whether a token is trained that is no terminator, and not the never-predicted first."""
        return any(kind == BODY and end > max(start, 1) for start, end, kind in self.spans.tolist())

    def keep(self, ranges: Sequence[tuple[int, int]]) -> "Tokens":
        """Only some ranges of it, in order. What is cut from a span shortens that span."""
        spans = self.spans.copy()
        spans[:, :2] = sum(np.clip(self.spans[:, :2], a, b) - a for a, b in ranges)
        index = np.concatenate([np.arange(start, end) for start, end in ranges])
        types = None if self.types is None else self.types[index]
        left = spans[:, 0] < spans[:, 1]
        images = list(compress(self.images, left[spans[:, 2] == IMAGE]))
        return Tokens(self.ids[index], spans[left], types, images=images)


@dataclass
class TokenBatch:
    """Many examples in flat arrays: example `i` has `ids[offsets[i] : offsets[i + 1]]`.

    Its spans are sliced by `span_offsets` in the same way, and count from its own first token.
    """

    ids: Ints
    offsets: Ints
    spans: Ints
    span_offsets: Ints
    checksums: NDArray[np.uint64]
    types: Ints | None = None
    verbatim: Flags = field(default_factory=lambda: np.zeros(0, bool))
    """For each example, whether its ids were seen to spell its very bytes."""
    rejections: dict[int, Rejected] = field(default_factory=dict)
    boundary_tokens: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """For each trained span that starts inside a token, its example."""
    images: dict[int, Sequence[ImageRef]] = field(default_factory=dict)
    """Of the examples that have some."""

    @classmethod
    def of(cls, rows: Sequence[Tokens]) -> "TokenBatch":
        types = [row.types for row in rows if row.types is not None and len(row)]
        return cls(
            np.concatenate([row.ids for row in rows]),
            offsets_of([len(row) for row in rows]),
            np.concatenate([row.spans for row in rows]),
            offsets_of([len(row.spans) for row in rows]),
            np.array([row.checksum for row in rows], np.uint64),
            np.concatenate(types) if types else None,
            images={index: row.images for index, row in enumerate(rows) if row.images},
        )

    def __getitem__(self, index: int) -> Tokens:
        tokens = slice(self.offsets[index], self.offsets[index + 1])
        spans = self.spans[self.span_offsets[index] : self.span_offsets[index + 1]]
        types = None if self.types is None else self.types[tokens]
        images = self.images.get(index, ())
        return Tokens(self.ids[tokens], spans, types, int(self.checksums[index]), images)

    def trained(self) -> tuple[Ints, Ints]:
        """The trained spans, with no token in two of them, and where each example's start."""
        chosen = self.spans[:, 2] <= STOP
        offsets = offsets_of(chosen)[self.span_offsets]
        base = np.repeat(self.offsets[:-1], np.diff(offsets))[:, None]
        ranges = (
            np.maximum.accumulate((self.spans[chosen, :2] + base).ravel()).reshape(-1, 2) - base
        )
        return np.column_stack([ranges, self.spans[chosen, 2]]), offsets

    def trained_counts(self) -> tuple[Ints, Ints]:
        """Each example's trained tokens, with and without terminators. Position 0 never counts."""
        spans, offsets = self.trained()
        sizes = np.maximum(spans[:, 1] - np.maximum(spans[:, 0], 1), 0)
        return sums(sizes, offsets), sums(sizes * (spans[:, 2] == BODY), offsets)

    def irregular(self, limit: int) -> Flags:
        """The examples that are too long, have no label or could not be encoded."""
        found: Flags = (np.diff(self.offsets) > limit) | (self.trained_counts()[1] == 0)
        found[list(self.rejections)] = True
        return found

    def has_long_terminator(self) -> Flags:
        long = (self.spans[:, 2] == STOP) & (self.spans[:, 1] - self.spans[:, 0] > 1)
        return sums(long, self.span_offsets) > 0


def encode_examples(
    examples: Sequence[Example], encoder: Encoder, token_types: str | None
) -> TokenBatch:
    texts: list[str] = []
    first_chunk = []
    literal: dict[int, list[int]] = {}
    fixed: dict[int, Sequence[int]] = {}
    for example in examples:
        first_chunk.append(len(texts))
        if not (example.breaks or example.literal):
            texts.append(example.text)
            continue
        bounds = [0, *example.breaks, len(example.text)]
        for position in example.literal:
            chunk = bisect_right(bounds, position) - 1
            literal.setdefault(len(texts) + chunk, []).append(position - bounds[chunk])
        fixed |= {len(texts) + chunk: ids for chunk, ids in (example.fixed or {}).items()}
        texts += [example.text[start:end] for start, end in pairwise(bounds)]
    chunks = np.array([*first_chunk, len(texts)])
    encoded = encoder.encode(pa.array(texts, pa.binary()), chunks, literal, fixed)

    counts = np.array([len(example.spans) // 3 for example in examples])
    spans = np.fromiter(chain.from_iterable(e.spans for e in examples), np.int64).reshape(-1, 3)
    text_starts = np.repeat(offsets_of([len(example.text) for example in examples])[:-1], counts)
    spans[:, :2] = byte_positions(encoded.data, spans[:, :2] + text_starts[:, None])
    batch = with_spans(encoded, chunks, spans, counts)
    if (spans[:, 2] == IMAGE).any():
        batch.images = {index: one.images for index, one in enumerate(examples) if one.images}
    if token_types:
        setters = encoder.vocabulary.info.recipe_ids if token_types == "fine" else []
        batch.types = np.concatenate([_types(batch[i], setters) for i in range(len(examples))])
    return batch


def with_spans(encoded: Encoded, chunks: Ints, spans: Ints, counts: Ints) -> TokenBatch:
    """Turn spans of the texts' bytes into spans of every token that they touch.

    If "A: Hello" is encoded as ["A", ":", " Hello"], the bytes (3, 8) become the token span (2, 3).
    That token also holds the prompt's space, so it is counted as a boundary token.

    `chunks` gives the first text of each example, and `counts` how many of the spans it has.
    """
    offsets, owner = encoded.offsets[chunks], np.repeat(np.arange(len(counts)), counts)
    where = spans[:, :2]
    if encoded.stripped:
        where = _outside(np.array(encoded.stripped), where)
    tokens = np.searchsorted(encoded.ends, where.astype(encoded.ends.dtype), "right")
    inside = np.zeros(tokens.shape, bool)
    if len(encoded.ends):
        inside = np.where(tokens > 0, encoded.ends[tokens - 1], 0) < where
    tokens[:, 1] += inside[:, 1] & (where[:, 0] < where[:, 1])
    first, end = offsets[owner, None], offsets[owner + 1, None]
    spans = np.column_stack([np.clip(tokens, first, end) - first, spans[:, 2]])

    batch = TokenBatch(encoded.ids, offsets, spans, offsets_of(counts), encoded.checksums)
    batch.verbatim = sums(~encoded.verbatim, chunks) == 0
    batch.rejections = {
        int(chunks.searchsorted(chunk, "right")) - 1: f for chunk, f in encoded.rejections.items()
    }
    # A text that could not be encoded has no token, so none ends where the next text starts.
    within = (where[:, 0] > encoded.starts[chunks[owner]]) & (first < end)[:, 0]
    batch.boundary_tokens = owner[inside[:, 0] & within & (spans[:, 2] == BODY)]
    return batch


def _outside(stripped: Ints, spans: Ints) -> Ints:
    """Spans that neither start nor end in stripped whitespace, so that they leave its token alone.

    If `<|assistant|>` takes in the whitespace after it, the answer " Hi" is trained from "H" on.
    """
    left, right = stripped.T
    starts, ends = spans.T
    around = np.searchsorted(left, starts, "right") - 1
    starts = np.where((around >= 0) & (starts < right[around]), right[around], starts)
    around = np.searchsorted(left, ends, "left") - 1
    ends = np.where((around >= 0) & (ends <= right[around]), left[around], ends)
    return np.column_stack([starts, np.maximum(starts, ends)])


def _types(tokens: Tokens, setters: list[int]) -> Ints:
    """For each token, the id that last set the type, or 0. A terminator sets none."""
    sets = np.isin(tokens.ids, setters)
    for start, end, kind in tokens.spans.tolist():
        if kind in (TYPE, STOP) and start < end:
            sets[start:end] = False
            sets[start] = kind == TYPE
    latest = np.maximum.accumulate(np.where(sets, np.arange(len(tokens)), -1))
    return np.where(latest >= 0, tokens.ids[latest], 0).astype(np.int32)
