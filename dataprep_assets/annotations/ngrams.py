"""Text as hashes of word n-grams, in which case, spacing and punctuation do not count."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import xxhash

from dataprep_assets.annotations.hashing import Hashes
from dataprep_assets.conversations.model import Conversation, Message
from dataprep_assets.conversations.turn_order import INSTRUCTING
from dataprep_assets.conversations.values import pick
from dataprep_assets.recipe.source import Source

FEWEST_WORDS = 4
"""A shorter text is too common to show that two rows are related."""

_CJK = "\u3041-\u30fa\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
# Python's \w leaves out combining marks, which would cut Indic and Thai words to pieces.
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0e4e"
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_ASCII_WORDS = bytes(b if b > 127 or re.match(rb"[\w\n]", bytes([b])) else 32 for b in range(256))
_NOT_COMPARED = frozenset({"system", "system_prompt", "tools", "functions"})
_SPEAKER = ("role", "from")


def spaced(text: str) -> bytes:
    """Its words between spaces and line ends. In CJK scripts, each character is a word."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).casefold()
        text = _NOT_ASCII.sub(lambda run: "".join(map(_spaced, run[0])), text)
    return text.encode().lower().translate(_ASCII_WORDS)


def word_hashes(words: Sequence[bytes]) -> Hashes:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, words), np.uint64, len(words))


def words(text: str) -> Hashes:
    """A hash of each word."""
    return word_hashes(spaced(text).split())


@cache
def _spaced(character: str) -> str:
    if re.match(f"[{_CJK}]", character):
        return f" {character} "
    return character if re.match(f"[\\w{_MARKS}]", character) else " "


def ngrams(hashes: Hashes, size: int) -> Hashes:
    """A hash of each run of words. A shorter text is one run."""
    size = min(size, len(hashes))
    if not size:
        return hashes
    return np.correlate(hashes, _weights(size), "valid")


@cache
def _weights(size: int) -> Hashes:
    return np.cumprod(np.full(size, 0x9E3779B97F4A7C15, np.uint64))[::-1].astype(np.uint64)


def layout_columns(source: Source) -> list[str]:
    """The columns that a source's layout writes into the text."""
    return sorted(source.layout.columns()) if source.layout else []


def texts_in(value: Any) -> Iterator[str]:
    """The text in a value of any shape, in order, but for instructions and speakers' names."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            waiting += reversed(value)
        elif isinstance(value, dict) and str(pick(value, _SPEAKER)).lower() not in INSTRUCTING:
            speaker_keys = _SPEAKER if value.keys() & {"content", "value"} else ()
            skipped = _NOT_COMPARED.union(speaker_keys)
            waiting += reversed([item for key, item in value.items() if key not in skipped])


def is_answer(message: Message) -> bool:
    return message.role == "assistant" or (message.role == "segment" and bool(message.train))


def column_texts(conversation: Conversation, columns: Sequence[str]) -> list[str]:
    """The text of a row's laid-out columns that is in none of its messages."""
    if not (columns and (fields := conversation.fields)):
        return []
    messages = conversation.messages + (conversation.rejected or [])
    values = texts_in([fields.get(column) for column in columns])
    return [value for value in values if not any(value in m.content for m in messages)]


def compared_texts(conversation: Conversation, columns: Sequence[str]) -> list[str]:
    """What a row says, apart from its system text."""
    messages = conversation.messages + (conversation.rejected or [])
    said = [text for m in messages if m.role not in INSTRUCTING for text in m.texts()]
    return column_texts(conversation, columns) + said
