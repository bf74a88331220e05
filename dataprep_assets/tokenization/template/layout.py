"""The layout that a model's chat template defines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from dataprep_assets.conversations.model import Conversation, Message
from dataprep_assets.errors import RecipeError
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.tokenization.engines import (
    REFERENCE_RENDERER,
    Render,
    fast_renderer,
    reference_renderer,
)
from dataprep_assets.tokenization.examples import (
    ANSWER,
    FIELD,
    Ending,
    Example,
    literal_tokens,
    trained_spans,
    trained_turns,
)
from dataprep_assets.tokenization.template.choosing import with_date
from dataprep_assets.tokenization.template.dialect import (
    QUESTION,
    REPLY,
    Dialect,
    attempt,
    learn_dialect,
)
from dataprep_assets.tokenization.template.frames import learn_frame
from dataprep_assets.tokenization.template.framing import learn_framing
from dataprep_assets.tokenization.template.locating import Located, Slot, Tools, locate
from dataprep_assets.tokenization.template.placing import Placer
from dataprep_assets.tokenization.vocabulary import PROBES, Finder, Vocabulary


class TemplateLayout:
    def __init__(
        self, source: str, settings: Labelling, vocabulary: Vocabulary, *, fast: bool
    ) -> None:
        self._settings, self._control = settings, vocabulary.control
        source, info = with_date(source, settings.template_date), vocabulary.info
        # A stand-in for a missing BOS is offered only to a template that fails without one.
        for tokens in (info.special_tokens, info.fallbacks | info.special_tokens):
            variables = {**tokens, **settings.template_arguments}
            self._reference = reference_renderer(source, variables)
            if dialect := learn_dialect(self._reference, source):
                break
        else:
            raise RecipeError(f"The chat template cannot write a plain chat: {self._complaint()}")
        self.dialect = dialect
        self._framing = framing = learn_framing(self._reference, dialect, list(info.added))
        self.stop_words: Sequence[str] = framing.terminators + framing.call_terminators
        self._markers = Finder([*info.control, *self.stop_words])
        self._frame = lru_cache(maxsize=512)(lambda roles: learn_frame(roles, self._lay_out))
        self._confirm, self.engine, self.refusals = self._reference, REFERENCE_RENDERER, list[str]()
        if fast:
            self._adopt_fast_engine(source, variables)

    def _complaint(self) -> str:
        try:
            self._reference(Dialect().shape([QUESTION, REPLY]), tools=None)
        except Exception as error:  # A template can raise anything.
            line = f" (line {number})" if (number := getattr(error, "lineno", None)) else ""
            return f"{error}{line}"
        return "it leaves out the messages' text."

    def _adopt_fast_engine(self, source: str, variables: dict[str, Any]) -> None:
        try:
            render: Render = fast_renderer(source, variables)
        except Exception as error:  # It is not installed, or cannot parse the template.
            self.refusals.append(f"minijinja cannot be used: {str(error)[:100]}")
            return
        chat = [Message(("user", "assistant")[n % 2], text) for n, text in enumerate(PROBES)]
        probes = (chat[:2], chat, [Message("system", PROBES[2]), *chat])
        if all(
            attempt(render, self.dialect, p) == attempt(self._reference, self.dialect, p)
            for p in probes
        ):
            self._confirm, self.engine = render, "minijinja"
        else:
            self.refusals.append("minijinja disagrees with transformers on this template")

    def examples(self, conversation: Conversation, repairs: Counter[str]) -> list[Example]:
        example = self._framed(conversation, repairs)
        return [example] if example else self._lay_out(conversation, repairs)

    def agrees(self, conversation: Conversation) -> bool:
        """Whether the shortcut gives this row what the reference engine gives it the long way."""
        if not (quick := self._framed(conversation, Counter())):
            return True
        try:
            return self._lay_out(conversation, Counter()) == [quick]
        except Rejected:
            return False

    def _framed(self, conversation: Conversation, repairs: Counter[str]) -> Example | None:
        if not conversation.simple or self._settings.truncate == "share_fields":
            return None
        messages = conversation.messages
        contents = [message.content for message in messages]
        if (
            not all(contents)
            or any(map(str.isspace, contents))
            or self._markers.occurs_in("".join(contents))
        ):
            return None
        if not (frame := self._frame(tuple([message.role for message in messages]))):
            return None
        text, spans = frame.fill(contents)
        if self.dialect.content_parts or messages[0].role == "developer":
            shaped = self.dialect.shape(messages)
        else:
            shaped = [{"role": message.role, "content": message.content} for message in messages]
        try:
            if self._confirm(shaped, tools=None, add_generation_prompt=False) != text:
                return None
        except Exception:  # The long way says what the template raised.
            return None
        if frame.repairs:
            repairs.update(frame.repairs)
        return Example(text, spans, conversation, frame.ending)

    def _render(self, messages: list[Message], tools: Tools, prompt: bool) -> str:
        try:
            return self._reference(
                self.dialect.shape(messages), tools=tools, add_generation_prompt=prompt
            )
        except Exception as error:  # A template can raise anything.
            raise Rejected(
                Reason.TEMPLATE_ERROR, f"the template raised: {str(error)[:200]}"
            ) from None

    def _lay_out(self, conversation: Conversation, repairs: Counter[str]) -> list[Example]:
        messages, policy, own = (
            conversation.messages,
            self._settings.rewritten_history,
            Counter[str](),
        )
        trained = trained_turns(messages, self._settings.train, own)
        located = locate(self._render, messages, conversation.tools, self._markers)
        stripped = [
            s for s in located.missing if trained[s.message] and _is_rewritable(s, messages)
        ]
        if stripped and stripped[0].message < len(messages) - 1 and policy != "reject":
            answers = [i for i, m in enumerate(messages) if trained[i] and m.role == "assistant"]
            # Training everything once per turn would train the shared history many times over.
            split = policy == "split" and self._settings.train.turns != "everything"
            examples, done = [], 0 if split or len(answers) == 1 else answers[-2] + 1
            for index in answers if split else answers[-1:]:
                wanted = [trained[i] and i >= done for i in range(index + 1)]
                turn = replace(conversation, messages=messages[: index + 1])
                located = locate(self._render, turn.messages, turn.tools, self._markers)
                examples.append(self._example(turn, wanted, located, own))
                done = index + 1
            own[Repair.SPLIT_PER_TURN] += len(examples) > 1
            own[Repair.HISTORY_STRIPPED] *= not split or len(examples) == 1
        else:
            examples = [self._example(conversation, trained, located, own)]
        for message in messages:
            inlined = message.reasoning and message.think_opening is None
            own[Repair.REASONING_INLINED] += bool(inlined and not self.dialect.reasoning_field)
            own[Repair.DEVELOPER_AS_SYSTEM] += (
                message.role == "developer" and not self.dialect.developer_role
            )
        repairs.update(own)
        return examples

    def _example(
        self,
        conversation: Conversation,
        trained: list[bool],
        located: Located,
        repairs: Counter[str],
    ) -> Example:
        messages, text, settings = conversation.messages, located.text, self._settings
        for slot in located.missing:
            if trained[slot.message] or not _is_rewritable(slot, messages):
                raise Rejected(
                    Reason.CONTENT_DROPPED, f"the template drops {_named(slot, messages)}"
                )
        repairs[Repair.HISTORY_STRIPPED] += bool(located.missing)
        placer = Placer(located, messages, self._framing)
        places = [placer.place(index, wanted, repairs) for index, wanted in enumerate(trained)]
        last = places[-1]
        if settings.train.close_last_turn and last and last.ending is Ending.OPEN_LAST_TURN:
            word = self.stop_words[-1 if messages[-1].tool_calls else 0]
            last.body = [(last.body[0][0], len(text))]
            last.stop, last.ending, text = (len(text), len(text + word)), Ending.CLOSED, text + word
            repairs[Repair.LAST_TURN_CLOSED] += 1
        for message, place in zip(messages, places, strict=True):
            if place and place.content and text[slice(*place.content)] != message.content:
                place.content = None
        spans, ending = trained_spans(len(text), messages, places, trained, settings.train)
        if settings.truncate == "share_fields":
            for slot, extent in located.extents.items():
                if slot.kind in ("content", "reasoning"):
                    spans += (*extent, ANSWER if trained[slot.message] else FIELD)
        matches = (self._control.pattern.match(text, at) for at in located.spelled)
        literal = literal_tokens([(m.start(), m[0]) for m in matches if m], settings, repairs)
        if trained != trained_turns(messages, settings.train, Counter()):
            flagged = [replace(m, train=t) for m, t in zip(messages, trained, strict=True)]
            conversation = replace(conversation, messages=flagged, simple=False)
        return Example(text, spans, conversation, ending, literal=literal or ())


def _is_rewritable(slot: Slot, messages: list[Message]) -> bool:
    """What templates strip from history on purpose: reasoning, and remarks beside a call."""
    beside_call = slot.kind == "content" and bool(messages[slot.message].tool_calls)
    return slot.kind == "reasoning" or beside_call


def _named(slot: Slot, messages: list[Message]) -> str:
    if slot.kind == "tool":
        return "the tool definitions"
    what = {"content": "text", "reasoning": "reasoning", "call": "tool call"}[slot.kind]
    return f"the {what} of message {slot.message + 1} ({messages[slot.message].role})"
