"""Truncation: which ranges of a long example's tokens to keep.

For ten tokens and a limit of four:

    keep_start                  [(0, 4)]
    keep_end, after a BOS       [(0, 1), (7, 10)]
    windows, overlapping by 1   [(0, 4), (3, 7), (6, 10)]

No cut falls inside a character, and no token is added.
"""

from collections.abc import Callable

import numpy as np

from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.tokenization.examples import ANSWER, FIELD, STOP, Range
from dataprep_assets.tokenization.token_batch import Tokens
from dataprep_assets.tokenization.vocabulary import Vocabulary

Truncation = Callable[[Tokens, int, Vocabulary], list[Range]]

_MIN_LAST_WINDOW = 3
"""A shorter last window would teach nothing but its end token: its first is never predicted."""


def _character_boundary(tokens: Tokens, position: int, step: int, vocabulary: Vocabulary) -> int:
    """The nearest position in one direction that lies between two characters."""
    while 0 < position < len(tokens) and vocabulary.inside[tokens.ids[position]]:
        position += step
    return position


def keep_start(tokens: Tokens, limit: int, vocabulary: Vocabulary) -> list[Range]:
    return [(0, _character_boundary(tokens, min(limit, len(tokens)), -1, vocabulary))]


def keep_end(tokens: Tokens, limit: int, vocabulary: Vocabulary) -> list[Range]:
    """The end, after the start token of a model that always expects one."""
    start = vocabulary.info.start_ids
    head = len(start) if tokens.ids[: len(start)].tolist() == start else 0
    return [
        (0, head),
        (_character_boundary(tokens, len(tokens) - limit + head, 1, vocabulary), len(tokens)),
    ]


def share_fields(tokens: Tokens, limit: int, vocabulary: Vocabulary) -> list[Range]:
    """Shorten the longest fields evenly. Answers stay whole if the others keep a token each."""
    fields = sorted(span for span in tokens.spans.tolist() if span[2] in (FIELD, ANSWER))
    sizes = np.array([end - start for start, end, _ in fields], np.int64)
    answers = np.array([kind == ANSWER for _, _, kind in fields], bool)
    budget = limit - (len(tokens) - int(sizes.sum()))
    spared = answers & (sizes[answers].sum() + np.count_nonzero(sizes[~answers]) <= budget)
    budget -= int(sizes[spared].sum())
    if budget < np.count_nonzero(sizes[~spared]) or not fields:
        raise Rejected(Reason.OVERLENGTH, f"the layout's own text leaves no room in {limit} tokens")
    keep = np.ones(len(tokens), bool)
    shortest_first = sorted(np.flatnonzero(~spared), key=lambda index: sizes[index])
    stops = [span for span in tokens.spans.tolist() if span[2] == STOP]
    for done, index in enumerate(shortest_first):
        start, end, kind = fields[index]
        allowed = min(end - start, budget // (len(shortest_first) - done))
        cut = max(_character_boundary(tokens, start + allowed, -1, vocabulary), start)
        keep[cut:end], budget = False, budget - (cut - start)
        if kind == ANSWER and cut < end:  # An unfinished answer must not be seen to stop.
            stop = next((span for span in stops if span[0] >= end - 1), [end, end])
            keep[stop[0] : stop[1]] = False
    edges = np.flatnonzero(np.diff(keep, prepend=False, append=False))
    return [(start, end) for start, end in edges.reshape(-1, 2).tolist()] or [(0, 0)]


def around_images(tokens: Tokens, ranges: list[Range]) -> list[Range]:
    """An image is kept whole, with the marker that may open it, or nothing that follows it is."""
    first, last = ranges[-1]
    for _, start, end in tokens.placed_images():
        if (
            any((left < start or not left) and end <= right for left, right in ranges)
            or last < start
        ):
            continue
        if last >= end or first >= max(start, 1):
            detail = "cutting it would lose an image that its answer may need"
            raise Rejected(Reason.OVERLENGTH, detail)
        answered = (
            b for _, b, kind in tokens.spans.tolist() if kind <= STOP and first < b <= start
        )
        return [*ranges[:-1], (first, max(answered, default=start))]
    return ranges


TRUNCATIONS: dict[str, Truncation] = {
    "keep_start": keep_start,
    "keep_end": keep_end,
    "share_fields": share_fields,
}


def windows(tokens: Tokens, limit: int, overlap: int, vocabulary: Vocabulary) -> list[Range]:
    """Ranges that cover a whole document."""
    ranges, start, covered = [], 0, 0
    while covered < len(tokens):
        end = _character_boundary(tokens, min(start + limit, len(tokens)), -1, vocabulary)
        if len(tokens) - _MIN_LAST_WINDOW + overlap < end < len(tokens):
            earlier = _character_boundary(tokens, len(tokens) - _MIN_LAST_WINDOW, -1, vocabulary)
            end = earlier if earlier > covered and len(tokens) - earlier <= limit else end
        if end <= covered and start == covered:
            raise Rejected(Reason.OVERLENGTH, f"no whole characters fit in {limit} tokens")
        if end <= covered:
            start = covered
            continue
        ranges.append((start, end))
        start, covered = (
            _character_boundary(tokens, max(end - overlap, start + 1), 1, vocabulary),
            end,
        )
    return ranges
