"""Content offsets: where each text of a conversation lands in what a template writes.

The conversation is rendered twice: as it is, and with a sentinel on each side of each text.

    <|user|>Hi<|end|><|assistant|>Hi<|end|>
    <|user|>⟦Hi⟧<|end|><|assistant|>⟦Hi⟧<|end|>     gives (8, 10) and (30, 32)

If removing the sentinels gives the first result, their positions are proven. Nothing is searched
for, so an answer that repeats its question cannot be mistaken for it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from os.path import commonprefix
from typing import Any, Literal, NamedTuple, TypeVar, cast

from dataprep_assets.conversations.model import IMAGE_MARK, Function, Message, Tool, ToolCall
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.tokenization.examples import Range
from dataprep_assets.tokenization.vocabulary import Finder

Tools = list[Tool] | None
RenderChat = Callable[[list[Message], Tools, bool], str]
Named = TypeVar("Named", ToolCall, Function)

# Plain ASCII, so that trimming, JSON escaping and `repr` all leave a sentinel as it is.
_SENTINEL = re.compile(r"~7301(\d+)~([012])~")
_START, _END, _TOKEN = "012"


class TextId(NamedTuple):
    """One text of a conversation. Tool definitions belong to message -1."""

    message: int
    kind: Literal["content", "reasoning", "call", "tool"]
    number: int = 0


@dataclass
class ContentOffsets:
    """A rendered conversation, and where its texts stand in it."""

    text: str
    extents: dict[TextId, Range]
    """Where each text stands, without its surrounding whitespace."""
    missing: list[TextId]
    """The texts that the template dropped, wholly or in part."""
    markers_in_data: list[int]
    """Where the messages themselves spell a special token or a terminator."""
    prompt_before: Callable[[int], str] = field(repr=False)
    """The text from the end of the last earlier text to where a message would be generated."""
    edges: list[int]
    """Every position at which a text starts or ends, in order."""


def _sentinel(number: int, kind: str) -> str:
    return f"~7301{number}~{kind}~"


def rewrite(
    messages: list[Message],
    tools: Tools,
    change: Callable[[TextId, str], str],
    deep: Callable[[Any], Any],
) -> tuple[list[Message], Tools]:
    """A copy with `change` applied to each text that is not blank, and `deep` to all other data."""

    def text(text_id: TextId, value: str) -> str:
        return change(text_id, value) if value.strip() else value

    def named(text_id: TextId, item: Named) -> Named:
        name = text(text_id, item["name"])
        return cast(Named, {k: name if k == "name" else deep(v) for k, v in item.items()})

    def content(index: int, message: Message) -> str:
        """Each text between its images is one of its own, as a template gets it."""
        texts = message.content.split(IMAGE_MARK) if message.images else [message.content]
        return IMAGE_MARK.join(text(TextId(index, "content", n), t) for n, t in enumerate(texts))

    copies = [
        replace(
            m,
            reasoning=m.reasoning and text(TextId(i, "reasoning"), m.reasoning),
            content=content(i, m),
            name=deep(m.name),
            tool_call_id=deep(m.tool_call_id),
            tool_calls=m.tool_calls
            and [named(TextId(i, "call", n), call) for n, call in enumerate(m.tool_calls)],
        )
        for i, m in enumerate(messages)
    ]
    return copies, tools and [
        tool | {"function": named(TextId(-1, "tool", n), tool["function"])}
        for n, tool in enumerate(tools)
    ]


def find_content_offsets(
    engines: Sequence[RenderChat], messages: list[Message], tools: Tools, markers: Finder
) -> ContentOffsets:
    """The last engine is the reference, and writes the text. Any that matches it may be used."""
    render = engines[-1]
    text = render(messages, tools, False)
    texts: dict[TextId, str] = {}

    def flag(value: Any) -> Any:
        """Put a sentinel before each marker that the data itself spells."""
        if isinstance(value, str):
            spells = markers.occurs_in(value)
            return markers.pattern.sub(rf"{_sentinel(0, _TOKEN)}\g<0>", value) if spells else value
        if isinstance(value, dict):
            return {flag(key): flag(item) for key, item in value.items()}
        return [flag(item) for item in value] if isinstance(value, list) else value

    def enclose(text_id: TextId, value: str) -> str:
        number, texts[text_id] = len(texts), value.strip()
        start = len(value) - len(value.lstrip())
        wrapped = f"{_sentinel(number, _START)}{flag(texts[text_id])}{_sentinel(number, _END)}"
        return f"{value[:start]}{wrapped}{value[start + len(texts[text_id]) :]}"

    wrapped, wrapped_tools = rewrite(messages, tools, enclose, flag)
    for wrapping_engine in engines:
        if (
            sentinels := _sentinels(_render_or_empty(wrapping_engine, wrapped, wrapped_tools), text)
        ) is not None:
            break
    else:
        flagged = rewrite(messages, tools, lambda text_id, value: str(flag(value)), flag)
        sentinels = _sentinels(_render_or_empty(render, *flagged), text)
        if sentinels is None:
            raise Rejected(Reason.SPANS_UNKNOWN, "the template acts on a marker inside a message")
        return _by_difference(render, messages, tools, text, texts, [at for at, _, _ in sentinels])

    first: dict[tuple[int, str], int] = {}
    for at, number, kind in sentinels:
        first.setdefault((number, kind), at)
    extents = {
        text_id: (first[number, _START], first[number, _END])
        for number, text_id in enumerate(texts)
        if (number, _START) in first and (number, _END) in first
    }
    # A template may take its own switches out of a system message, but nothing out of the others.
    missing = [
        text_id
        for text_id, value in texts.items()
        if text_id not in extents
        or (
            messages[text_id.message].role != "system" and _shortened(value, text, extents[text_id])
        )
    ]

    def prompt_before(index: int) -> str:
        earlier = (wrapped[:index], wrapped_tools, True)
        split = _SENTINEL.split(_render_or_empty(wrapping_engine, *earlier) or render(*earlier))
        last = max((n for n in range(2, len(split), 3) if split[n] != _TOKEN), default=-1)
        # The prompt too may react to what a text says, and so be another one without sentinels.
        head = "".join(split[: last + 1 : 3])
        prompt = _render_or_empty(wrapping_engine, messages[:index], tools, True)
        prompted = prompt and prompt.startswith(head)
        return prompt[len(head) :] if prompted else "".join(split[last + 1 :: 3])

    markers_in_data = [at for at, _, kind in sentinels if kind == _TOKEN]
    edges = [at for at, _, kind in sentinels if kind != _TOKEN]
    return ContentOffsets(text, extents, missing, markers_in_data, prompt_before, edges)


def _render_or_empty(
    render: RenderChat, messages: list[Message], tools: Tools, prompt: bool = False
) -> str:
    try:
        return render(messages, tools, prompt)
    except Rejected:
        return ""


def _sentinels(wrapped: str, text: str) -> list[tuple[int, int, str]] | None:
    """Each sentinel's position, number and kind, provided that they changed nothing else."""
    split = _SENTINEL.split(wrapped)
    if "".join(split[::3]) != text:
        return None
    sentinels, position = [], 0
    for index in range(0, len(split) - 1, 3):
        position += len(split[index])
        sentinels.append((position, int(split[index + 1]), split[index + 2]))
    return sentinels


def _shortened(value: str, text: str, extent: Range) -> bool:
    start, end = extent
    return end - start < len(value) and len("".join(text[start:end].split())) < len(
        "".join(value.split())
    )


def _by_difference(
    render: RenderChat,
    messages: list[Message],
    tools: Tools,
    text: str,
    texts: dict[TextId, str],
    markers_in_data: list[int],
) -> ContentOffsets:
    """For a template that reacts to sentinels: replace one text at a time, and see what changes."""

    def without(target: TextId) -> tuple[list[Message], Tools]:
        def change(text_id: TextId, value: str) -> str:
            return (
                value.replace(texts[text_id], _sentinel(0, _START)) if text_id == target else value
            )

        return rewrite(messages, tools, change, lambda value: value)

    def extent(whole: str, other: str, text_id: TextId) -> Range | None:
        start = len(commonprefix([whole, other]))
        end = len(whole) - len(commonprefix([whole[start:][::-1], other[start:][::-1]]))
        # The replacement may begin or end as the text does, which narrows the difference.
        slack, value = len(_sentinel(0, _START)), texts[text_id]
        found = whole.find(value, start, end)
        found = found if found >= 0 else whole.find(value, max(start - slack, 0), end + slack)
        # A tool's name may rightly be written several times.
        repeated = found >= 0 and value in whole[found + len(value) : end]
        if whole == other or (repeated and text_id.kind not in ("call", "tool")):
            return None
        if found >= 0:
            return found, found + len(value)
        # The template rewrote it. That is its right with instructions and tool results.
        return (start, end) if messages[text_id.message].role in ("system", "tool") else None

    found = {
        text_id: extent(text, _render_or_empty(render, *without(text_id)), text_id)
        for text_id in texts
    }
    extents = {text_id: where for text_id, where in found.items() if where}
    edges = sorted(edge for where in extents.values() for edge in where)

    def prompt_before(index: int) -> str:
        prompt = render(messages[:index], tools, True)
        earlier = [text_id for text_id in extents if text_id.message < index]
        if not earlier:
            return prompt
        last = max(earlier, key=lambda text_id: extents[text_id][1])
        others, other_tools = without(last)
        where = extent(prompt, render(others[:index], other_tools, True), last)
        if where is None:
            raise Rejected(Reason.SPANS_UNKNOWN, f"cannot tell where message {index + 1} starts")
        return prompt[where[1] :]

    missing = [text_id for text_id in texts if text_id not in extents]
    return ContentOffsets(text, extents, missing, markers_in_data, prompt_before, edges)
