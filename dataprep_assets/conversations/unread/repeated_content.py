"""Repeated content: unread values that the row's conversation holds already."""

import re
from functools import cached_property
from typing import Any
from zlib import crc32

from dataprep_assets.conversations.model import Conversation
from dataprep_assets.conversations.unread.value_kinds import strings_in

_SHORT = 20
_DISTINCTIVE = re.compile(r"\d+|[^\W\d_]{4,}")


class ChatText:
    """A conversation, as what an unread value may repeat or explain."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._messages = conversation.messages + (conversation.rejected or [])

    @cached_property
    def _texts(self) -> set[str]:
        said = [[m.content, m.reasoning, m.tool_calls] for m in self._messages]
        return set(strings_in([said, self._conversation.tools]))

    @cached_property
    def _text(self) -> str:
        return "\n".join(self._texts)

    def _holds(self, text: str, *, whole: bool) -> bool:
        """A short text occurs in any other by chance, so it has to be a whole text, or words."""
        if not text or text in self._texts:
            return True
        if "</think>" in text:
            pieces = text.removeprefix("<think>").split("</think>", 1)
            return all(piece.strip() in self._text for piece in pieces)
        if text not in self._text or len(text) > _SHORT:
            return text in self._text
        return not whole and bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", self._text))

    @cached_property
    def call_ids(self) -> set[str | None]:
        ids = {call.get("id") for m in self._messages for call in m.tool_calls or ()}
        return ids | {message.tool_call_id for message in self._messages}

    def _last(self, role: str) -> str:
        messages = reversed(self._conversation.messages)
        return next((m.content.strip() for m in messages if m.role == role), "")

    def repeats(self, value: Any, *, whole: bool = False) -> bool:
        """Whether the value adds nothing: it is part of the chat, or the chat in a template."""
        if all(self._holds(text, whole=whole) for text in strings_in(value)):
            return True
        ends = (self._last("user").partition("\n")[0], self._last("assistant"))
        return isinstance(value, str) and all(end and end in value for end in ends)

    def rephrases(self, text: str) -> bool:
        """Whether it is one of the messages in other markup, as HTML is beside its Markdown."""
        bare = _bare(text)
        return bool(bare) and any(bare == _bare(message.content) for message in self._messages)

    def draws_on(self, text: str) -> bool:
        """Whether most of what the answer adds to the prompt stands in this text."""
        asked = " ".join(m.content for m in self._messages if m.role != "assistant")
        added = _distinctive(self._last("assistant")) - _distinctive(asked)
        return len(added & _distinctive(text)) * 2 > len(added)

    def hash_with(self, text: str) -> int:
        return crc32((text + self._last("assistant")).encode(errors="replace"))

    def answers_with(self, word: Any) -> bool:
        """Whether the answer is this word, or begins with it."""
        first = re.match(r"[^\W\d]+", self._last("assistant"))
        return bool(first and isinstance(word, str) and first[0].lower() == word.lower())

    def chooses_among(self, count: int) -> bool:
        """Whether the answer is only an index or a letter."""
        answer = self._last("assistant")
        return answer in map(str, range(count + 1)) or answer in map(chr, range(65, 65 + count))


def _bare(text: str) -> str:
    return re.sub(r"<[^<>]*>|\W", "", text)


def _distinctive(text: str) -> set[str]:
    return set(_DISTINCTIVE.findall(text.lower()))
