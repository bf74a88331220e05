"""Hashes that show which chats are the beginning of a longer one."""

import json
from typing import Self

import numpy as np
import pyarrow as pa
import xxhash

from dataprep_assets.annotations.annotator import Annotator, ConversationShard
from dataprep_assets.annotations.ngrams import layout_columns
from dataprep_assets.cache.arrow import list_array, offsets_of
from dataprep_assets.cache.files import digest
from dataprep_assets.conversations.model import Conversation, as_json
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.recipe.source import Source, settings_of

_CUTTING = ("overlength", "truncate", "window_overlap")
"""These make no difference to a chat that is kept whole."""


class PrefixKeys(Annotator, frozen=True):
    """`whole` hashes a chat, and `prefixes` each of its beginnings.

    The chat (Hi, Hello, Bye, See you) has the prefixes (Hi), (Hi, Hello) and (Hi, Hello, Bye). One
    of them is the `whole` of the chat (Hi, Hello), which therefore adds nothing to it. Reasoning,
    train flags and the source's labelling count, since with others it would teach something else.
    """

    name = "prefixes"
    layout_columns: list[str]
    labelling: str
    trains_history: bool
    """If not, a chat teaches nothing of its beginnings, and so has no prefixes."""

    @classmethod
    def for_source(cls, recipe: Recipe, source: Source) -> Self:
        labelling = {k: v for k, v in settings_of(source, Labelling).items() if k not in _CUTTING}
        policies = (source.train.turns, source.train.terminators, source.rewritten_history)
        return cls(
            layout_columns=layout_columns(source),
            labelling=digest(labelling),
            trains_history="last" not in policies and source.format != "prompt",
        )

    def annotate(self, shard: ConversationShard) -> pa.Table:
        hashes = [self._running_hashes(conversation) for conversation in shard.conversations]
        prefixes = np.array([value for own in hashes for value in own[:-1]], np.uint64)
        columns = {
            "whole": np.array([own[-1] for own in hashes], np.uint64),
            "prefixes": list_array(prefixes, offsets_of([len(own) - 1 for own in hashes])),
        }
        return pa.table({"row": shard.rows, **columns})

    def _running_hashes(self, chat: Conversation) -> list[int]:
        """One after each message. Preference data gets one, which is no other row's prefix."""
        written = [(chat.fields or {}).get(column) for column in self.layout_columns]
        context = (self.labelling, chat.tools, chat.template_arguments, written, chat.answer_at)
        hasher, hashes = xxhash.xxh3_64(as_json(context).encode()), []
        for m in chat.messages:
            calls = [(call["name"], call["arguments"]) for call in m.tool_calls or ()]
            sorted_calls = calls and json.dumps(calls, sort_keys=True)  # Clients reorder arguments.
            said = (m.role, m.name, m.content, m.reasoning, sorted_calls, m.train, m.untrained)
            hasher.update(as_json((*said, m.images)).encode())
            hashes.append(hasher.intdigest())
        has_prefixes = hashes and self.trains_history and chat.answer_at is None
        return hashes if has_prefixes else [hasher.intdigest()]
