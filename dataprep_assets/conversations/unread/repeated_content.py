"""Repeated content: unread values that the row's conversation holds already."""

import re
from functools import cached_property
from typing import Any

from dataprep_assets.conversations.model import Conversation
from dataprep_assets.conversations.unread.value_kinds import strings_in

_SHORT = 20
_PREAMBLE_WORDS = 50
"""What a template may add to a chat, beside two words for each message."""


class ChatText:
    """A conversation, as what an unread value may repeat or belong to."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._messages = conversation.messages + (conversation.rejected or [])

    @cached_property
    def _text(self) -> str:
        said = [text for m in self._messages for text in (m.reasoning, m.content) if text]
        calls = [message.tool_calls for message in self._messages]
        return "\n".join((*said, *strings_in([calls, self._conversation.tools])))

    @cached_property
    def _words(self) -> str:
        return _bare(self._text)

    @cached_property
    def answer(self) -> str:
        messages = reversed(self._conversation.messages)
        return next((m.content.strip() for m in messages if m.role == "assistant"), "")

    @cached_property
    def parallel_call_ids(self) -> set[str | None]:
        """Only among several calls at once does an id say more than a result's place does."""
        calls = [message.tool_calls or () for message in self._messages]
        ids = {call.get("id") for some in calls for call in some}
        ids |= {message.tool_call_id for message in self._messages}
        return ids if any(len(some) > 1 for some in calls) else set()

    def repeats(self, value: Any) -> bool:
        """Whether the chat holds all its texts, if perhaps in other markup."""
        return all(map(self._holds, strings_in(value)))

    def _holds(self, text: str) -> bool:
        """A short text occurs in any other by chance, so it has to stand there as whole words."""
        telling = len(text) > _SHORT or not text.isascii()
        return (telling and text in self._text) or _bare(text) in self._words

    def is_rendered_as(self, text: str) -> bool:
        """Whether the text is the chat in some template."""
        words, lines = _bare(text), self._text.split("\n")
        added = words.count(" ") - self._words.count(" ") - 2 * len(self._messages)
        return added <= _PREAMBLE_WORDS and all(_bare(line) in words for line in lines)

    def has_turns(self, count: int) -> bool:
        """Whether it has so many messages, with or without its system text, or so many answers."""
        roles = [message.role for message in self._conversation.messages]
        return count in (len(roles), len(roles) - roles.count("system"), roles.count("assistant"))

    def answers_with(self, word: Any) -> bool:
        """Whether the answer is this word, or begins with it."""
        first = re.match(r"[^\W\d]+", self.answer)
        return bool(first and isinstance(word, str) and first[0].lower() == word.lower())

    def chooses_among(self, count: int) -> bool:
        """Whether the answer is only an index or a letter."""
        return self.answer in (*map(str, range(count + 1)), *map(chr, range(65, 65 + count)))


def _bare(text: str) -> str:
    """Its words in lower case, without tags, with a space before and after each."""
    words = re.findall(r"\w+", re.sub(r"<[/|]?[\w|]+>", " ", text).lower())
    return " ".join(("", *words, ""))
