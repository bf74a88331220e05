"""The skeleton of a long conversation, spliced from those of short ones.

Long outlines seldom recur, but their steps do. A step is an answer with the messages up to the next
one. Each is cut from the skeleton of a short chat in which it has the same step before it:

    wanted   opening  a  b  c  b  z
    cut from [opening a  b] z,   opening b [c] z,   opening c [b] z,   opening b [z]

Like any skeleton, the result is used only for a row that the template does write that way.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from dataprep_assets.tokenization.template.outline import (
    Outline,
    Spelling,
    flag_of,
    role_of,
    stand_in,
    take_apart,
)
from dataprep_assets.tokenization.template.skeleton import Gapped, Skeleton

_FEWEST_SPLICED = 3


class _Section(NamedTuple):
    """From the end of the last gap before a step to the end of its own last gap."""

    whole: Skeleton
    text: Gapped
    points: list[tuple[int | None, int]]
    """As a skeleton's, with `None` before a span's kind."""
    size: int
    prompts: frozenset[tuple[str, str]]
    """How the short chat's generation prompts end, each with the role that it follows."""


class Splicer:
    def __init__(self, learn: Callable[[Outline], Skeleton | None], spelling: Spelling) -> None:
        self._learn, self._spelling = learn, spelling
        self._section = lru_cache(maxsize=4096)(self._cut_section)

    def skeleton(self, outline: Outline) -> Skeleton | None:
        """`None` for a short chat, and where a step's spans may depend on more than its text."""
        starts = [n for n, entry in enumerate(outline) if n and role_of(entry) == "assistant"]
        # The general path reads a prompt before the first trained answer that follows each role.
        # The first section has all of those, with the messages that really precede them.
        sorts = [(role_of(outline[n - 1]) if n > 1 else "", flag_of(outline[n])) for n in starts]
        head = max(map(sorts.index, set(sorts)), default=0) + 1
        if len(starts) < head + _FEWEST_SPLICED:
            return None
        steps = [outline[start:end] for start, end in pairwise([*starts, len(outline)])]
        if not (first := self._section((), outline[: starts[head]], steps[-1])):
            return None
        opening = (min(outline[0], 1), *outline[1 : starts[0]])
        fragments, filled_by, points = list[str](), list[int](), list[tuple[int, int]]()
        size, bare, fast = 0, True, True
        for n in range(head - 1, len(steps)):
            after = steps[-1] if n < len(steps) - 1 else ()
            section = first if n < head else self._section(opening + steps[n - 1], steps[n], after)
            if not section or not section.prompts <= first.prompts:
                return None
            if section.whole.ending != first.whole.ending:
                return None
            shift = len(fragments)
            points += [(0 if at is None else at + shift, more) for at, more in section.points]
            fragments += section.text.fragments
            filled_by += [size + index for index in section.text.filled_by]
            size += section.size
            bare, fast = bare and section.whole.bare, fast and section.whole.fast
        text = Gapped(fragments, filled_by)
        return replace(first.whole, text=text, points=points, bare=bare, fast=fast)

    def _cut_section(self, before: Outline, step: Outline, after: Outline) -> _Section | None:
        whole = self._learn(outline := before + step + after)
        if not whole or whole.repairs:
            return None
        low, high = self._size(before), self._size(before + step)
        sides = [(index >= low) + (index >= high) for index in whole.text.filled_by]
        if sides != sorted(sides) or 1 not in sides:  # The template moves a text out of its step.
            return None
        first, last = bisect_left(sides, 1), bisect_left(sides, 2)
        start, end = 2 * first, 2 * last + (not after)
        points: list[tuple[int | None, int]] = []
        for position, (at, more) in enumerate(whole.points):
            is_kind = position % 3 == 2  # It goes with the span's end.
            if start <= whole.points[position - is_kind][0] < end:
                points.append((None if is_kind else at - start, more))
        renumbered = [index - low for index in whole.text.filled_by[first:last]]
        prompts = {
            role_of(outline[n]): text.fragments[-1].lstrip() for n, text in whole.prompts if n
        }
        if len(prompts) < len(whole.prompts):
            return None
        text = Gapped(whole.text.fragments[start:end], renumbered)
        return _Section(whole, text, points, high - low, frozenset(prompts.items()))

    def _size(self, outline: Outline) -> int:
        """How many data it has."""
        parts = take_apart(stand_in(outline), self._spelling) if outline else None
        return len(parts[1]) if parts else 0
