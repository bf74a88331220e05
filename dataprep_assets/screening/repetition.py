"""The `repetition` screen: an answer that loops, or that is its own prompt."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.screening.model import TextPlace
from dataprep_assets.screening.texts import Hit, Texts

_LOOPS = ((5, 120), (4, 180))
"""A loop is a unit repeated this many times in a row, over at least this many bytes."""
_LONGEST_UNIT = 4000
_STRUCTURED_LOOP = 1000
"""The bytes that a unit of code, markup or numbers has to fill, since tables do repeat."""
_SHORTEST_ECHO = 20
"""In bytes. `Hello!` is a fair answer to `Hello!`."""
_WRITTEN_BY_MODEL = (TextPlace.ANSWER, TextPlace.REASONING, TextPlace.CALLS, TextPlace.DOCUMENT)

_BLOCK = 16
_BATCH = 1 << 17
"""Bytes that are hashed at once, so that the work stays in the processor's cache."""
_MIX = np.uint64(0x9E3779B97F4A7C15)
_INDEX_BITS = np.uint64(28)


def scan(texts: Texts) -> Iterator[Hit]:
    yield from _loops(texts)
    yield from _echoes(texts)


def _loops(texts: Texts) -> Iterator[Hit]:
    chosen = np.flatnonzero(np.isin(texts.places, _WRITTEN_BY_MODEL) & (texts.sizes >= 120))
    if not len(chosen):
        return
    data, bounds = texts.joined(chosen)
    starts = _recurring_blocks(data, bounds)
    owners = np.searchsorted(bounds, starts, "right") - 1
    current, text, done = -1, b"", 0
    for owner, at in zip(owners.tolist(), (starts - bounds[owners]).tolist(), strict=True):
        if owner != current:
            current, text, done = owner, data[bounds[owner] : bounds[owner + 1]].tobytes(), 0
        if at >= done:
            looping, done = _loop_at(text, at)
            if looping:
                done = len(text)
                yield Hit(int(chosen[owner]), "loop")


def _recurring_blocks(data: NDArray[np.uint8], bounds: NDArray[np.int64]) -> NDArray[np.int64]:
    """The starts of blocks whose minimizer occurs three times in one text.

    A block's minimizer is the least hash of the 16-byte strings that start in it. In `abcabcabc…`
    the unit's least string comes back with each repeat, wherever the blocks' edges fall, and wins
    its block each time. So every loop has such blocks, and little other text has.
    """
    blocks = (len(data) + 1) // _BLOCK - 1
    least = np.empty(blocks, np.uint64)
    for first in range(0, blocks, _BATCH // _BLOCK):
        some = least[first : first + _BATCH // _BLOCK]
        lowest = np.full(2 * len(some), np.iinfo(np.uint64).max, np.uint64)
        for shift in range(8):
            start = first * _BLOCK + shift
            words = data[start : start + len(some) * _BLOCK + 8].copy().view(np.uint64)
            words *= _MIX
            np.minimum(lowest, words[:-1] + words[1:], out=lowest)
        np.minimum(lowest[::2], lowest[1::2], out=some)
    per_text = np.diff(np.minimum(-(-bounds // _BLOCK), blocks))
    least += np.repeat(np.arange(len(per_text), dtype=np.uint64) * _MIX, per_text)
    keys = np.sort(least >> _INDEX_BITS << _INDEX_BITS | np.arange(blocks, dtype=np.uint64))
    hashes = keys >> _INDEX_BITS
    middles = keys[1:-1][hashes[2:] == hashes[:-2]]
    return np.sort(middles & np.uint64((1 << int(_INDEX_BITS)) - 1)).astype(np.int64) * _BLOCK


def _loop_at(text: bytes, at: int) -> tuple[bool, int]:
    """Whether a loop runs through a position, and up to where the text needs no second look."""
    probe, again = text[at : at + _BLOCK], at
    for _ in range(8):  # A unit may hold its own first words several times.
        again = text.find(probe, again + 1, at + _LONGEST_UNIT + _BLOCK)
        if again < 0:
            break
        unit = text[at:again]
        if not (text.startswith(unit, again) or text.endswith(unit, 0, at)):
            continue
        start, end = _extent(text, at, len(unit))
        size = end - start
        if any(size >= max(times * len(unit), least) for times, least in _LOOPS):
            return size >= _STRUCTURED_LOOP or _is_prose(unit), end - _BLOCK
        if len(unit) < _BLOCK:
            break
    return False, at


def _extent(text: bytes, at: int, period: int) -> tuple[int, int]:
    """The stretch around a position in which the text repeats with this period."""
    start = end = at
    for step in (256, 16, 1):
        while text[end : end + step] == text[end + period : end + period + step]:
            end += step
        while start >= step and text.startswith(text[start - step : start], start - step + period):
            start -= step
    return start, end + period


def _is_prose(unit: bytes) -> bool:
    text = (unit * 2).decode(errors="ignore").replace("\\n", "\n")
    return bool(re.search(r"[^\W\d_]", text)) and not re.search(
        r'[{}\[\]<>|=&\\]|", ?"|None,', text
    )


def _echoes(texts: Texts) -> Iterator[Hit]:
    prompts = np.flatnonzero(texts.places == TextPlace.PROMPT)
    answers = np.flatnonzero((texts.places == TextPlace.ANSWER) & (texts.sizes >= _SHORTEST_ECHO))
    if not len(prompts):
        return
    # The last prompt before each answer.
    order = texts.rows.astype(np.int64) << 32 | np.maximum(texts.messages, 0)
    asked = prompts[np.maximum(np.searchsorted(order[prompts], order[answers]) - 1, 0)]
    near = np.abs(texts.sizes[asked] - texts.sizes[answers]) <= 4
    near &= (texts.rows[asked] == texts.rows[answers]) & (order[asked] < order[answers])
    pairs = zip(answers[near], texts.read(asked[near]), texts.read(answers[near]), strict=True)
    for index, prompt, answer in pairs:
        if prompt.strip().casefold() == answer.strip().casefold():
            yield Hit(int(index), "echo")
