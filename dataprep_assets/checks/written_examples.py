"""A build's data files read back: a few numbers for each example, and what no build may hold."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from dataprep_assets.annotations.hashing import splitmix64
from dataprep_assets.builds.kinds import kind_of
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.cache.arrow import Flags, Ints, offsets_of, ragged
from dataprep_assets.checks.verdicts import Offender
from dataprep_assets.tokenization.checksums import checksums

IGNORED = -100
"""The label that trainers leave out of the loss."""

EXAMPLE = np.dtype(
    [
        *[(name, np.int64) for name in ("index", "content", "spans")],
        *[(name, np.int32) for name in ("offset", "length", "trained_tokens")],
    ]
)
"""`content` is a checksum of its ids or its messages, and `spans` one of where it is trained."""


@dataclass
class Written:
    examples: NDArray[np.void]
    faults: list[Offender] = field(default_factory=list)


def read_written(table: pa.Table, name: str, first: int, manifest: Manifest) -> Written:
    """One data file, whose rows are those from the `first` of its split on."""
    found, faults, row = [np.zeros(0, EXAMPLE)], [], 0
    for batch in (batch for batch in table.to_batches() if len(batch)):
        if kind_of(manifest).tokenized:
            examples, flaws = _token_examples(batch, manifest)
        else:
            examples, flaws = _message_examples(batch, manifest), []
        examples["index"] += first + row
        found.append(examples)
        faults += [Offender(file=name, row=row + at + 1, detail=detail) for at, detail in flaws]
        row += len(batch)
    return Written(np.concatenate(found), faults)


def span_checksums(edges: Ints, offsets: Ints) -> Ints:
    """For each example, a checksum of the positions at which training starts or stops.

    An edge that is listed twice cancels, so `[3, 5, 5, 6]` and `[3, 6]` have the same one.
    """
    running = np.concatenate([np.zeros(1, np.uint64), np.bitwise_xor.accumulate(splitmix64(edges))])
    return np.asarray(running[offsets[1:]] ^ running[offsets[:-1]]).view(np.int64)


def message_columns(manifest: Manifest) -> tuple[str, ...]:
    """Beside a prompt, a column with one of the other names is a kept one."""
    answers = ("chosen", "rejected", "completion", "label") if manifest.kind == "preference" else ()
    return ("prompt", "tools", *answers)


def message_checksum(row: Mapping[str, Any], manifest: Manifest) -> int:
    text = json.dumps([row.get(name) for name in message_columns(manifest)], sort_keys=True)
    return xxh3_64_intdigest(text.encode()) >> 1


def _parsed_rows(batch: pa.RecordBatch, manifest: Manifest) -> list[dict[str, Any]]:
    """The message columns as a trainer gets them, with their JSON parsed."""
    rows = batch.select(
        [n for n in message_columns(manifest) if n in batch.schema.names]
    ).to_pylist()
    for row in rows:
        for name, value in row.items():
            if name == "tools" and isinstance(value, str):
                row[name] = json.loads(value)
            elif batch.schema.field(name).type == pa.list_(pa.json_()) and value:
                row[name] = [json.loads(message) for message in value]
    return list(rows)


def _message_examples(batch: pa.RecordBatch, manifest: Manifest) -> NDArray[np.void]:
    examples = np.zeros(len(batch), EXAMPLE)
    examples["index"] = np.arange(len(batch))
    examples["content"] = [message_checksum(row, manifest) for row in _parsed_rows(batch, manifest)]
    return examples


def _token_examples(
    batch: pa.RecordBatch, manifest: Manifest
) -> tuple[NDArray[np.void], list[tuple[int, str]]]:
    """Also returns what is wrong, and with which row of the batch."""
    lists = {name: ragged(batch[name]) for name in batch.schema.names if name != "images"}
    ids, rows = lists["input_ids"]
    lengths, counts = lists.pop("seq_lengths", (np.diff(rows), np.arange(len(rows))))
    bounds = offsets_of(lengths)
    if (
        any(column.null_count or column.values.null_count for column in batch.columns)
        or not all(np.array_equal(offsets, rows) for _, offsets in lists.values())
        or not np.array_equal(bounds[counts], rows)
        or lengths.min(initial=1) < 1
    ):
        return np.zeros(0, EXAMPLE), [(0, "near it, lists are null, empty or of unequal lengths")]

    starts, trained = bounds[:-1], lists["labels"][0] != IGNORED
    examples = np.zeros(len(lengths), EXAMPLE)
    examples["index"] = np.repeat(np.arange(len(batch)), np.diff(counts))
    examples["offset"], examples["length"] = starts - rows[examples["index"]], lengths
    content = checksums(ids, bounds)
    if "token_type_ids" in lists:
        content += splitmix64(checksums(lists["token_type_ids"][0], bounds))
    examples["content"] = content.view(np.int64)
    edges, offsets = _edges(trained, bounds)
    examples["spans"] = span_checksums(edges, offsets)
    sizes = offsets_of(edges[1::2] - np.maximum(edges[::2], 1))
    examples["trained_tokens"] = np.diff(sizes[offsets // 2])

    columns = {name: values for name, (values, _) in lists.items()}
    flaws = [
        (row, detail)
        for positions, detail in _flaws(columns, trained, bounds, manifest)
        for row in np.unique(np.searchsorted(rows, positions, "right") - 1).tolist()
    ]
    for row in np.flatnonzero(np.diff(rows) > manifest.max_length).tolist():
        flaws.append((row, f"it is longer than {manifest.max_length:,} tokens"))
    for row in examples["index"][examples["trained_tokens"] == 0].tolist():
        flaws.append((row, "an example has no label"))
    return examples, sorted(flaws)


def _edges(trained: Flags, bounds: Ints) -> tuple[Ints, Ints]:
    """Where each example's trained runs start and end, counted from its first token."""
    changes = np.flatnonzero(trained[1:] != trained[:-1]) + 1
    owner = np.searchsorted(bounds, changes, "right") - 1
    inside = changes != bounds[owner]
    opening, closing = np.flatnonzero(trained[bounds[:-1]]), np.flatnonzero(trained[bounds[1:] - 1])
    owner = np.concatenate([opening, owner[inside], closing])
    edges = np.concatenate([bounds[opening], changes[inside], bounds[closing + 1]]) - bounds[owner]
    counts = np.bincount(owner, minlength=len(bounds) - 1)
    return edges[np.argsort(owner, kind="stable")], offsets_of(counts)


def _flaws(
    columns: dict[str, Ints], trained: Flags, bounds: Ints, manifest: Manifest
) -> Iterator[tuple[Ints, str]]:
    """The tokens that break each rule."""
    ids, starts = columns["input_ids"], bounds[:-1]
    unknown = ids.view(np.uint32) >= manifest.tokenizer.vocab_size
    yield np.flatnonzero(unknown), "it has an id that the tokenizer lacks"
    yield np.flatnonzero(trained & (columns["labels"] != ids)), "a label is not its token's id"
    if "attention_mask" in columns:
        yield np.flatnonzero(columns["attention_mask"] != 1), "its `attention_mask` hides a token"
    if "position_ids" in columns:
        steps = np.diff(columns["position_ids"], prepend=np.int32(0))
        steps[starts] = columns["position_ids"][starts] + 1
        yield np.flatnonzero(steps != 1), "its `position_ids` do not count each example from 0"
        yield starts[trained[starts]], "one example would learn the start of the next"
