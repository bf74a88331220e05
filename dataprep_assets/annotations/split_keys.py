"""Split keys, and the hashes of questions and answers by which a held-out row's twins are found."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Self

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from dataprep_assets.annotations.annotator import Annotator, ConversationShard
from dataprep_assets.annotations.ngrams import (
    FEWEST_WORDS,
    column_texts,
    is_answer,
    layout_columns,
    spaced,
)
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.conversations.turn_order import INSTRUCTING
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.ids import id_text

_PUNCTUATION = b' \t\n\r\v\f.,;:!?"'
_OTHER_PUNCTUATION = re.compile("[。、¿¡“”„«»「」،؟।\u2028\u2029\x85]")
_BETWEEN_DIGITS = re.compile(rb"(\d)([.:]|[\s,;]+)(?=\d)")
_MARKS = {b".": b"\x01", b":": b"\x02"}
_LISTS = {
    "parts": pa.uint64(),
    "exchanges": pa.uint64(),
    "sizes": pa.int32(),
    "images": pa.uint64(),
}


class SplitKeys(Annotator, frozen=True):
    """`split_key` decides a row's side. It hashes the `split_by` value if the row is `grouped`.

    In the other columns, case, spacing and sentence punctuation do not count:

        system     the system text
        prompt     all the questions
        parts      each question, and each run of them from the start, that could be a prompt
        exchanges  each question with its trained answer, whose length is in `sizes`
        images     each image. A question about other images is another question.
    """

    name = "splits"
    split_by: str | None
    layout_columns: list[str]

    @classmethod
    def for_source(cls, recipe: Recipe, source: Source) -> Self:
        return cls(split_by=source.split_by, layout_columns=layout_columns(source))

    def annotate(self, shard: ConversationShard) -> pa.Table:
        chats = shard.conversations
        groups = [id_text((chat.fields or {}).get(self.split_by or "")) for chat in chats]
        keys = (
            f"group {group}" if group else f"text {_opening(chat)}"
            for group, chat in zip(groups, chats, strict=True)
        )
        contents = [_Content.of(chat, self.layout_columns) for chat in chats]
        columns = {
            "row": shard.rows,
            "split_key": np.array([xxh3_64_intdigest(key.encode()) for key in keys], np.uint64),
            "grouped": np.array(list(map(bool, groups)), bool),
        }
        for name in ("system", "prompt", *_LISTS):
            kind = pa.list_(_LISTS[name]) if name in _LISTS else pa.uint64()
            columns[name] = pa.array([getattr(content, name) for content in contents], kind)
        return pa.table(columns)


def _opening(conversation: Conversation) -> str:
    """The first image, user message or run of untrained segments, or else all the text.

    Any change here would move rows that earlier builds held out into training.
    """
    if images := conversation.images():
        return f"image {images[0]['id']}"
    said = [m for m in conversation.messages if m.role not in INSTRUCTING]
    asked = next(([m] for m in said if m.role == "user"), None)
    runs = (list(run) for train, run in groupby(said, lambda m: m.train) if train is False)
    text = "".join(m.content for m in asked or next(runs, said))
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@dataclass(slots=True)
class _Content:
    system: int
    prompt: int = 0
    parts: list[int] = field(default_factory=list)
    exchanges: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    images: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, chat: Conversation, columns: list[str]) -> Self:
        system = "".join(m.content for m in chat.messages if m.role in INSTRUCTING)
        content, exchanges = cls(xxh3_64_intdigest(_question(system))), [*_exchanges(chat, columns)]
        ids = [image["id"].encode() for image in chat.images()]
        content.images, about, telling = list(map(xxh3_64_intdigest, ids)), b"".join(ids), False
        for question, answer in exchanges:
            asked = _question(question) + about
            own = xxh3_64_intdigest(asked)
            content.prompt = xxh3_64_intdigest(asked, content.prompt)
            if len(exchanges) > 1:
                # A greeting is part of many chats, and makes none of them a twin.
                long = len(spaced(question[:200]).split()) >= FEWEST_WORDS
                telling |= long
                content.parts += [own] * long + [content.prompt] * telling
            said = _folded(answer).translate(None, _PUNCTUATION)
            if said and (exchange := xxh3_64_intdigest(said, own)) not in content.exchanges:
                content.exchanges.append(exchange)
                content.sizes.append(len(said))
        return content


def _exchanges(chat: Conversation, columns: list[str]) -> Iterator[tuple[str, str]]:
    """Each question, with all that is trained before the next. Raw text is one question."""
    asked = column_texts(chat, columns)
    answered: list[str] | None = None
    for message in chat.messages:
        if is_answer(message):
            answered = answered or []
            answered += message.texts() if message.train is not False else ()
        elif message.role not in INSTRUCTING and message.role != "tool":
            if answered is not None:
                yield " ".join(asked), "".join(answered)
                asked, answered = [], None
            asked.append(message.content)
    yield " ".join(asked or answered or ()), "".join(answered or ())


def _folded(text: str) -> bytes:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'").replace("‘", "'")
        text = _OTHER_PUNCTUATION.sub(" ", text)
    return text.encode().lower()


def _question(text: str) -> bytes:
    """`7 + 3?` is `7+3`, but neither `7 - 3` nor `7.3` is `73`."""
    marked = _BETWEEN_DIGITS.sub(lambda m: m[1] + _MARKS.get(m[2], b"\x03"), _folded(text))
    return marked.replace(b"!=", b"\x04").translate(None, _PUNCTUATION)
