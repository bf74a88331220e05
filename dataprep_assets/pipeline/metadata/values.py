"""The values that metadata can hold, besides numbers, plain text and paths."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa


@dataclass(frozen=True)
class Table:
    """Its cells are shown as plain text. One without rows is not shown."""

    rows: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Markdown:
    """Users' text may stand in it only inside a fence."""

    text: str


@dataclass(frozen=True)
class Link:
    url: str


@dataclass(frozen=True)
class TableShape:
    """An asset's number of rows, and its columns' types."""

    rows: int
    columns: Mapping[str, str]

    @classmethod
    def of(cls, rows: int, schema: pa.Schema) -> "TableShape":
        return cls(rows, {field.name: str(field.type) for field in schema})


Metadata = dict[str, int | float | str | Path | Link | Table | Markdown | TableShape]


def totals_by_code(title: str, counts: Mapping[str, int]) -> Metadata:
    """A total and a figure for each code, so that each plots over time."""
    return {title: sum(counts.values())} | {
        f"{title}: {code}": n for code, n in counts.items() if n
    }


COLUMN_DESCRIPTIONS = {
    "row": "The row's number in its file, from 1.",
    "record": "The record's number among those that its row gave, from 0.",
    "records": "How many records its row gave.",
    "part": "The example's number among those of its row, from 0.",
    "trained": "The start and end of each trained span.",
    "length": "Tokens before cutting.",
    "tokens": "Tokens after cutting.",
    "trained_tokens": "Tokens that the loss falls on.",
    "ending": "Whether its trained turns end in a stop token.",
    "checksum": "Of its ids, taken when they were seen to spell its text.",
    "trainer_columns": "The columns of a prompt or of preference data, as JSON.",
    "reason": "Why it was left out, if it was.",
    "detail": "What was wrong with it.",
    "cause": "The fields that its detail was written from, as JSON.",
    "labels": "The ids that are trained, and -100 elsewhere.",
    "position_ids": "Each token's position in its own example.",
    "seq_lengths": "The length of each example in the pack.",
}
