"""The reference ids: `apply_chat_template` on a conversation, compared with a published example.

Nothing here finds spans. The ids have to be those of `apply_chat_template`. The labels are then
judged by what they decode to, and by where the generation prompt's own tokens end.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix
from typing import Any

from dataprep_assets.checks.second_opinion.trained_text import (
    MarkedMessage,
    Published,
    ReferenceTokenizer,
    misplaced_text,
    turns_of,
)
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.conversations.turn_order import INSTRUCTING
from dataprep_assets.quoting import excerpt
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.tokenization.template.message_dialect import Dialect, probe_dialect
from dataprep_assets.tokenization.template.reasoning_form import inline_reasoning
from dataprep_assets.tokenization.template.template_text import with_date

_TAKEN_NAMES = {"tokenize", "padding", "truncation", "max_length"}
"""Variables that `apply_chat_template` cannot pass on, since it has arguments of those names."""
_ANSWERS_PLACED = 3
"""Placing an answer renders all that precedes it, so only the first and the last ones are."""


@dataclass(frozen=True)
class TemplateReference:
    tokenizer: ReferenceTokenizer
    settings: Labelling
    max_length: int
    template: str
    stop_words: Sequence[str]
    tools: bool
    expand: Callable[[str], str] = str
    """Gives a rendered text with the tokens of its images."""

    def fault(self, given: list[Conversation], example: Published) -> str | None:
        """What is wrong with an example of a row, which is given once for each thinking mode."""
        first, *others = given
        if _TAKEN_NAMES & {*self.settings.template_arguments, *(first.template_arguments or ())}:
            return None
        # The first mode gives one example, or one for each of its answers.
        before = (1, sum(on and m.role == "assistant" for m, on in turns_of(first, self.settings)))
        parts = [(chat, example.part - n) for chat in others for n in before if n <= example.part]
        faults = []
        for conversation, part in [(first, example.part), *parts]:
            for turns in self._candidates(conversation, part):
                try:
                    faults.append(self._fault(conversation, turns, example))
                except Refused as refused:
                    faults.append(f"transformers cannot render it: {refused}")
                if not faults[-1]:
                    return None
        return faults[0]

    def _candidates(self, conversation: Conversation, part: int) -> Iterator[list[MarkedMessage]]:
        """The turns that an example may hold: all, or those up to one answer, or the newest."""
        settings, turns = self.settings, turns_of(conversation, self.settings)
        choices = [] if part else [turns]
        if any(message.reasoning or message.tool_calls for message, _ in turns):
            ends = [n for n, (m, on) in enumerate(turns, 1) if on and m.role == "assistant"]
            everything = settings.train.turns == "everything"
            bounds = list(zip([0, *ends], ends, strict=False))
            if everything:  # It ends at some answer, and trains all before it.
                choices += [turns[:end] for end in reversed(ends)]
            for start, end in (
                bounds[-1:] if settings.rewritten_history == "last" else bounds[part:]
            ):
                choices.append(
                    [MarkedMessage(m, on and n >= start) for n, (m, on) in enumerate(turns[:end])]
                )
                break
        yield from choices or [turns]
        if settings.overlength == "truncate" and settings.truncate == "drop_turns":
            for choice in choices:
                starts = [n for n, (message, _) in enumerate(choice) if message.role == "user"]
                for start in reversed(starts):
                    instructions = [t for t in choice[:start] if t[0].role in INSTRUCTING]
                    yield instructions + choice[start:]

    def _fault(
        self, row: Conversation, turns: list[MarkedMessage], example: Published
    ) -> str | None:
        text = self._render(row, turns)
        if self._spells_tokens(row, turns):
            return self._fault_in_spelling(row, turns, example, text)
        expected = self.tokenizer.ids(text)
        if expected != example.ids:
            closed = map(self.tokenizer.ids, self._closings(text))
            expected = next((ids for ids in closed if ids[-3:] == example.ids[-3:]), expected)
        if len(expected) <= self.max_length or self.settings.truncate == "drop_turns":
            return (
                self._difference(expected, example.ids)
                or misplaced_text(self.tokenizer, turns, example)
                or self._misplaced_bounds(row, turns, example, text, expected)
            )
        if self.settings.truncate == "share_fields":
            remaining = iter(expected)
            kept = all(token in remaining for token in example.ids)
            return None if kept else "its ids are not a selection of those that transformers gives"
        if self.settings.truncate == "keep_start":
            longer = range(len(example.ids) + 1, self.max_length + 1)
            if any(not self.tokenizer.text(expected[:end]).endswith("\ufffd") for end in longer):
                return f"it was cut to {len(example.ids)} tokens, though more fit"
            wrong = self._difference(expected[: len(example.ids)], example.ids)
            return wrong or self._misplaced_bounds(row, turns, example, text, expected)
        head = min(len(commonprefix([expected, example.ids])), len(self.tokenizer.start_ids))
        tail = example.ids[head:]
        shift = len(expected) - len(example.ids)
        return self._difference(expected[-len(tail) :], tail) or self._misplaced_bounds(
            row, turns, example, text, expected, shift
        )

    def _closings(self, text: str) -> list[str]:
        """The text, and where its last turn is left open, the text with each terminator."""
        ended = text.rstrip().endswith(tuple(self.stop_words))
        closes = self.settings.train.close_last_turn and not ended
        return [text, *(text + word for word in self.stop_words if closes)]

    def _difference(self, expected: list[int], ids: list[int]) -> str | None:
        if expected == ids:
            return None
        at = len(commonprefix([expected, ids]))
        ours, theirs = (excerpt(self.tokenizer.text(some[at : at + 8])) for some in (ids, expected))
        return f"at token {at} it has {ours}, where transformers gives {theirs}"

    def _misplaced_bounds(
        self,
        row: Conversation,
        turns: list[MarkedMessage],
        example: Published,
        text: str,
        expected: list[int],
        shift: int = 0,
    ) -> str | None:
        """An answer is trained from the end of its generation prompt through its terminator."""
        train, trained = self.settings.train, example.trained
        if train.turns == "everything" or any(message.untrained for message, _ in turns):
            return None
        alone = train.terminators != "all"
        # Of another role only the content and the terminator are trained, which need not touch.
        most = sum(1 if message.role == "assistant" else 2 for message, on in turns if on)
        most += sum(len(message.images or ()) for message, on in turns if on)
        if alone and len(example.runs()) > most:
            return "it trains text outside its trained turns"
        answers = [n for n, (m, on) in enumerate(turns) if n and on and m.role == "assistant"]
        for n in answers[:1] + answers[1:][1 - _ANSWERS_PLACED :]:
            if not (bounds := self._start(row, turns, n, text, expected)):
                continue
            earliest, latest = (bound - shift for bound in bounds)
            if earliest <= len(self.tokenizer.start_ids) * bool(shift) or latest + 1 >= len(
                trained
            ):
                continue  # It was cut away.
            if not any(trained[earliest : latest + 1]):
                return f"message {n + 1} is not trained from the end of its generation prompt"
            if alone and trained[earliest - 1] and not turns[n - 1].trained:
                return f"the generation prompt of message {n + 1} is trained"
            start, end = next(run for run in example.runs() if run[1] > earliest)
            said = self.tokenizer.spelled(turns[n].message.content)
            before_last = self.tokenizer.squeezed(example.ids[start : end - 1])
            if said and not any(on for _, on in turns[n + 1 : n + 2]):
                _, found, rest = before_last.rpartition(said)
                calls = turns[n].message.tool_calls
                if alone and found and not calls and any(w in rest for w in self.stop_words):
                    return f"message {n + 1} is trained past its terminator"
        return None

    def _start(
        self, row: Conversation, turns: list[MarkedMessage], n: int, text: str, expected: list[int]
    ) -> tuple[int, int] | None:
        """The first and last token at which an answer may start, where its prompt tells."""
        try:
            prompt, bare = self._render(row, turns[:n], True), self._render(row, turns[:n])
        except Refused:
            return None
        said = inline_reasoning(turns[n].message)
        # A prompt may end as the answer starts, with `<think>`. Then either can have written that.
        overlap = any(prompt.endswith(said[:size]) for size in range(1, min(len(said), 40) + 1))
        if overlap or prompt.strip() == bare.strip() or not text.startswith(prompt):
            return None
        prompted = self.tokenizer.prefix_ids(prompt, expected)
        shared = len(commonprefix([prompted, expected]))
        return shared, shared if shared == len(prompted) else len(prompted) + 1

    def _spells_tokens(self, row: Conversation, turns: list[MarkedMessage]) -> bool:
        data = json.dumps(self._data(row, turns), ensure_ascii=False)
        return self.settings.special_tokens_in_text == "text" and bool(
            self.tokenizer.special.search(data)
        )

    def _fault_in_spelling(
        self, row: Conversation, turns: list[MarkedMessage], example: Published, text: str
    ) -> str | None:
        """Such a row's ids differ from transformers' on purpose, but its text does not."""
        if self.settings.overlength == "truncate":
            return None
        ours = self.tokenizer.squeezed(example.ids)
        if not (whole := [t for t in self._closings(text) if self.tokenizer.spelled(t) == ours]):
            return "its text is not the one that transformers renders"
        data = self.tokenizer.special.sub(
            "x", json.dumps(self._data(row, turns), ensure_ascii=False)
        )
        blanked = self._apply(row, *json.loads(data)) + whole[0][len(text) :]
        published, real, templates = (
            sum(token in self.tokenizer.special_ids for token in ids)
            for ids in (example.ids, self.tokenizer.ids(whole[0]), self.tokenizer.ids(blanked))
        )
        if templates < real <= published:
            return "a special token that a message spells was encoded as that token"
        return None

    def _data(self, row: Conversation, turns: list[MarkedMessage]) -> list[Any]:
        return [self._setup[0].shape([message for message, _ in turns]), row.tools]

    def _render(self, row: Conversation, turns: list[MarkedMessage], prompt: bool = False) -> str:
        messages, tools = self._data(row, turns)
        return self.expand(self._apply(row, messages, tools, prompt))

    def _apply(self, row: Conversation, messages: Any, tools: Any, prompt: bool = False) -> str:
        more = (row.template_arguments or {}) | {"tools": tools, "add_generation_prompt": prompt}
        try:
            return self._transformers(self._setup[1], messages, **more)
        except Exception as error:  # A template can raise anything.
            raise Refused(excerpt(error, 200)) from None

    def _transformers(self, variables: dict[str, Any], messages: Any, **more: Any) -> str:
        template = with_date(self.template, self.settings.template_date)
        arguments = (
            variables | self.settings.template_arguments | more | {"chat_template": template}
        )
        return str(self.tokenizer.loaded.apply_chat_template(messages, tokenize=False, **arguments))

    @cached_property
    def _setup(self) -> tuple[Dialect, dict[str, Any]]:
        """The form of message that the template reads, and a start token if it fails without."""
        for variables in ({}, {"bos_token": self.tokenizer.loaded.eos_token}):

            def render(messages: Any, variables: dict[str, Any] = variables, **more: Any) -> str:
                return self._transformers(variables, messages, **more)

            if dialect := probe_dialect(render, self.template, tools=self.tools):
                return dialect, variables
        return Dialect(), {}


class Refused(Exception):
    """The template raised an error."""
