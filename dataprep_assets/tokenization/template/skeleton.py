"""The fast path: fill in a skeleton instead of finding content offsets.

A skeleton is the template's own text for one outline, with a gap for each datum:

    ["<|user|>", _, "<|end|><|assistant|>", _, "<|end|>"]

The general path lays out a stand-in with that outline, once, and its data are cut out. Filling the
gaps gives a row's text, and their lengths give its spans. The result is used only if rendering the
row gives that very text, and the generation prompts that the spans rest on. So a template that
reacts to what a message says takes the general path.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, count
from typing import Any, NamedTuple

from dataprep_assets.conversations.model import Conversation
from dataprep_assets.reasons import Rejected
from dataprep_assets.tokenization.engines import Render
from dataprep_assets.tokenization.examples import Example
from dataprep_assets.tokenization.template.chat_template import ChatTemplate
from dataprep_assets.tokenization.template.outline import (
    Outline,
    probe_spelling,
    stand_in,
    take_apart,
)
from dataprep_assets.tokenization.vocabulary import Finder

LayOut = Callable[[Conversation, Counter[str], list[int]], Example | None]
"""The general path, for a row that is one example. It lists the messages whose prompts it read."""

_MOST_MESSAGES = 200
"""A longer outline seldom recurs, and its skeleton would only take up memory."""
_WORD = re.compile(r"Zq\d{6}Z")
"""What a stand-in says. It has nine letters and digits, as some templates require of an id."""


class Gapped(NamedTuple):
    """A text with its data cut out."""

    fragments: list[str]
    """It has a gap at each odd index."""
    filled_by: list[int]
    """For each gap, the index of its datum."""

    def filled(self, data: list[str]) -> list[str]:
        fragments = self.fragments.copy()
        fragments[1::2] = map(data.__getitem__, self.filled_by)
        return fragments


@dataclass(slots=True)
class Skeleton:
    text: Gapped
    prompts: list[tuple[int, Gapped]]
    """Some numbers of messages, each with the generation prompt after that many."""
    points: list[tuple[int, int]]
    """For each number of the spans: how many fragments and gaps precede it, and what it adds."""
    ending: int
    repairs: Counter[str]
    render: Render
    """The fastest engine that writes the stand-in as the reference does."""
    bare: bool
    """Whether the template takes its messages as nothing but `role` and `content`."""


class FastPath:
    def __init__(self, template: ChatTemplate, markers: Finder, lay_out: LayOut) -> None:
        self._template, self._markers, self._lay_out = template, markers, lay_out
        self._spelling = probe_spelling(template.reference, template.dialect)
        self._skeleton = lru_cache(maxsize=1024)(self._learn)

    def example(self, conversation: Conversation, repairs: Counter[str]) -> Example | None:
        """`None` if the row has to take the general path."""
        long = len(conversation.messages) > _MOST_MESSAGES
        if long or not (parts := take_apart(conversation, self._spelling)):
            return None
        outline, data = parts
        if self._markers.occurs_in("".join(data)) or not (skeleton := self._skeleton(outline)):
            return None
        if skeleton.bare:
            shaped = [{"role": m.role, "content": m.content} for m in conversation.messages]
        else:
            shaped = self._template.dialect.shape(conversation.messages)
        fragments = skeleton.text.filled(data)
        text = "".join(fragments)
        if not _confirmed(skeleton, shaped, conversation.tools, text, data):
            return None
        if skeleton.repairs:
            repairs.update(skeleton.repairs)
        starts = [0, *accumulate(map(len, fragments))]
        spans = [starts[index] + more for index, more in skeleton.points]
        return Example(text, spans, conversation, skeleton.ending)

    def _learn(self, outline: Outline) -> Skeleton | None:
        template, repairs, prompted = self._template, Counter[str](), list[int]()
        chat = stand_in(outline, (f"Zq{number:06}Z" for number in count()))
        parts = take_apart(chat, self._spelling)
        assert parts
        data, messages, render = parts[1], chat.messages, template.engines[-1]
        try:
            if not (example := self._lay_out(chat, repairs, prompted)):
                return None
            prompts = [(n, _cut(render(messages[:n], chat.tools, True), data)) for n in prompted]
        except Rejected:
            return None
        text = _cut(example.text, data)
        starts = [0, *accumulate(map(len, text.filled(data)))]
        points = []
        for position, number in enumerate(example.spans):
            index = 0 if position % 3 == 2 else bisect_right(starts, number) - 1
            if index % 2 and number > starts[index]:  # It lies inside a datum.
                return None
            points.append((index, number - starts[index]))
        shaped = template.dialect.shape(messages)
        bare = shaped == [{"role": m.role, "content": m.content} for m in messages]
        for engine in (template.fastest, template.reference):
            skeleton = Skeleton(text, prompts, points, example.ending, +repairs, engine, bare)
            if _confirmed(skeleton, shaped, chat.tools, example.text, data):
                return skeleton
        return None


def _confirmed(
    skeleton: Skeleton, shaped: list[dict[str, Any]], tools: Any, text: str, data: list[str]
) -> bool:
    render = skeleton.render
    try:
        for size, prompt in skeleton.prompts:
            written = render(shaped[:size], tools=tools, add_generation_prompt=True)
            if written != "".join(prompt.filled(data)):
                return False
        return render(shaped, tools=tools, add_generation_prompt=False) == text
    except Exception:  # The general path says what the template raised.
        return False


def _cut(text: str, data: list[str]) -> Gapped:
    """Each datum of a stand-in is found by its word, wherever it is written whole."""
    holders = {word[0]: (n, word.start()) for n, d in enumerate(data) if (word := _WORD.search(d))}
    fragments, filled_by, done = [], [], 0
    for word in _WORD.finditer(text):
        index, inside = holders.get(word[0], (0, len(text)))
        if (start := word.start() - inside) >= done and text.startswith(data[index], start):
            fragments += [text[done:start], ""]
            filled_by.append(index)
            done = start + len(data[index])
    return Gapped([*fragments, text[done:]], filled_by)
