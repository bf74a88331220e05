"""A skeleton: the template's own text for one outline, with a gap for each datum.

    ["<|user|>", _, "<|end|><|assistant|>", _, "<|end|>"]

The general path lays out a stand-in with that outline, and its data are cut out. Filling the gaps
gives a row's text, and their lengths give its spans.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

from dataprep_assets.conversations.model import Conversation
from dataprep_assets.reasons import Rejected, Repair
from dataprep_assets.tokenization.engines import Render
from dataprep_assets.tokenization.examples import Example
from dataprep_assets.tokenization.template.chat_template import ChatTemplate
from dataprep_assets.tokenization.template.outline import (
    WORD,
    Outline,
    Spelling,
    stand_in,
    take_apart,
)

LayOut = Callable[[Conversation, Counter[str], list[int]], Example | None]
"""The general path, for a row that is one example. It lists the messages whose prompts it read."""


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
    points: list[tuple[int, int]]
    """For each number of the spans: how many fragments and gaps precede it, and what it adds."""
    prompts: list[tuple[int, Gapped]]
    """Some numbers of messages, each with the generation prompt after that many."""
    ending: int
    repairs: Counter[str]
    bare: bool
    """Whether the template takes its messages as nothing but `role` and `content`."""
    closing: str = ""
    """The terminator that is added to a last turn which the template leaves open."""
    fast: bool = True
    """Whether the fast engine writes the stand-in as the reference does."""

    def example(self, chat: Conversation, data: list[str]) -> Example:
        fragments = self.text.filled(data)
        starts = [0, *accumulate(map(len, fragments))]
        spans = [starts[at] + more for at, more in self.points]
        return Example("".join(fragments), spans, chat, self.ending)

    def fits(
        self, example: Example, data: list[str], template: ChatTemplate, by: Render | None = None
    ) -> bool:
        """Whether the template writes this very text, and the prompts behind the spans."""
        chat = example.conversation
        if self.bare:
            shaped: Any = [{"role": m.role, "content": m.content} for m in chat.messages]
        else:
            shaped = template.dialect.shape(chat.messages)
        render = by or (template.fastest if self.fast else template.reference)
        try:
            written = render(shaped, tools=chat.tools, add_generation_prompt=False)
            return written + self.closing == example.text and all(
                render(shaped[:size], tools=chat.tools, add_generation_prompt=True)
                == "".join(prompt.filled(data))
                for size, prompt in self.prompts
            )
        except Exception:  # The general path says what the template raised.
            return False


def learn_skeleton(
    template: ChatTemplate, spelling: Spelling, lay_out: LayOut, outline: Outline
) -> Skeleton | None:
    chat, repairs, prompted = stand_in(outline), Counter[str](), list[int]()
    parts = take_apart(chat, spelling)
    assert parts
    data, messages, render = parts[1], chat.messages, template.engines[-1]
    try:
        if not (example := lay_out(chat, repairs, prompted)):
            return None
        prompts = [(n, _cut(render(messages[:n], chat.tools, True), data)) for n in prompted]
        closing = ""
        if repairs[Repair.LAST_TURN_CLOSED]:
            closing = example.text.removeprefix(render(messages, chat.tools, False))
    except Rejected:
        return None
    text = _cut(example.text, data)
    starts = [0, *accumulate(map(len, text.filled(data)))]
    points = []
    for position, number in enumerate(example.spans):
        at = 0 if position % 3 == 2 else bisect_right(starts, number, hi=len(starts) - 1) - 1
        if at % 2 and number > starts[at]:  # It lies inside a datum.
            return None
        points.append((at, number - starts[at]))
    bare = template.dialect.shape(messages) == [
        {"role": message.role, "content": message.content} for message in messages
    ]
    skeleton = Skeleton(text, points, prompts, example.ending, +repairs, bare, closing)
    either = skeleton, replace(skeleton, fast=False)
    filled = skeleton.example(chat, data)
    return next((each for each in either if each.fits(filled, data, template)), None)


def _cut(text: str, data: list[str]) -> Gapped:
    """Each datum of a stand-in is found by its word, wherever it is written whole."""
    holders = {word[0]: (n, word.start()) for n, d in enumerate(data) if (word := WORD.search(d))}
    fragments, filled_by, done = [], [], 0
    for word in WORD.finditer(text):
        index, inside = holders.get(word[0], (0, len(text)))
        if (start := word.start() - inside) >= done and text.startswith(data[index], start):
            fragments += [text[done:start], ""]
            filled_by.append(index)
            done = start + len(data[index])
    return Gapped([*fragments, text[done:]], filled_by)
