"""Other forms of a build, under `exports/`. A new one is a function and an entry in `EXPORTS`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dataprep_assets.conversations.model import Conversation, as_json, from_table
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.storage.arrow import list_array, ragged, read_arrow
from dataprep_assets.storage.store import ArrowFile
from dataprep_assets.tokenization.template.dialect import Dialect
from dataprep_assets.training_set.arranging import Arrangement
from dataprep_assets.training_set.pool import Pool
from dataprep_assets.training_set.rows import MASKED
from dataprep_assets.training_set.writing import Target, describe_splits, write_stream


@dataclass(frozen=True)
class Written:
    """A build whose splits are on disk."""

    recipe: Recipe
    target: Target
    data: dict[str, list[ArrowFile]]
    pool: Pool
    splits: dict[str, Arrangement]
    pad_id: int

    def tables(self, split: str) -> Iterator[pa.Table]:
        return (read_arrow(self.target.folder / file.name) for file in self.data[split])


def _parquet(build: Written, folder: Path) -> None:
    for split in build.data:
        with pq.ParquetWriter(folder / f"{split}.parquet", build.target.schema) as writer:
            for table in build.tables(split):
                writer.write_table(table)


def _arrow(build: Written, folder: Path) -> None:
    """The IPC *file* format, which `pyarrow.ipc.open_file` opens. The splits are streams."""
    for split in build.data:
        with pa.ipc.new_file(str(folder / f"{split}.arrow"), build.target.schema) as writer:
            for table in build.tables(split):
                writer.write_table(table)


def _messages(build: Written, folder: Path) -> None:
    """Each kept row once, whole and in its source's order."""
    pool = build.pool
    for split, arranged in build.splits.items():
        examples = np.unique(arranged.examples)
        with (folder / f"{split}.messages.jsonl").open("w", encoding="utf-8", newline="\n") as file:
            for piece, own in zip(
                pool.slices,
                np.split(examples, np.searchsorted(examples, pool.bounds[1:-1])),
                strict=True,
            ):
                rows = set(pool.row[own].tolist())
                for row, conversation in (
                    from_table(pool.store.read(piece.conversations)) if rows else ()
                ):
                    if row in rows:
                        file.write(as_json(_cleaned(conversation)) + "\n")


def _cleaned(conversation: Conversation) -> dict[str, object]:
    """A conversation in the form that `format: auto` reads back."""
    messages, at = conversation.messages, conversation.answer_at
    if messages[0].role == "text":
        return {"text": messages[0].content}
    if messages[0].role == "segment":
        return {"segments": [{"label": m.train, "text": m.content} for m in messages]}
    everything = messages + (conversation.rejected or [])
    shaped = Dialect(reasoning_field=True).shape(everything)
    for raw, message in zip(shaped, everything, strict=True):
        raw.pop("reasoning", None)
        raw |= {} if message.train is None else {"train": message.train}
        if message.untrained:
            cuts = [0, *(edge for span in message.untrained for edge in span), len(message.content)]
            parts = enumerate(message.content[a:b] for a, b in pairwise(cuts))
            raw["content"] = [
                {"type": "text", "text": t, "train": n % 2 == 0} for n, t in parts if t
            ]
    row: dict[str, object] = {"messages": shaped}
    if conversation.rejected:
        row = {
            "prompt": shaped[:at],
            "chosen": shaped[at : len(messages)],
            "rejected": shaped[len(messages) :],
        }
    elif conversation.label is not None:
        row = {"prompt": shaped[:at], "completion": shaped[at:], "label": conversation.label}
    return row | ({"tools": conversation.tools} if conversation.tools else {})


def _nanotron(build: Written, folder: Path) -> None:
    """Rows right-padded to `max_length`, which is nanotron's `sequence_length + 1`."""
    if build.target.kind != "sft":
        raise RecipeError(
            "The `nanotron` export needs a build that is neither packed nor preference data."
        )
    width, ints, flags = build.recipe.max_length, pa.list_(pa.int32()), pa.list_(pa.bool_())
    schema = pa.schema(
        dict.fromkeys(("input_ids", "position_ids", "label_ids"), ints)
        | dict.fromkeys(("label_mask", "attention_mask"), flags)
    )

    def padded(batch: pa.RecordBatch) -> pa.RecordBatch:
        real = np.arange(width) < np.diff(ragged(batch["input_ids"])[1])[:, None]
        ids, trained = np.full(real.shape, build.pad_id, np.int32), np.zeros(real.shape, bool)
        ids[real] = batch["input_ids"].flatten()
        trained[real] = np.asarray(batch["labels"].flatten()) != MASKED
        positions = np.where(real, np.arange(width, dtype=np.int32), np.int32(-1))
        offsets = np.arange(len(real) + 1) * width
        columns = [
            list_array(values.ravel(), offsets) for values in (ids, positions, ids, trained, real)
        ]
        return pa.record_batch(columns, schema=schema)

    files = {}
    for split in build.data:
        (folder / "nanotron" / split).mkdir(parents=True)
        batches = (b for t in build.tables(split) for b in t.to_batches(max((1 << 20) // width, 1)))
        name = f"{split}/data-00000-of-00001.arrow"
        files[split] = [write_stream(folder / "nanotron", name, schema, map(padded, batches))]
    describe_splits(folder / "nanotron", files)


EXPORTS: dict[str, Callable[[Written, Path], None]] = {
    "parquet": _parquet,
    "arrow": _arrow,
    "messages": _messages,
    "nanotron": _nanotron,
}
