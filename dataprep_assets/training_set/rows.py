"""The rows of a build, gathered from token shards. A new kind of build is one function here."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.conversations.model import as_json
from dataprep_assets.storage.arrow import Ints, list_array, offsets_of, ragged, read_arrow
from dataprep_assets.tokenization.table import trained_mask

MASKED = -100


class Shard:
    """A token shard, mapped into memory, with its list columns as NumPy views."""

    def __init__(self, path: Path) -> None:
        self.table = read_arrow(path)
        self.lists = {n: ragged(self.table[n]) for n in ("input_ids", "trained", "token_type_ids")}


@lru_cache(maxsize=1)
def open_shards(paths: tuple[Path, ...], build: str) -> list[Shard]:
    """Kept while one build is written, so that each page is mapped once."""
    return [Shard(path) for path in paths]


@dataclass(frozen=True)
class Picks:
    """Some examples, and the rows that they form."""

    shards: Sequence[Shard]
    shard: Ints
    index: Ints
    rows: Ints

    def gather(self, column: str) -> tuple[Ints, Ints]:
        lists = [shard.lists[column] for shard in self.shards]
        runs = []
        for shard, index in zip(self.shard.tolist(), self.index.tolist(), strict=True):
            values, offsets = lists[shard]
            runs.append(values[offsets[index] : offsets[index + 1]])
        return np.concatenate(runs), offsets_of(list(map(len, runs)))


def _ids_and_labels(picks: Picks) -> tuple[Ints, Ints, Ints]:
    ids, offsets = picks.gather("input_ids")
    edges, edge_offsets = picks.gather("trained")
    mask = trained_mask(edges + np.repeat(offsets[:-1], np.diff(edge_offsets)), len(ids))
    return ids, np.where(mask, ids, np.int32(MASKED)), offsets


def _sft(picks: Picks, schema: pa.Schema, extras: Sequence[Any]) -> dict[str, pa.Array]:
    ids, labels, offsets = _ids_and_labels(picks)
    columns = {"input_ids": ids, "labels": labels, "attention_mask": np.ones(len(ids), np.int8)}
    if "token_type_ids" in schema.names:
        columns["token_type_ids"], _ = picks.gather("token_type_ids")
    return {name: list_array(values, offsets) for name, values in columns.items()}


def _packed(picks: Picks, schema: pa.Schema, extras: Sequence[Any]) -> dict[str, pa.Array]:
    ids, labels, offsets = _ids_and_labels(picks)
    lengths = np.diff(offsets).astype(np.int32)
    labels[offsets[:-1]] = MASKED  # Else one example's last token would learn the next one's first.
    positions = np.arange(len(ids), dtype=np.int32) - np.repeat(
        offsets[:-1].astype(np.int32), lengths
    )
    columns = {"input_ids": ids, "labels": labels, "position_ids": positions}
    arrays = {name: list_array(values, offsets[picks.rows]) for name, values in columns.items()}
    return arrays | {"seq_lengths": list_array(lengths, picks.rows)}


def _preference(picks: Picks, schema: pa.Schema, extras: Sequence[Any]) -> dict[str, pa.Array]:
    pairs = zip(picks.shard.tolist(), picks.index.tolist(), strict=True)
    rows = [
        json.loads(picks.shards[shard].table["preference"][index].as_py())
        | {"chat_template_kwargs": extras[shard]}
        for shard, index in pairs
    ]
    return {field.name: _typed([row[field.name] for row in rows], field.type) for field in schema}


def _typed(values: list[Any], kind: pa.DataType) -> pa.Array:
    if kind == pa.list_(pa.json_()):
        return pa.array([list(map(as_json, v)) for v in values], pa.list_(pa.string())).cast(kind)
    if kind in (pa.string(), pa.json_()):
        return pa.array([v if v is None else as_json(v) for v in values], pa.string()).cast(kind)
    return pa.array(values, kind)


COLUMNS: dict[str, Callable[[Picks, pa.Schema, Sequence[Any]], dict[str, pa.Array]]] = {
    "sft": _sft,
    "packed": _packed,
    "preference": _preference,
}
"""For each kind. `extras` holds each shard's template arguments."""

_INTS = pa.list_(pa.int32())
_TOKENS = {"input_ids": _INTS, "labels": _INTS}


def sft_schema(*, token_types: bool) -> pa.Schema:
    columns = _TOKENS | {"attention_mask": pa.list_(pa.int8())}
    return pa.schema(columns | ({"token_type_ids": _INTS} if token_types else {}))


PACKED_SCHEMA = pa.schema(_TOKENS | {"position_ids": _INTS, "seq_lengths": _INTS})


def preference_schema(shards: Sequence[Shard], *, paired: bool, arguments: bool) -> pa.Schema:
    """Messages are structs if they are all plain, else JSON, which invents no keys."""

    def anywhere(pattern: str) -> bool:
        found = (pc.any(pc.match_substring_regex(s.table["preference"], pattern)) for s in shards)
        return any(value.as_py() for value in found)

    rich = anywhere(r'"(tool_calls|reasoning_content|name|tool_call_id)": |"content": \[')
    messages = pa.list_(
        pa.json_() if rich else pa.struct({"role": pa.string(), "content": pa.string()})
    )
    columns = (
        {"chosen": messages, "rejected": messages}
        if paired
        else {"completion": messages, "label": pa.bool_()}
    )
    columns |= {"tools": pa.string()} if anywhere(r'"tools": \[') else {}
    columns |= {"chat_template_kwargs": pa.json_()} if arguments else {}
    return pa.schema({"prompt": messages} | columns)
