"""For each conversation: the hashes that find exact copies, ground truths and rival answers."""

import json
from dataclasses import replace
from typing import Self

import numpy as np
import orjson
import pyarrow as pa
import xxhash

from dataprep_assets.annotations.annotator import Annotator, ConversationShard
from dataprep_assets.annotations.ngrams import column_texts, layout_columns
from dataprep_assets.conversations.model import Conversation, Message, ToolCall, as_json
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.ids import id_text

GROUND_TRUTHS = ("ground_truth", "answer", "solution")
_TRUTH_COLUMNS = (
    *("reward_model", *GROUND_TRUTHS, "final_answer", "correct_answer", "expected_answer"),
    *("expected_output", "expected", "answers", "target", "gold", "reference", "label", "output"),
)


def truth_columns(source: Source) -> list[str]:
    """The kept columns that a reward may judge a source's prompts by, the likeliest first."""
    kept = source.keep_columns if source.format == "prompt" else ()
    return [name for truth in _TRUTH_COLUMNS for name in kept if name.split(".")[-1] == truth]


def ground_truth(conversation: Conversation, columns: list[str]) -> int:
    """A hash of the first of these that it has, or 0. `4`, `4.0` and `"4"` are one."""
    for name in columns:
        value = (conversation.fields or {}).get(name)
        if text := json.dumps(value, sort_keys=True) if type(value) is dict else id_text(value):
            return xxhash.xxh3_64_intdigest(text.encode())
    return 0


def images_hash(conversation: Conversation) -> int:
    """A hash of all its images in their order, or 0."""
    ids = "".join(image["id"] for image in conversation.images())
    return xxhash.xxh3_64_intdigest(ids.encode()) if ids else 0


class RowKeys(Annotator, frozen=True):
    """`content_high` and `content_low` are one 128-bit hash of all that a row teaches."""

    name = "keys"
    layout_columns: list[str]
    truth_columns: list[str]

    @classmethod
    def for_source(cls, recipe: Recipe, source: Source) -> Self | None:
        if recipe.dedup == "none" and not any(map(truth_columns, recipe.sources)):
            return None
        return cls(layout_columns=layout_columns(source), truth_columns=truth_columns(source))

    def annotate(self, shard: ConversationShard) -> pa.Table:
        chats = shard.conversations
        contents = (xxhash.xxh3_128_digest(_content(c, self.layout_columns)) for c in chats)
        halves = np.frombuffer(b"".join(contents), ">u8").astype(np.uint64).reshape(-1, 2)
        columns = {
            "row": shard.rows,
            "content_high": halves[:, 0],
            "content_low": halves[:, 1],
            "ground_truth": np.array([ground_truth(c, self.truth_columns) for c in chats], "u8"),
        }
        return pa.table(columns)


class RankKeys(Annotator, frozen=True):
    """Rows compete if they have the same `prompt`. Their `content` draws the lots for a tie."""

    name = "rank"
    layout_columns: list[str]

    @classmethod
    def for_source(cls, recipe: Recipe, source: Source) -> Self | None:
        return cls(layout_columns=layout_columns(source)) if source.rank else None

    def annotate(self, shard: ConversationShard) -> pa.Table:
        chats = shard.conversations
        texts = {"prompt": map(self._prompt, chats), "content": (_content(c, []) for c in chats)}
        hashes = {n: np.fromiter(map(xxhash.xxh3_64_intdigest, t), "u8") for n, t in texts.items()}
        return pa.table({"row": shard.rows, **hashes})

    def _prompt(self, chat: Conversation) -> bytes:
        asked = chat.messages[: chat.prompt_length()]
        messages = [replace(m, content=m.content.strip(), train=None) for m in asked]
        fields = {"texts": column_texts(chat, self.layout_columns)}
        return _content(replace(chat, messages=messages, fields=fields), ["texts"])


def _content(row: Conversation, columns: list[str]) -> bytes:
    """Everything that decides what a row teaches."""
    shown = [(row.fields or {}).get(column) for column in columns]
    said = (row.messages, row.rejected)
    if not row.simple or row.rejected:
        said = (_without_ids(row.messages), _without_ids(row.rejected or []) or None)
    whole = (*said, row.answer_at, row.label, row.tools, row.template_arguments, shown)
    try:
        return orjson.dumps(whole)
    except TypeError:  # An integer beyond 64 bits.
        return as_json(whole).encode()


def _without_ids(messages: list[Message]) -> list[Message]:
    """A server makes up the ids of calls. The order tells which result answers which."""
    return [
        replace(
            m,
            tool_call_id=None,
            tool_calls=m.tool_calls
            and [ToolCall(name=call["name"], arguments=call["arguments"]) for call in m.tool_calls],
        )
        if m.tool_calls or m.tool_call_id
        else m
        for m in messages
    ]
