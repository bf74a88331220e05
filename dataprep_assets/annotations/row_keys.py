"""For each conversation: the key that decides its split, and the hash that finds exact copies."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import Any, Self

import numpy as np
import orjson
import pyarrow as pa
import xxhash

from dataprep_assets.annotations.annotator import Annotator, ConversationShard
from dataprep_assets.annotations.ngrams import layout_columns, normalized
from dataprep_assets.cache.arrow import to_numpy
from dataprep_assets.conversations.model import Conversation, Message, ToolCall, as_json
from dataprep_assets.conversations.turn_order import INSTRUCTING
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.ids import id_text


class RowKeys(Annotator, frozen=True):
    """`split_key` keeps rows in one split. `content_high` and `content_low` are one 128-bit hash.

    Two rows that ask "What is 2+2?" and "what is  2+2?" share a split key, whatever they answer.
    They share the content hash only if all that they teach is the same.
    """

    name = "keys"
    split_by: str | None
    layout_columns: list[str]

    @classmethod
    def for_source(cls, recipe: Recipe, source: Source) -> Self | None:
        if recipe.dedup == "none" and not recipe.has_validation:
            return None
        return cls(split_by=source.split_by, layout_columns=layout_columns(source))

    def annotate(self, shard: ConversationShard) -> pa.Table:
        split_keys, contents, grouped = [], [], []
        for conversation in shard.conversations:
            fields = conversation.fields or {}
            group = id_text(fields.get(self.split_by)) if self.split_by else ""
            split_key = f"group {group}" if group else f"text {normalized(_opening(conversation))}"
            grouped.append(bool(group))
            split_keys.append(xxhash.xxh3_64_intdigest(split_key.encode()))
            contents.append(xxhash.xxh3_128_digest(_content(conversation, self.layout_columns)))
        halves = np.frombuffer(b"".join(contents), ">u8").astype(np.uint64).reshape(-1, 2)
        columns = {
            "row": shard.rows,
            "split_key": np.array(split_keys, np.uint64),
            "grouped": np.array(grouped, bool),
            "content_high": halves[:, 0],
            "content_low": halves[:, 1],
        }
        return pa.table(columns)

    def summary(self, source: Source, tables: Iterable[pa.Table]) -> dict[str, Any]:
        if self.split_by and not any(to_numpy(table["grouped"]).any() for table in tables):
            raise RecipeError(
                f"No row of `{source.name}` has the `split_by` column `{self.split_by}`."
            )
        return {}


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


def _opening(conversation: Conversation) -> str:
    """The first user message, or else the first run of untrained segments, or else all the text."""
    said = [m for m in conversation.messages if m.role not in INSTRUCTING]
    asked = next(([m] for m in said if m.role == "user"), None)
    runs = (list(run) for train, run in groupby(said, lambda m: m.train) if train is False)
    return "".join(m.content for m in asked or next(runs, said))
