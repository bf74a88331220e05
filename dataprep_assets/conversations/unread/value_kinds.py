"""`ValueKind`: the class of an unread value, whatever its key is called."""

import re
from collections.abc import Iterator
from enum import StrEnum
from typing import Any

from dataprep_assets.conversations.messages.media import is_media
from dataprep_assets.conversations.messages.roles import ROLES, SPEAKER_KEYS


class ValueKind(StrEnum):
    """Each member completes the sentence "`key` holds ...". The most telling come first."""

    FAILED = "a mark that the answer failed"
    MASK = "what may be a loss mask"
    HELD_OUT = "a mark that the row is held out"
    COUNTED_FROM_ONE = "an index past the last choice, so it may count from 1 and not from 0"
    TRANSCRIPT = "a chat, which would be trained as raw text"
    BESIDE_TEXT = "what may make `text` one half of a chat"
    MESSAGES = "messages"
    CALLS = "tool calls"
    TOOLS = "tool definitions"
    ARGUMENTS = "what may be the call's arguments"
    SCHEMA = "what may be the tool's parameters"
    CALL_ID = "the id that ties a result to its call"
    MEDIA = "an image, a sound or a video"
    PROSE = "text"
    CHOICES = "what may be the choices of a question"
    FLAG_LIST = "a flag or weight for each turn"
    FLAG = "a flag"
    LIST = "a list"
    TRAINING = "the name of the training split"
    TAG = "a tag"
    NUMBER = "a number"


_LONG = 200
"""The characters from which a text is no name or list of tags any more."""
_SET = "true yes on 1 1.0 good desirable keep include correct chosen accepted thumbs_up upvote"
_NOT_SET = """false no off 0 0.0 -1 bad undesirable skip drop exclude ignore incorrect rejected
    thumbs_down downvote"""
_FLAGS = dict.fromkeys(_SET.split(), True) | dict.fromkeys(_NOT_SET.split(), False)
_HELD_OUT = "test testing validation valid val dev eval evaluation holdout heldout held_out"
_WORDS = {
    **dict.fromkeys(_FLAGS, ValueKind.FLAG),
    **dict.fromkeys(("train", "training"), ValueKind.TRAINING),
    **dict.fromkeys(_HELD_OUT.split(), ValueKind.HELD_OUT),
}
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
_SENTENCE_ENDS = tuple(".?!:\u3002\uff1f\uff01\u0964\u061f\u06d4")
_NAME = re.compile(
    r"([A-Z][\w&'-]*,? )+[A-Z][\w.]{0,3}\.|(\w{1,3}\.){2,}|Mozilla/.*"
    r"|[\d. ]+|(?=.*\d{4})(?=.*\d:\d\d).{,44}"
)
"""`Acme Inc.`, `U.S.`, a browser's name for itself, and dates."""
_ARGUMENTS = frozenset({"arguments", "args", "input"})
_SCHEMAS = frozenset({"parameters", "input_schema", "inputSchema"})


def flag_in(value: Any) -> bool | None:
    """What a flag says, be it a boolean, a 0 or 1, or a word such as `keep`."""
    return _FLAGS.get(str(value).strip().lower())


def scalar_kind(value: Any) -> ValueKind:
    """`"gpt-4o"` and `"late delivery"` are tags, and `"Use a pan."` is prose."""
    if is_media(value):
        return ValueKind.MEDIA
    text = str(value).strip()
    if kind := _WORDS.get(lower := text.lower()):
        return kind
    if not isinstance(value, str) or _NUMBER.fullmatch(lower):
        return ValueKind.NUMBER
    return ValueKind.PROSE if _is_prose(text) else ValueKind.TAG


def _is_prose(text: str) -> bool:
    """A sentence, several lines, or five words between commas that are no name and no date."""
    if text.endswith(_SENTENCE_ENDS) or "\n" in text:
        return not _NAME.fullmatch(text)
    if not text.isascii() and len(_UNSPACED.findall(text)) > 12:
        return True
    if text.count(" ") < 4 or _NAME.fullmatch(text):
        return False
    clauses = ([w for w in part.split() if not w[0].isdigit()] for part in re.split("[,;|>]", text))
    return len(text) > _LONG or any(len(c) > 4 and sum(map(_is_common, c)) > 2 for c in clauses)


def has_several_words(text: str) -> bool:
    """As `be terse` and `users(id,name)` have, and `Ann Lee` and `gpt-4o` have not."""
    spaced = re.search(r"\S[\s,;|(]+\S", text.strip()) and not text.istitle()
    return bool(spaced) or len(_UNSPACED.findall(text)) > 3


def _is_common(word: str) -> bool:
    return word == word.lower() or (word.isupper() and len(word) > 3)


def structure_kind(value: list[Any] | dict[str, Any]) -> ValueKind | None:
    """What an object, or the first of a list of them, is shaped like."""
    first = value[0] if isinstance(value, list) else value
    if not isinstance(first, dict):
        return None
    if len(first) > 1 and any(str(first.get(key)).lower() in ROLES for key in SPEAKER_KEYS):
        said = (item for key, item in first.items() if key not in SPEAKER_KEYS)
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
            waiting += (v for key, v in value.items() if key not in (*SPEAKER_KEYS, "type", "id"))
