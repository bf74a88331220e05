"""The kind `packed`: several whole examples in each row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from dataprep_assets.builds.card.trainer_lines import training_call
from dataprep_assets.builds.example_batch import ExampleBatch, TokenShard
from dataprep_assets.builds.kinds.base import WrittenTokens
from dataprep_assets.builds.kinds.tokenized import (
    INT_LIST,
    MASKED,
    SUPERVISED,
    TOKEN_COLUMNS,
    TokenizedKind,
    ids_and_labels,
)
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.cache.arrow import list_array, offsets_of, ragged
from dataprep_assets.conversations.model import Kind
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source


class Packed(TokenizedKind):
    """`{input_ids: [5, 6, 7, 8, 9], position_ids: [0, 1, 2, 0, 1], seq_lengths: [3, 2], ...}`"""

    name = "packed"

    def contents(self, recipe: Recipe, source: Source, rows: Kind) -> str | None:
        packable = super().contents(recipe, source, rows) == SUPERVISED
        return SUPERVISED if recipe.packing and packable else None

    def validate(self, recipe: Recipe, contents: str) -> None:
        """It honours every setting."""

    def schema(self, recipe: Recipe, contents: str, shards: Sequence[TokenShard]) -> pa.Schema:
        return pa.schema(TOKEN_COLUMNS | {"position_ids": INT_LIST, "seq_lengths": INT_LIST})

    def columns(self, batch: ExampleBatch, schema: pa.Schema) -> dict[str, pa.Array]:
        ids, labels, offsets = ids_and_labels(batch)
        starts, lengths = offsets[:-1].astype(np.int32), np.diff(offsets).astype(np.int32)
        labels[starts] = MASKED  # Else one example's last token would learn the next one's first.
        positions = np.arange(len(ids), dtype=np.int32) - np.repeat(starts, lengths)
        columns = {"input_ids": ids, "labels": labels, "position_ids": positions}
        arrays = {name: list_array(values, offsets[batch.rows]) for name, values in columns.items()}
        return arrays | {"seq_lengths": list_array(lengths, batch.rows)}

    def fits(self, manifest: Manifest) -> bool:
        return "prompt" not in manifest.columns and "seq_lengths" in manifest.columns

    def tokens(self, batch: pa.RecordBatch) -> WrittenTokens:
        return replace(super().tokens(batch), examples=offsets_of(ragged(batch["seq_lengths"])[0]))

    def headline(self, manifest: Manifest) -> str:
        return "Whole tokenized examples, packed into rows"

    def count_notes(self, manifest: Manifest) -> Iterator[str]:
        train = manifest.splits["train"]
        fill = train.tokens / (train.rows * manifest.max_length)
        yield f"The training packs are {fill:.1%} full."

    def trainer_sections(self, manifest: Manifest, build: Path) -> Iterator[str]:
        yield from (*_trainer(manifest), *_trl(manifest))


def _trainer(manifest: Manifest) -> Iterator[str]:
    yield "## transformers Trainer"
    yield (
        "The model finds the boundaries in `position_ids`. With an `attention_mask` or a cache it "
        "ignores them, and the examples of a pack see each other. So do those of a model that "
        "builds its own masks, or has recurrent layers."
    )
    lines = [
        "import torch",
        "from transformers import Trainer, TrainingArguments",
        "",
        "def collate(packs):",
        "    names = ('input_ids', 'labels', 'position_ids')",
        "    batch = {n: torch.tensor([[x for pack in packs for x in pack[n]]]) for n in names}",
        "    return batch | {'use_cache': False}",
    ]
    yield training_call(
        manifest, lines, "Trainer", "args=TrainingArguments(**settings)", "data_collator=collate"
    )


def _trl(manifest: Manifest) -> Iterator[str]:
    yield "## TRL SFTTrainer"
    yield (
        "Without `max_length=None` it cuts packs at 1,024 tokens. `packing=True` discards "
        "`seq_lengths`, and so do older releases without `padding_free=True`: the examples of a "
        "pack then see each other."
    )
    arguments = "args=SFTConfig(**settings, max_length=None, packing=False, padding_free=True)"
    yield training_call(
        manifest, ["from trl import SFTConfig, SFTTrainer"], "SFTTrainer", arguments
    )
