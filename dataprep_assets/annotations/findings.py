"""The findings annotator: each screen's matches in a conversation, and the recipe's action."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.annotations.annotator import Annotator, ConversationShard
from dataprep_assets.annotations.ngrams import layout_columns
from dataprep_assets.cache.arrow import flat, to_numpy
from dataprep_assets.conversations.shard_redaction import REDACTED
from dataprep_assets.conversations.shard_texts import texts_of
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.screening.model import Screen
from dataprep_assets.screening.scan import scan
from dataprep_assets.screening.sensitive_values import SCREEN_OF

SCHEMA = pa.schema(
    {
        "row": pa.int64(),
        "record": pa.int32(),
        "screen": pa.string(),
        "kind": pa.string(),
        "message": pa.int32(),
        "action": pa.string(),
    }
)
_Finding = tuple[int, int, str, str, str]
"""A position in the shard, a message or -1, a screen, a kind and an action."""


class Findings(Annotator, frozen=True):
    """One line for each kind of finding in a message, so a row has any number of lines.

        row  screen         kind     message  action
        7    personal_data  email    0        redact
        7    boilerplate    refusal  1        flag

    It reads the stored text. So a value that a redaction has left behind is flagged like any other.
    """

    name = "findings"
    actions: dict[str, str]
    """For each screen that is not skipped, `drop` or `flag`."""
    columns: list[str]
    """The kept columns that are trained on: a layout's, and all of a prompt's."""
    allowed: list[str]

    @classmethod
    def for_source(cls, recipe: Recipe, source: Source) -> Self | None:
        actions = {
            screen: "drop" if action == "drop" else "flag"
            for screen, action in source.screen.actions.items()
            if action != "skip"
        }
        columns = [
            *layout_columns(source),
            *(source.keep_columns if source.format == "prompt" else ()),
        ]
        allowed = sorted(source.screen.allowed)
        return cls(actions=actions, columns=columns, allowed=allowed) if actions else None

    def annotate(self, shard: ConversationShard) -> pa.Table:
        table = shard.table
        rows, records = to_numpy(table["row"]), to_numpy(table["record"])
        kept = to_numpy(table["reason"].is_null())
        found = sorted({*self._in_text(table), *_redacted(table)})
        lines = [
            (rows[at], records[at], screen, kind, None if message < 0 else message, action)
            for at, message, screen, kind, action in found
            if kept[at]
        ]
        return pa.table(list(zip(*lines, strict=True)), SCHEMA) if lines else SCHEMA.empty_table()

    def summary(self, source: Source, tables: Iterable[pa.Table]) -> dict[str, Any]:
        counts = {screen.value: Counter[str]() for screen in Screen}
        for table in tables:
            columns = (table[name].to_pylist() for name in ("screen", "action", "row", "record"))
            for screen, action, *_ in set(zip(*columns, strict=True)):
                counts[screen][action] += 1
        return {
            "findings": {name: dict(sorted(own.items())) for name, own in counts.items() if own}
        }

    def drops(self, table: pa.Table) -> set[int]:
        """The positions of the conversations that a screen leaves out."""
        return {at for at, *_, action in self._in_text(table) if action == "drop"}

    def _in_text(self, table: pa.Table) -> Iterator[_Finding]:
        texts = texts_of(table, self.columns)
        for screen, (index, kind) in scan(texts, self.actions, frozenset(self.allowed)):
            position, message = int(texts.rows[index]), int(texts.messages[index])
            yield position, message, screen.value, kind, self.actions[screen]


def _redacted(table: pa.Table) -> Iterator[_Finding]:
    if REDACTED.name in table.column_names:
        lists = flat(table[REDACTED.name])
        positions = pc.list_parent_indices(lists).to_pylist()
        for position, value in zip(positions, lists.flatten().to_pylist(), strict=True):
            kind, message = value["kind"], value["message"]
            yield (
                position,
                -1 if message is None else message,
                SCREEN_OF[kind].value,
                kind,
                "redact",
            )
