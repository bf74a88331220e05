"""One raw message, in any of the shapes that data sets use, as a `Message`."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from dataprep_assets.conversations.messages import images
from dataprep_assets.conversations.messages.calls_in_text import tagged_calls
from dataprep_assets.conversations.messages.loss_flags import (
    flag_keys,
    masked_ranges,
    train_flag,
    untrained_ranges,
)
from dataprep_assets.conversations.messages.media import refuse_media
from dataprep_assets.conversations.messages.roles import ROLES
from dataprep_assets.conversations.messages.tool_parser import parse_calls, parse_tools
from dataprep_assets.conversations.messages.turn_lists import raw_messages, unpaired
from dataprep_assets.conversations.model import IMAGE_MARK, ImageRef, Message, Tool, ToolCall
from dataprep_assets.conversations.turn_order import INSTRUCTING
from dataprep_assets.conversations.unread.collector import Collector
from dataprep_assets.conversations.unread.model import KeyLevel
from dataprep_assets.conversations.values import as_list, is_prose, pick, take
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.source import Shape

_THOUGHTS = ("reasoning", "reasoning_content", "reasoning_text", "think", "thinking", "thought")
_THINK_OPENING = re.compile(r"\s*<think>")
_BRACKETED = re.compile(r"(\s*\[THINK])(.*?)\[/THINK]", re.DOTALL)
_CALL_IDS = ("call_id", "tool_use_id")
_MENTION = re.compile(r"[`'\"(]</think>[`'\")]|\S </think>(?:[.,;:]| [a-z])")


@dataclass
class _Content:
    """What a message's parts add up to."""

    reasoning: str
    calls: list[ToolCall]
    text: str = ""
    masked: list[list[int]] = field(default_factory=list)
    images: list[ImageRef] = field(default_factory=list)


class MessageParser:
    """Reads raw messages: their role, text, reasoning, tool calls and loss flags.

    `{"from": "gpt", "value": "Hi", "weight": 0}` and `{"role": "assistant", "content": [{"type":
    "text", "text": "Hi"}], "train": false}` are both `Message("assistant", "Hi", train=False)`.
    """

    def __init__(self, shape: Shape, repairs: Counter[str], unread: Collector) -> None:
        self._keys, self._unread, self._ignore = shape.message_keys, unread, shape.ignore
        self._flags = flag_keys(self._keys)
        self._reasoning_is_chosen = "reasoning" in self._keys.model_fields_set
        self._roles = ROLES | shape.roles
        self._repairs = repairs
        names = ("tools", "functions") if shape.columns.tools is None else shape.columns.tools
        self._tool_keys = [name for name in names if name not in shape.ignore]
        self.tools: list[Tool] | None = None
        """Those that a system message of the current row defines."""
        self._usual_keys = self._keys.role[0], self._keys.content[0]
        self._key_pairs = {frozenset(p): p for p in product(self._keys.role, self._keys.content)}

    def text(self, value: Any, what: str) -> str:
        """A value as text. A missing one is empty, and never becomes a word."""
        if isinstance(value, str):
            return value
        if value is None:
            return ""
        if not isinstance(value, int | float):
            raise Rejected(Reason.WRONG_TYPE, f"{what} should be text, not {excerpt(value)}")
        if isinstance(value, float) and abs(value) >= 2**53:
            detail = f"{what} is a number too large to keep all its digits; store it as text"
            raise Rejected(Reason.WRONG_TYPE, detail)
        self._repairs[Repair.VALUE_AS_TEXT] += 1
        return json.dumps(value)

    def answer(self, content: str, reasoning: str | None = None) -> Message:
        """An assistant message. Inline reasoning moves to its field, with nothing stripped."""
        if not reasoning and (tagged := _BRACKETED.match(content)):
            return Message("assistant", content[tagged.end() :], tagged[2], tagged[1])
        if reasoning or "<" not in content or "</think>" not in content:
            return Message("assistant", content, reasoning or None)
        thought, _, rest = content.partition("</think>")
        if opening := _THINK_OPENING.match(thought):
            return Message("assistant", rest, thought[opening.end() :], opening[0])
        if "<think>" in thought or _MENTION.search(content, 0, len(content) - len(rest) + 2):
            return Message("assistant", content)  # The answer only speaks of the tags.
        # Templates that open the reasoning themselves leave only its closing tag in the output.
        self._repairs[Repair.REASONING_UNOPENED] += 1
        return Message("assistant", rest, thought, "")

    def role_of(self, value: Any) -> str | None:
        """`None` if it is no message, and empty if its role is unknown."""
        speaker = pick(_message_object(value), self._keys.role) if isinstance(value, dict) else None
        return None if speaker is None else self._roles.get(fold(str(speaker)), "")

    def parse_all(self, value: Any) -> list[Message]:
        if type(value) is not list or not value or type(value[0]) is not dict:
            value = raw_messages(value, self._keys)
        messages: list[Message] = []
        unanswered = None
        (role_key, content_key), roles = self._usual_keys, self._roles
        for number, raw in enumerate(value, 1):
            role = None
            # Most messages are a role and its text, and this loop runs for each one of them.
            if type(raw) is dict and len(raw) == 2:
                speaker, content = raw.get(role_key), raw.get(content_key)
                if type(speaker) is str and type(content) is str:
                    role = roles.get(speaker)
                    if role == "user" or role == "system" or role == "tool":
                        messages.append(Message(role, content))
                        continue
                    if role == "assistant":
                        messages.append(self.answer(content))
                        continue
                elif (keys := self._key_pairs.get(frozenset(raw))) is not None:
                    self._usual_keys = keys  # Later rows are likely to be spelled like this one.
            try:
                if role != "function_call" and (turns := unpaired(raw, self._keys)):
                    messages += map(self.parse, turns)
                    continue
                message = self._call(content) if role == "function_call" else self.parse(raw)
                if message.role == "function_call" and messages and _join(messages[-1], message):
                    continue
            except Rejected as error:
                raise Rejected(error.reason, f"message {number}: {error.detail}") from None
            if message.role == "function_call":
                message.role = "assistant"
            elif message.role == "assistant" and message.blank:
                absent = pick(_message_object(raw), self._keys.content) is None
                unanswered = number if absent else unanswered
            messages.append(message)
        # A row without any answer goes on, to be counted as one with empty labels.
        if unanswered and any(m.role == "assistant" and not m.blank for m in messages):
            raise Rejected(Reason.MISSING_FIELD, f"message {unanswered} has no content and no call")
        return messages

    def parse(self, written: Any) -> Message:
        """One message. Its role is `function_call` if it is a call that stands on its own."""
        raw, read = _message_object(written), set[str]()
        refuse_media(raw, self._ignore)
        speaker, content = take(raw, self._keys.role, read), take(raw, self._keys.content, read)
        if speaker is None:
            detail = f"none of its keys ({', '.join(raw)}) is the role; set `message_keys`"
            raise Rejected(Reason.MISSING_FIELD, detail)
        if (role := self._roles.get(fold(str(speaker)))) is None:
            detail = f"unknown role {excerpt(speaker)}; map it with the source's `roles`"
            raise Rejected(Reason.UNKNOWN_ROLE, detail)
        train = self._flag(raw, read)
        if role == "function_call":
            message = self._call(content)
        else:
            message = self._with_content(role, raw, content, train, read)
        message.name = self.text(take(raw, ["name"], read), "`name`") or None
        call_id = take(raw, ["tool_call_id", *_CALL_IDS * (role == "tool")], read)
        message.tool_call_id, message.train = self.text(call_id, "`tool_call_id`") or None, train
        if detail := take(raw, self._keys.train_spans, read):
            if not isinstance(content, str | None):
                problem = "train spans need content that is one string. Flag its parts instead"
                raise Rejected(Reason.UNSUPPORTED_CONTENT, problem)
            message.untrained = untrained_ranges(detail, content or "", message)
        if role in INSTRUCTING and not self.tools and (tools := take(raw, self._tool_keys, read)):
            self.tools = parse_tools(tools, self._unread)
        if len(read) < len(raw):
            if content is None and role == "user":
                detail = f"none of its keys ({', '.join(raw)}) is the content; set `message_keys`"
                null = not raw.keys().isdisjoint(self._keys.content)
                raise Rejected(Reason.MISSING_FIELD, "its content is null" if null else detail)
            speaks = "assistant" if role == "function_call" else role
            self._unread.note(KeyLevel.MESSAGE, written, read, speaks)
        return message

    def _flag(self, raw: dict[str, Any], read: set[str]) -> bool | None:
        return None if self._flags.isdisjoint(raw) else train_flag(raw, self._keys, read)

    def _call(self, content: Any) -> Message:
        message = self.answer(content) if isinstance(content, str) else Message("", "")
        remark, calls = tagged_calls(message.content, self._unread) or (
            "",
            parse_calls(message.content or content, self._unread),
        )
        message.role, message.content, message.tool_calls = "function_call", remark, calls
        return message

    def _with_content(
        self, role: str, raw: dict[str, Any], content: Any, train: bool | None, read: set[str]
    ) -> Message:
        keys, chosen = self._keys.reasoning, self._reasoning_is_chosen
        thoughts = [key for key in keys if raw.get(key) and is_prose(key, raw[key], chosen)]
        reasoning = self.text(take(raw, thoughts, read), "the reasoning")
        calls = take(raw, ["tool_calls" if raw.get("tool_calls") else "function_call"], read)
        said = _Content(reasoning, parse_calls(calls, self._unread) if calls else [])
        if role == "tool" and not isinstance(content, str | None) and not _are_parts(content):
            content = json.dumps(content, ensure_ascii=False, default=str)
        for part in content if isinstance(content, list) else [content]:
            if isinstance(part, dict):
                self._add_part(part, said, train)
            else:
                said.text += self.text(part, "the content")
        if role == "assistant":
            message = self.answer(said.text, said.reasoning)
        elif said.calls or said.reasoning:
            raise Rejected(Reason.ROLE_ORDER, f"a {role} message has reasoning or tool calls")
        else:
            message = Message(role, said.text)
        if said.images:
            images.require_shown(role)
        message.tool_calls, message.images = said.calls or None, said.images or None
        message.untrained = masked_ranges(said.masked, said.text, message)
        return message

    def _add_part(self, part: dict[str, Any], said: _Content, train: bool | None) -> None:
        untyped = "text" if "text" in part else "image" if "image" in part else "unknown"
        kind, read = str(part.get("type", untyped)), {"type"}
        body = take(part, ("text", "value", "content", kind), read)
        masked = self._flag(part, read) is False
        if kind == "text" and isinstance(part.get("thought"), bool):
            kind = "reasoning" if take(part, ["thought"], read) else kind
        if kind in ("text", "input_text", "output_text"):
            start = len(said.text)
            said.text += self.text(body, "a text part")
            said.masked += [[start, len(said.text)]] if masked else []
        elif kind in images.PART_TYPES:
            said.text += IMAGE_MARK
            said.images.append(images.image_of(part))
            read = read - {"text", "content"} | images.PART_KEYS
        elif masked and train is not False:
            detail = f"a part of type `{kind}` cannot be masked alone, only text"
            raise Rejected(Reason.UNSUPPORTED_CONTENT, detail)
        elif kind in _THOUGHTS:
            if take(part, ["closed"], read) is False:
                raise Rejected(Reason.UNSUPPORTED_CONTENT, "a thinking part is not `closed`")
            body = body or take(part, ("thinking", "reasoning", "summary"), read) or body
            thought = self._thought(body)
            # A client may hand back the field beside the part that it was made from.
            said.reasoning += thought * (thought != said.reasoning)
        elif kind in ("tool_call", "tool_use"):
            call = body or {key: value for key, value in part.items() if key not in read}
            said.calls += parse_calls(call, self._unread)
            read = read if body else set(part)
        else:
            detail = f"a part of type `{kind}` is not supported, only text and images"
            raise Rejected(Reason.UNSUPPORTED_CONTENT, detail)
        self._unread.note(KeyLevel.PART, part, read)

    def _thought(self, body: Any) -> str:
        """A text, or a list of chunks of text. The items of a summary are paragraphs."""
        thought = ""
        for chunk in as_list(body):
            if isinstance(chunk, dict) and "text" in chunk:
                self._unread.note(KeyLevel.PART, chunk, {"type", "text"})
                thought += "\n\n" * bool(thought and chunk.get("type") == "summary_text")
                chunk = chunk["text"]
            thought += self.text(chunk, "the reasoning")
        return thought


def _join(before: Message, call: Message) -> bool:
    """Add a call that stands on its own to the answer before it, if there is one."""
    if before.role != "assistant":
        return False
    if call.reasoning or call.train != before.train or (call.content and before.tool_calls):
        detail = "a call joins the answer before, so it cannot have its own flag, text or reasoning"
        raise Rejected(Reason.UNSUPPORTED_CONTENT, detail)
    before.content = "\n\n".join(filter(None, (before.content, call.content)))
    before.tool_calls = (before.tool_calls or []) + (call.tool_calls or [])
    return True


def _message_object(raw: Any) -> dict[str, Any]:
    if not isinstance(raw, dict):
        raise Rejected(Reason.WRONG_TYPE, f"expected an object, not {excerpt(raw)}")
    return {key.strip().lower(): value for key, value in raw.items()} | raw


def _are_parts(content: Any) -> bool:
    kinds = ("text", *images.PART_TYPES, "audio", "input_audio", "video")
    return (
        isinstance(content, list)
        and bool(content)
        and all(isinstance(part, dict) and part.get("type") in kinds for part in content)
    )
