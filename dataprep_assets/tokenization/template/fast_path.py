"""The fast path: fill in a skeleton instead of finding content offsets.

The result is used only if rendering the row gives that very text, and the generation prompts that
its spans rest on. So a template that reacts to what a message says takes the general path.
"""

from collections import Counter
from functools import lru_cache, partial

from dataprep_assets.conversations.model import Conversation
from dataprep_assets.recipe.shared import Train
from dataprep_assets.tokenization.examples import Example
from dataprep_assets.tokenization.template.chat_template import ChatTemplate
from dataprep_assets.tokenization.template.outline import probe_spelling, take_apart
from dataprep_assets.tokenization.template.skeleton import LayOut, learn_skeleton
from dataprep_assets.tokenization.template.splicing import Splicer
from dataprep_assets.tokenization.vocabulary import Finder

_MOST_MESSAGES = 100
"""A longer outline seldom recurs, so its skeleton would only take up memory."""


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
        """The ways to a skeleton, cheapest first."""

    def example(self, conversation: Conversation, repairs: Counter[str]) -> Example | None:
        """`None` if the row has to take the general path."""
        if not (parts := take_apart(conversation, self._spelling)):
            return None
        outline, data = parts
        if self._markers.occurs_in("".join(data)):
            return None
        for skeleton_of in self._for_long if len(outline) > _MOST_MESSAGES else self._for_short:
            skeleton = skeleton_of(outline)
            if skeleton and (example := skeleton.example(conversation, data, self._template)):
                if skeleton.repairs:
                    repairs.update(skeleton.repairs)
                return example
        return None
