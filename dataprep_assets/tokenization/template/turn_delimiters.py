"""The delimiters that a template writes around an assistant's turn, learned once by probing."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile

from dataprep_assets.conversations.model import Message, ToolCall
from dataprep_assets.tokenization.engines import Render
from dataprep_assets.tokenization.template.message_dialect import (
    ANSWERED,
    ASKED,
    CALL,
    CALL_RESULT,
    QUESTION,
    REPLY,
    RESULT,
    THOUGHT,
    VALUE,
    Dialect,
    try_render,
)
from dataprep_assets.tokenization.vocabulary import Finder, TokenizerInfo

LOOKS_LIKE_MARKER = r"<[^<>\s]{1,40}>|\[/?[A-Z_]{2,30}\]"
_THINK = re.compile(r"</?think>")


@dataclass(frozen=True)
class TurnDelimiters:
    """What stands around an assistant's turn.

    For `<|im_start|>assistant\\n<think>\\n...<|im_end|>`, the header ends after `assistant\\n`, the
    prefill is `<think>\\n`, and the terminator (the end-of-turn token) is `<|im_end|>`.
    """

    marker: re.Pattern[str]
    """Added tokens, and what is written like one even though this tokenizer lacks it."""
    terminators: tuple[str, ...]
    call_terminators: tuple[str, ...]
    """What ends a turn that calls tools, where that is another token."""
    open_ended: bool
    """Whether a turn is ended only by the next role's token, so that the last one is not."""
    prefill: str
    """What the generation prompt writes after the role's header."""
    unprompted_header: str
    """The role's header, where the template has no generation prompt to write it."""

    def header(self, prompt: str) -> str:
        """A generation prompt up to the end of the role's header."""
        prompt = prompt.removesuffix(self.prefill)
        tags = [
            tag.start() for tag in _THINK.finditer(prompt) if not _has_words(prompt[tag.start() :])
        ]
        return prompt[: tags[0]] if tags else prompt

    def common_prefix(self, first: str, second: str) -> str:
        """The start that two texts have in common, in whole markers and words."""
        units = re.compile(rf"{self.marker.pattern}|\w+|.", re.DOTALL)
        pairs = zip(units.findall(first), units.findall(second), strict=False)
        return "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _has_words(text: str) -> bool:
    return bool(_THINK.sub("", text).strip())


def probe_delimiters(render: Render, dialect: Dialect, info: TokenizerInfo) -> TurnDelimiters:
    def between(messages: list[Message], left: str, right: str = "\0", prompt: bool = False) -> str:
        return (
            try_render(render, dialect, messages, prompt=prompt)
            .partition(left)[2]
            .partition(right)[0]
        )

    words = Finder([token for token in info.added if token.strip()]).pattern.pattern
    marker = re.compile(f"{words}|{LOOKS_LIKE_MARKER}")
    longer = [QUESTION, REPLY, Message("user", RESULT), Message("assistant", VALUE)]
    prompt, unprompted = between([QUESTION], ASKED, prompt=True), between([QUESTION], ASKED)
    tail = between([QUESTION, REPLY], ANSWERED)
    at_end, inside = marker.findall(tail), marker.findall(between(longer, ANSWERED, RESULT))
    if tail == prompt:  # The template writes the next header whether it is asked to or not.
        at_end = at_end[:1]
    common = [a for a, _ in takewhile(lambda p: p[0] == p[1], zip(at_end, inside, strict=False))]
    # Generation ends at an end token, so nothing that the template writes after one is generated.
    end = info.special_tokens.get("eos_token")
    # What opens the whole text opens every turn, even one that is written before it is asked for.
    chat = try_render(render, dialect, [QUESTION, REPLY])
    lead = re.match(rf"(?:\s*(?:{marker.pattern}))*", chat)
    openers = set(marker.findall(lead[0] if lead else ""))

    def closing(words: list[str]) -> list[str]:
        return words[:1] + list(takewhile(lambda word: word not in openers, words[1:]))

    ending = [word for word in common if word == end][:1] or closing(common)[-1:]
    terminators = tuple(ending or dict.fromkeys(inside[:1] + at_end[:1]))
    open_ended = bool(inside) and not at_end

    after_call = marker.findall(between([QUESTION, CALL], VALUE))
    before_result = marker.findall(between([QUESTION, CALL, CALL_RESULT, REPLY], VALUE, RESULT))
    call_terminators = (
        before_result[len(after_call) :][:1] if open_ended else closing(after_call)[-1:]
    )
    second = ToolCall(name="zprobe", arguments={"zkey": THOUGHT})
    twice = replace(CALL, tool_calls=[*(CALL.tool_calls or ()), second])
    two_calls = try_render(render, dialect, [QUESTION, twice]).partition(VALUE)[2]
    # What stands between two calls of one turn closes a call, and not the turn.
    closers = marker.findall(two_calls.partition(THOUGHT)[0]) if THOUGHT in two_calls else []
    if set(after_call) & set(terminators) or set(call_terminators) & set(closers):
        call_terminators = []

    delimiters = TurnDelimiters(marker, terminators, tuple(call_terminators), open_ended, "", "")
    opening = between(longer, ASKED, ANSWERED)
    thinking = between([QUESTION, replace(REPLY, reasoning=THOUGHT)], ASKED, THOUGHT)
    header = delimiters.common_prefix(
        delimiters.common_prefix(prompt, opening), thinking or opening
    )
    # What follows the last message, whoever wrote that, may open an answer although unasked.
    epilogue = tail[len(delimiters.common_prefix(tail, between(longer, ANSWERED, RESULT))) :]
    always = prompt.endswith(epilogue) and len(header) > len(prompt) - len(epilogue)
    prompted = prompt != unprompted or always
    missing = "" if prompted else _THINK.split(opening[len(header) :])[0]
    return replace(
        delimiters,
        prefill=prompt[len(header) :],
        unprompted_header=missing if missing.strip() else "",
    )
