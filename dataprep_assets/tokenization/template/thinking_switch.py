"""A template's thinking switch, such as `enable_thinking`, and how a row's reasoning sets it."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from os.path import commonprefix

from dataprep_assets.conversations.model import Conversation, Message
from dataprep_assets.conversations.rules.reasoning import drop_reasoning
from dataprep_assets.reasons import Repair
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.tokenization.examples import trained_turns
from dataprep_assets.tokenization.template.chat_template import ChatTemplate
from dataprep_assets.tokenization.template.message_dialect import QUESTION, try_render
from dataprep_assets.tokenization.template.template_text import variables_of

_POSITIONS = ((False, True), ("disabled", "enabled"), ("off", "on"), ("chat", "thinking"))
_THINKING = re.compile(r"think|thought|reason", re.IGNORECASE)
_NOT_THINKING = re.compile(
    r"(</[\w:]*|(no|non|not|disabled?|skip|without)[_ ]?)(think|thought|reason)"
    r"|(think|thought|reason)\w*[_: ]+(off|disabled)",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"(?s)\{%.*?%\}|\{\{(?=[^}]*\bif\b).*?\}\}")


@dataclass(frozen=True)
class ThinkingSwitch:
    """The variable by which a template asks for an answer with reasoning, or for one without."""

    name: str
    off: bool | str
    on: bool | str
    default: bool
    """Whether the template asks for reasoning when the variable is not set."""

    def set_for(
        self, chat: Conversation, settings: Labelling, repairs: Counter[str]
    ) -> list[Conversation]:
        """The chat, in the mode of its trained answers.

        The switch holds for a whole text. So a chat with answers of both sorts is given twice,
        and each copy trains those of its own mode.
        """
        messages = chat.messages
        if not any(_reasons(m) for m in (*messages, *(chat.rejected or ()))):
            return [self._set(chat, False, repairs)]
        if chat.answer_at is not None:  # Both sides of a pair follow one prompt.
            answers = (*messages[chat.answer_at :], *(chat.rejected or ()))
            return [self._set(chat, any(map(_reasons, answers)), repairs)]
        trained = trained_turns(messages, settings.train, Counter())
        # A model that thinks need not do so again after each result of a tool.
        exchanges = list(accumulate(message.role == "user" for message in messages))
        reasoned = {n for n, message in zip(exchanges, messages, strict=True) if _reasons(message)}
        modes = [exchange in reasoned for exchange in exchanges]
        ends = {
            modes[n]: n + 1 for n, m in enumerate(messages) if trained[n] and m.role == "assistant"
        }
        whole = settings.train.turns == "everything" or settings.rewritten_history == "reject"
        if len(ends) < 2 or whole:
            return [self._set(chat, True in ends, repairs)]
        copies = []
        for mode in sorted(ends, key=ends.__getitem__)[settings.rewritten_history == "last" :]:
            flagged = [
                replace(message, train=trained[n] and modes[n] == mode)
                for n, message in enumerate(messages[: ends[mode]])
            ]
            copies.append(self._set(replace(chat, messages=flagged), mode, repairs))
        repairs[Repair.SPLIT_BY_THINKING] += len(copies) > 1
        return copies

    def _set(self, chat: Conversation, on: bool, repairs: Counter[str]) -> Conversation:
        if on == self.default:
            return chat
        if not on and (chat.rejected or not chat.simple):
            rejected = chat.rejected and _without_empty_blocks(chat.rejected)
            chat = replace(chat, messages=_without_empty_blocks(chat.messages), rejected=rejected)
        repairs[Repair.THINKING_TURNED_ON if on else Repair.THINKING_TURNED_OFF] += 1
        arguments = {**(chat.template_arguments or {}), self.name: self.on if on else self.off}
        return replace(chat, template_arguments=arguments)


def _reasons(message: Message) -> bool:
    return bool(message.reasoning and message.reasoning.strip())


def _without_empty_blocks(messages: list[Message]) -> list[Message]:
    """With thinking off, an empty think block is the template's to write."""
    copies = [replace(message) for message in messages]
    for message in copies:
        if not _reasons(message):
            drop_reasoning(message)
    return copies


def probe_thinking_switch(
    template: ChatTemplate, source: str, stated: Collection[str]
) -> ThinkingSwitch | None:
    """`None` if the template has none, or if one is among the `stated` variables."""
    names = sorted(variables_of(_CONDITION.findall(source)))
    usual = try_render(template.reference, template.dialect, [QUESTION], prompt=True)
    switches = [switch for name in names if (switch := _as_switch(template, name, usual))]
    return switches[0] if switches and not any(s.name in stated for s in switches) else None


def _as_switch(template: ChatTemplate, name: str, usual: str) -> ThinkingSwitch | None:
    """It has two positions, of which one gives the `usual` generation prompt.

    Its name tells which of them thinks, or else the text that each writes.
    """
    for values in _POSITIONS if _THINKING.search(name) else _POSITIONS[:1]:
        renders = (partial(template.reference, **{name: value}) for value in values)
        prompts = [try_render(each, template.dialect, [QUESTION], prompt=True) for each in renders]
        if not all(prompts) or prompts.count(usual) != 1:
            continue
        first, second = _differences(prompts)
        if leaning := _leaning(name) or _leaning(second) - _leaning(first):
            off, on = (0, 1) if leaning > 0 else (1, 0)
            return ThinkingSwitch(name, values[off], values[on], prompts[on] == usual)
    return None


def _differences(texts: list[str]) -> list[str]:
    """Each text without the words and tags that all of them start and end with."""
    units = [re.findall(r"<[^<>]*>|\w+|\W", text) for text in texts]
    rests = [some[len(commonprefix(units)) :] for some in units]
    shared_end = len(commonprefix([rest[::-1] for rest in rests]))
    return ["".join(rest[: len(rest) - shared_end]) for rest in rests]


def _leaning(text: str) -> int:
    """1 if it asks for thinking, -1 if it declines or closes it, and 0 if it speaks of neither."""
    return -1 if _NOT_THINKING.search(text) else int(bool(_THINKING.search(text)))
