"""`ValueKind`: the class of an unread value, whatever its key is called."""

import re
from collections.abc import Iterator
from enum import StrEnum
from typing import Any

from dataprep_assets.conversations.messages.media import is_media
from dataprep_assets.conversations.messages.roles import ROLES


class ValueKind(StrEnum):
    """Each member completes the sentence "`key` holds ..."."""

    TAG = "a tag"
    NUMBER = "a number"
    TRUE = "a flag that is set"
    FALSE = "a flag that is not set"
    PHRASE = "a few words"
    TEXT = "text"
    LONG_TEXT = "a long text"
    MESSAGES = "messages"
    CALLS = "tool calls"
    TOOLS = "tool definitions"
    ARGUMENTS = "what may be the call's arguments"
    SCHEMA = "what may be the tool's parameters"
    CHOICES = "the choices of a question"
    MEDIA = "an image, a sound or a video"
    ROLE = "the role of a speaker"
    CALL_ID = "the id that ties a result to its call"
    CUT_OFF = "a sign that the answer was cut off"
    FAILED = "a mark that the answer failed"
    TRANSCRIPT = "a chat, which is trained as raw text"
    COUNTED_FROM_ONE = "an index past the last choice, so it may count from 1 and not from 0"


LONG = 200
"""The characters from which a text is no title or description any more."""

_SET = "true yes on 1 1.0 good desirable keep include correct chosen accepted thumbs_up upvote"
_NOT_SET = """false no off 0 0.0 -1 bad undesirable skip drop exclude ignore incorrect rejected
    thumbs_down downvote"""
_FLAGS = {
    **dict.fromkeys(_SET.split(), ValueKind.TRUE),
    **dict.fromkeys(_NOT_SET.split(), ValueKind.FALSE),
}
_CUT_OFF = frozenset({"length", "max_tokens", "max_output_tokens", "content_filter"})
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")
_TAG = re.compile(
    r"[\w./:@#+=%&?~|-]*[\w/=]|\d[\d\s:/.,+-]*(\w{1,4})?|([A-Z][\w.'-]*,? ?){1,4}(?<!\.)"
)
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
_SENTENCE_ENDS = tuple(".?!:\u3002\uff1f\uff01")
_SPEAKERS = ("role", "from", "speaker", "author", "sender")
_ARGUMENTS = frozenset({"arguments", "args", "input"})
_SCHEMAS = frozenset({"parameters", "input_schema", "inputSchema"})


def scalar_kind(value: Any) -> ValueKind:
    """`"gpt-4o"` is a tag, `"use a pan"` a phrase, and `"Use a pan."` text."""
    if is_media(value):
        return ValueKind.MEDIA
    if not isinstance(value, str):
        return _FLAGS.get(str(value).lower(), ValueKind.NUMBER)
    text = value.strip()
    if len(text) > LONG:
        return ValueKind.TAG if text.isascii() and " " not in text else ValueKind.LONG_TEXT
    if (lower := text.lower()) in _FLAGS:
        return _FLAGS[lower]
    if lower in _CUT_OFF:
        return ValueKind.CUT_OFF
    if lower in ROLES:
        return ValueKind.ROLE
    if _NUMBER.fullmatch(lower):
        return ValueKind.NUMBER
    words = len(text.split()) + (0 if text.isascii() else len(_UNSPACED.findall(text)) // 4)
    if words > 4 or text.endswith(_SENTENCE_ENDS):
        return ValueKind.TEXT
    spaced_or_one_word = words == len(text.split())
    return ValueKind.TAG if spaced_or_one_word and _TAG.fullmatch(text) else ValueKind.PHRASE


def structure_kind(value: list[Any] | dict[str, Any]) -> ValueKind | None:
    """What an object, or the first of a list of them, is shaped like."""
    first = value[0] if isinstance(value, list) else value
    if not isinstance(first, dict):
        return None
    if len(first) > 1 and any(str(first.get(key)).lower() in ROLES for key in _SPEAKERS):
        said = (item for key, item in first.items() if key not in _SPEAKERS)
        if first.keys() & {"content", "value", "text", "parts", "tool_calls"} or any(
            isinstance(item, str) and " " in item for item in said
        ):
            return ValueKind.MESSAGES
    function = first["function"] if isinstance(first.get("function"), dict) else first
    if "name" in function and function.keys() & _ARGUMENTS:
        return ValueKind.CALLS
    if "name" in function and function.keys() & _SCHEMAS:
        return ValueKind.TOOLS
    return ValueKind.MEDIA if isinstance(first.get("bytes"), bytes) else None


def strings_in(value: Any) -> Iterator[str]:
    """The strings in a value of any shape, but for roles, types and ids."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value.strip()
        elif isinstance(value, list):
            waiting += value
        elif isinstance(value, dict):
            waiting += (v for key, v in value.items() if key not in (*_SPEAKERS, "type", "id"))
