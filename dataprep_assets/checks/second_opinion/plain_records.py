"""What a plain record says, worked out without the formats, and held against its conversation.

A record is plain if it can be read in one way only: `{"prompt": "Hi", "completion": "Hello"}` is
the user's "Hi" and the assistant's "Hello". Any other record is passed over.
"""

import json
import re
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

from dataprep_assets.conversations.detection.format_fit import known_columns
from dataprep_assets.conversations.model import Conversation, Message
from dataprep_assets.quoting import excerpt
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.source import Shape, Source

_ROLES = {"human": "user", "gpt": "assistant"}
_MESSAGE_KEYS = {
    *("role", "content", "from", "value", "weight"),
    *("reasoning_content", "tool_calls", "tool_call_id"),
}
_LISTS = {"messages": "messages", "sharegpt": "conversations", "prompt": "messages"}
_PROMPTS = {
    "alpaca": ("instruction", "input"),
    "prompt_completion": ("prompt", "input"),
    "question_answer": ("question",),
    "preference": ("prompt",),
}
_ANSWERS = ("output", "completion", "answer", "response")
_MAY_BE_STRUCTURED = re.compile(
    r"""^\s*[\[{]|<[^<>\s\d][^<>\n]*>|\[/?[A-Z_]+\]|\{\s*["']"""
    r"|(?i:\b(human|user|assistant|action)\s*:)"
)
"""Text in which a format may find reasoning, calls or further turns."""


class PlainTurn(NamedTuple):
    role: str
    content: str
    reasoning: str = ""
    calls: tuple[tuple[str, Any], ...] = ()
    masked: bool = False


class PlainRecord(NamedTuple):
    turns: list[PlainTurn]
    rejected: str
    tools: int


def reads_as_written(source: Source) -> bool:
    """Whether no setting of the recipe changes what a record says."""
    harmless = {"format", "keep_columns", "depends_on", "separator", "columns"}
    shape = source.model_dump(include=Shape.model_fields.keys() - harmless, exclude_defaults=True)
    mapped = source.columns.model_fields_set - {"prompt", "answer"}
    return not (shape or mapped or source.screen.redacted)


def plain_reading(record: Any, format: str, source: Source) -> PlainRecord | None:
    """What a record says, or `None` unless it is plain."""
    if not isinstance(record, dict):
        return None
    # The columns that some format reads. Each has to be used up here.
    known = known_columns(source) - ({"text"} if format != "text" else set())
    rest = {fold(k): v for k, v in record.items() if fold(k) in known and v is not None}
    tools, rejected = (
        rest.pop("tools", []),
        rest.pop("rejected", "") if format == "preference" else "",
    )
    try:
        if format in _LISTS and not source.columns.model_fields_set:
            turns = _chat(rest.pop(_LISTS[format]))
        elif format in _PROMPTS:
            turns = _exchange(rest, format, source)
        else:
            turns = [PlainTurn("text", rest.pop("text"))] if format == "text" else []
        texts = [rejected, *(turn.content for turn in turns if turn.role != "tool")]
        if rest or not turns or any(map(_MAY_BE_STRUCTURED.search, texts)):
            return None
    except (KeyError, TypeError, AttributeError, ValueError):  # It has another shape.
        return None
    if format == "prompt" and turns[-1].role == "assistant":
        turns.pop()
    return PlainRecord(turns, rejected, len(set(map(str, tools))) if isinstance(tools, list) else 0)


def misread(record: PlainRecord, conversation: Conversation) -> str | None:
    """How a conversation differs from its record, if it does."""
    if record.rejected and [record.rejected] != [m.content for m in conversation.rejected or ()]:
        return f"the file's rejected answer is {excerpt(record.rejected)}"
    if len(conversation.tools or ()) < record.tools:
        return "the file defines more tools"
    read = list(map(_said, conversation.messages))
    for ours, theirs in zip_longest(_in_order(read), _in_order(record.turns)):
        if ours != theirs:
            return f"the file has {_shown(theirs)}, but {_shown(ours)} was read"
    return None


def _in_order(turns: list[PlainTurn]) -> list[PlainTurn]:
    """Results may be stored in the order of their calls, so theirs does not count."""
    results = sorted(turn for turn in turns if turn.role == "tool")
    return [turn for turn in turns if turn.role != "tool"] + results


def _shown(turn: PlainTurn | None) -> str:
    if turn is None:
        return "no further message"
    extras = "".join(f" with {excerpt(more)}" for more in (turn.reasoning, turn.calls) if more)
    return f"the {'masked ' * turn.masked}{turn.role} message {excerpt(turn.content)}{extras}"


def _said(message: Message) -> PlainTurn:
    calls = tuple((call["name"], call["arguments"]) for call in message.tool_calls or ())
    masked = message.role == "assistant" and message.train is False
    return PlainTurn(message.role, message.content, message.reasoning or "", calls, masked)


def _chat(messages: Any) -> list[PlainTurn]:
    turns = []
    for message in messages:
        own = {key: value for key, value in message.items() if value is not None}
        speaker, weight = own.get("role") or own["from"], own.get("weight", 1)
        role = _ROLES.get(speaker, speaker)
        content, reasoning = (
            own.get("content", own.get("value", "")),
            own.get("reasoning_content", ""),
        )
        calls = tuple(_call(call["function"]) for call in own.get("tool_calls", ()))
        if own.keys() - _MESSAGE_KEYS or role not in ("system", "user", "assistant", "tool"):
            return []
        if not (content.strip() or calls) or reasoning.isspace() or weight not in (0, 1):
            return []
        turns.append(PlainTurn(role, content, reasoning, calls, role == "assistant" and not weight))
    roles = [turn.role for turn in turns]
    opens = roles[:1] == ["user"] or roles[:2] == ["system", "user"]
    return turns if opens and not any(a == b != "tool" for a, b in pairwise(roles)) else []


def _call(function: dict[str, Any]) -> tuple[str, Any]:
    arguments = function["arguments"]
    arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    # A typed column invents null keys, and NaN counts as one.
    if not isinstance(arguments, dict) or "null" in json.dumps(arguments, allow_nan=False):
        raise ValueError
    return function["name"], arguments


def _exchange(rest: dict[str, Any], format: str, source: Source) -> list[PlainTurn]:
    """Takes the columns that it reads out of `rest`."""
    prompts = source.columns.prompt or [name for name in _PROMPTS[format] if name in rest]
    answers = ("chosen",) if format == "preference" else source.columns.answer or _ANSWERS
    (answer,) = [rest.pop(name) for name in answers if name in rest]
    texts, system = [rest.pop(name) for name in prompts], rest.pop("system", "")
    if not texts or () in (source.columns.prompt, source.columns.answer):
        return []
    prompt = source.separator.join(text for text in texts if text.strip())
    turns = [PlainTurn("user", prompt), PlainTurn("assistant", answer)]
    return [PlainTurn("system", system), *turns] if system.strip() else turns
