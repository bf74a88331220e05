"""The shape in which a template wants messages, learned by trying."""

import json
import re
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from dataprep_assets.conversations.model import IMAGE_MARK, Message, ToolCall
from dataprep_assets.tokenization.engines import Render
from dataprep_assets.tokenization.template.reasoning_form import (
    ReasoningForm,
    keys_named,
    open_tag,
    parts_named,
    tag_named,
)

ASKED, ANSWERED, THOUGHT, VALUE, RESULT = "Zasked", "Zanswered", "Zthought", "Zvalue", "Zresult"
PROBE_TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "zprobe",
            "description": "A probe.",
            "parameters": {
                "type": "object",
                "properties": {"zkey": {"type": "string", "description": "A key."}},
                "required": ["zkey"],
            },
        },
    }
]
QUESTION, REPLY = Message("user", ASKED), Message("assistant", ANSWERED)
CALL = Message("assistant", "", tool_calls=[{"name": "zprobe", "arguments": {"zkey": VALUE}}])
CALL_RESULT = Message("tool", RESULT, name="zprobe")
CLOSING_TAG = "</think>"
"""The only word in a text that changes how its message is shaped."""


def mentions_closing_tag(message: Message) -> bool:
    return message.role == "assistant" and not message.reasoning and CLOSING_TAG in message.content


@dataclass(frozen=True)
class Dialect:
    """The form of message that a template reads.

    With `content_parts`, the content "Hi" is passed as `[{"type": "text", "text": "Hi"}]`.
    """

    with_tools: bool = False
    """Whether this was learned of rows that have tools, so that every probe is given one."""
    content_parts: bool = False
    reasoning: ReasoningForm = field(default_factory=ReasoningForm)
    developer_role: bool = True
    string_arguments: bool = False
    call_ids: bool = False
    """Whether calls and results need ids even where the data has none."""
    omit_blank_content: bool = False
    drops_arguments: bool = False
    """Whether it writes a call's name, but its arguments in no shape at all."""
    splits_answers: bool = False
    """Whether it takes what precedes any `</think>` for reasoning, unless it is given some."""
    writes_calls: bool = False
    tags_calls: bool = False
    """Whether it writes a call as JSON inside `<tool_call>`."""
    tags_results: bool = False
    """Whether it writes a result inside `<tool_response>`."""

    def shape(self, messages: list[Message]) -> list[dict[str, Any]]:
        """Messages as `apply_chat_template` takes them."""
        shaped, unanswered = [], []
        for index, message in enumerate(messages):
            role, content = message.role, message.content
            raw: dict[str, Any] = {
                "role": "system" if role == "developer" and not self.developer_role else role
            }
            if message.reasoning is not None:
                raw |= self.reasoning.keys(message, index == len(messages) - 1)
                content = raw.pop("content")
            elif self.splits_answers and mentions_closing_tag(message):
                raw["reasoning_content"] = ""
            if message.images:
                raw["content"] = _with_images(content)
            elif content or not (message.tool_calls and self.omit_blank_content):
                as_part = self.content_parts and isinstance(content, str)
                raw["content"] = [{"type": "text", "text": content}] if as_part else content
            if message.tool_calls:
                calls = raw["tool_calls"] = []
                for number, call in enumerate(message.tool_calls):
                    calls.append(self._call(call, index, number))
                unanswered = [call.get("id") for call in calls]
            if message.name:
                raw["name"] = message.name
            if call_id := message.tool_call_id or (
                role == "tool" and unanswered and unanswered.pop(0)
            ):
                raw["tool_call_id"] = call_id
            shaped.append(raw)
        return shaped

    def _call(self, call: ToolCall, message: int, number: int) -> dict[str, Any]:
        arguments: object = call["arguments"]
        if self.string_arguments:
            arguments = json.dumps(arguments, ensure_ascii=False)
        shaped = {"type": "function", "function": {"name": call["name"], "arguments": arguments}}
        if self.call_ids or "id" in call:
            return {"id": call.get("id", f"c{message:05}{number:03}"), **shaped}
        return shaped


def _with_images(content: str) -> list[dict[str, str]]:
    texts = content.split(IMAGE_MARK)
    parts = [part for text in texts for part in ({"type": "image"}, {"type": "text", "text": text})]
    return [part for part in parts[1:] if part.get("text") != ""]


def try_render(
    render: Render, dialect: Dialect, messages: list[Message], *, prompt: bool = False
) -> str:
    """A probe's text, or nothing if the template refuses it."""
    tools = PROBE_TOOLS if dialect.with_tools or any(m.tool_calls for m in messages) else None
    try:
        return render(dialect.shape(messages), tools=tools, add_generation_prompt=prompt)
    except Exception:  # A template can raise anything.
        return ""


def probe_dialect(render: Render, source: str, *, tools: bool) -> Dialect | None:
    """`None` if the template writes a plain chat in no shape at all."""
    for dialect in (Dialect(tools), Dialect(tools, content_parts=True)):
        text = try_render(render, dialect, [QUESTION, REPLY])
        if ASKED in text and ANSWERED in text and f"'text': '{ASKED}" not in text:
            break
    else:
        return None
    developer = THOUGHT in try_render(
        render, dialect, [Message("developer", THOUGHT), QUESTION, REPLY]
    )
    reasoning = _reasoning_form(render, dialect, source)
    dialect = replace(dialect, reasoning=reasoning, developer_role=developer)
    dialect = _with_calls(render, dialect)
    used = try_render(render, dialect, [QUESTION, CALL, CALL_RESULT, REPLY]).partition(ASKED)[2]
    mention = replace(REPLY, content=f"{THOUGHT} </think> {ANSWERED}")
    splits = mention.content not in try_render(render, dialect, [QUESTION, mention])
    return replace(
        dialect,
        splits_answers=splits,
        writes_calls=VALUE in (used or try_render(render, dialect, [QUESTION, CALL])),
        tags_calls=bool(re.search(r"<tool_call>\s*\{", used)),
        tags_results="<tool_response>" in used,
    )


def _reasoning_form(render: Render, dialect: Dialect, source: str) -> ReasoningForm:
    """The template's own form. Only one that has none gets `<think>` tags from us."""
    reasoned = [QUESTION, replace(REPLY, reasoning=THOUGHT)]

    def written(form: ReasoningForm, chat: list[Message] = reasoned) -> str:
        return try_render(render, replace(dialect, reasoning=form), chat)

    own = [key for key in keys_named(source) if THOUGHT in written(ReasoningForm((key,)))]
    fields = ReasoningForm(tuple(dict.fromkeys(["reasoning_content", "reasoning", *own])))
    # A template that knows the field but hides it has to reject reasoning, not get it inline.
    if THOUGHT in written(fields) or "reasoning_content" in source:
        return fields
    for part in parts_named(source):
        text = written(ReasoningForm(part=part))
        between, answered, _ = text.partition(THOUGHT)[2].partition(ANSWERED)
        # It must neither run the parts together, nor print them as Python does.
        if answered and between.strip() and "'type'" not in between:
            return ReasoningForm(part=part)

    def opened_before_ours(chat: list[Message]) -> str | None:
        before, ours, _ = written(ReasoningForm(), chat).partition(f"<think>\n{THOUGHT}")
        return open_tag(before) if ours else None

    if tag := opened_before_ours(reasoned):
        earlier = opened_before_ours([*reasoned, QUESTION, REPLY])
        return ReasoningForm(opening=tag, opened="each" if earlier else "last")
    prompt = try_render(render, dialect, [QUESTION], prompt=True)
    return ReasoningForm(opening=open_tag(prompt) or tag_named(source))


def _with_calls(render: Render, dialect: Dialect) -> Dialect:
    """The first shape in which a call is written well, else the usual one."""
    chats, named = ([QUESTION, CALL, CALL_RESULT, REPLY], [QUESTION, CALL]), False
    for chat, ids, strings in product(chats, (False, True), (False, True)):
        shape = replace(dialect, call_ids=ids, string_arguments=strings)
        shapes = (shape, replace(shape, omit_blank_content=True))
        texts = {shape: try_render(render, shape, chat).partition(ASKED)[2] for shape in shapes}
        if fitting := [shape for shape, text in texts.items() if _shows_arguments(text)]:
            return min(fitting, key=lambda shape: _penalty(texts[shape]))
        named |= any("zprobe" in text and VALUE not in text for text in texts.values())
    return replace(dialect, drops_arguments=named)


def _penalty(text: str) -> tuple[int, int]:
    """The wrong kind of blank can cost a call its terminator, or put an empty block before it."""
    before, _, after = "".join(text.split()).partition(VALUE)
    return -len(after), len(before)


def _shows_arguments(text: str) -> bool:
    """Python's own spelling of a dict, or JSON quoted twice, is the wrong shape showing through."""
    return VALUE in text and f"{{'zkey': '{VALUE}'}}" not in text and '\\"zkey\\"' not in text
