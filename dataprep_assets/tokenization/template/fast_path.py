"""The fast path: fill in a skeleton instead of finding content offsets.

The result is used only if the template writes that very text for the row, and the generation
prompts that its spans rest on. For an outline that recurs, one trace may show that for all rows
without a trigger. Any other row is rendered. So one to which the template reacts takes the general
path.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

from dataprep_assets.conversations.model import Conversation
from dataprep_assets.recipe.shared import Train
from dataprep_assets.tokenization.examples import Example
from dataprep_assets.tokenization.template.chat_template import ChatTemplate
from dataprep_assets.tokenization.template.message_dialect import CLOSING_TAG
from dataprep_assets.tokenization.template.outline import (
    WORD,
    Outline,
    probe_spelling,
    stand_in,
    take_apart,
)
from dataprep_assets.tokenization.template.skeleton import LayOut, Skeleton, learn_skeleton
from dataprep_assets.tokenization.template.splicing import Splicer
from dataprep_assets.tokenization.template.tracing import Untraceable
from dataprep_assets.tokenization.vocabulary import Finder

RECURRING = 20
"""The rows that have to share an outline for it to be traced, which costs as much as they do."""
_MOST_MESSAGES = 100
"""A longer outline seldom recurs, so its skeleton would only take up memory."""


class Traced(NamedTuple):
    skeleton: Skeleton
    triggers: Finder
    """It holds for each row with its outline and none of these words, markers included."""


class FastPath:
    def __init__(
        self, template: ChatTemplate, train: Train, markers: Finder, lay_out: LayOut
    ) -> None:
        self._template, self._markers = template, markers
        self._spelling = spelling = probe_spelling(template.reference, template.dialect)
        learn = lru_cache(maxsize=1024)(partial(learn_skeleton, template, spelling, lay_out))
        # A short chat cannot tell which turn of a long one is the last to be trained.
        splice = (
            []
            if "last" in (train.turns, train.terminators)
            else [Splicer(learn, spelling).skeleton]
        )
        self._for_long, self._for_short = splice, [*map(lru_cache(maxsize=1024), splice), learn]
        self._traced = lru_cache(maxsize=1024)(self._trace)
        self._rows = [0] * (1 << 16)
        """How many have been seen, by a hash of their outline."""

    def example(self, conversation: Conversation, repairs: Counter[str]) -> Example | None:
        """`None` if the row has to take the general path."""
        if not (parts := take_apart(conversation, self._spelling)):
            return None
        outline, data = parts
        said, slot = "".join(data), hash(outline) % len(self._rows)
        self._rows[slot] += 1
        traced = self._rows[slot] >= RECURRING and self._traced(outline)
        if traced and not traced.triggers.occurs_in(said):
            skeletons, proven = iter([traced.skeleton]), True
        elif self._markers.occurs_in(said):
            return None
        else:
            skeletons, proven = self._skeletons(outline), False
        for skeleton in skeletons:
            example = skeleton.example(conversation, data)
            if proven or skeleton.fits(example, data, self._template):
                if skeleton.repairs:
                    repairs.update(skeleton.repairs)
                return example
        return None

    def traced(self, conversation: Conversation) -> tuple[Traced, list[str]] | None:
        """The trace that holds for a conversation, if there is one, and its data."""
        parts = take_apart(conversation, self._spelling)
        if parts and (traced := self._traced(parts[0])):
            return None if traced.triggers.occurs_in("".join(parts[1])) else (traced, parts[1])
        return None

    def _skeletons(self, outline: Outline) -> Iterator[Skeleton]:
        """Cheapest first."""
        ways = self._for_long if len(outline) > _MOST_MESSAGES else self._for_short
        return filter(None, (way(outline) for way in ways))

    def _trace(self, outline: Outline) -> Traced | None:
        template, parts = self._template, take_apart(chat := stand_in(outline), self._spelling)
        if not (parts and (tracer := template.tracer)):
            return None
        words = WORD.findall("".join(parts[1]))
        with suppress(Untraceable):
            for skeleton in self._skeletons(outline):
                if skeleton.fits(skeleton.example(chat, words), words, template, tracer.render):
                    sought = {*self._markers.words, *tracer.triggers, CLOSING_TAG}
                    return Traced(skeleton, _finder(frozenset(sought)))
        return None


_finder = lru_cache(maxsize=16)(Finder)
