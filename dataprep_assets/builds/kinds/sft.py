"""The kind `sft`: one tokenized example in each row."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from dataprep_assets.builds.card.image_lines import image_sections
from dataprep_assets.builds.card.markdown import block, yaml_text
from dataprep_assets.builds.card.trainer_lines import model_name, training_call
from dataprep_assets.builds.example_batch import ExampleBatch, TokenShard
from dataprep_assets.builds.images import images_column, with_images_column
from dataprep_assets.builds.kinds.tokenized import (
    INT_LIST,
    TOKEN_COLUMNS,
    TOKEN_TYPES,
    TokenizedKind,
    ids_and_labels,
)
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.cache.arrow import list_array
from dataprep_assets.recipe.model import Recipe

_MODEL_NOTE = "  # Or another model with this vocabulary."


class Sft(TokenizedKind):
    """`{input_ids: [5, 6, 7], labels: [-100, 6, 7], attention_mask: [1, 1, 1]}`"""

    name = "sft"
    exports = TokenizedKind.exports | {"nanotron"}

    def schema(self, recipe: Recipe, contents: str, shards: Sequence[TokenShard]) -> pa.Schema:
        types = {"token_type_ids": INT_LIST} if contents == TOKEN_TYPES else {}
        schema = pa.schema(TOKEN_COLUMNS | {"attention_mask": pa.list_(pa.int8())} | types)
        return with_images_column(schema) if any(shard.has_images for shard in shards) else schema

    def columns(self, batch: ExampleBatch, schema: pa.Schema) -> dict[str, pa.Array]:
        ids, labels, offsets = ids_and_labels(batch)
        columns = {"input_ids": ids, "labels": labels, "attention_mask": np.ones(len(ids), np.int8)}
        if "token_type_ids" in schema.names:
            columns["token_type_ids"] = batch.gather("token_type_ids")[0]
        lists = {name: list_array(values, offsets) for name, values in columns.items()}
        return lists | ({"images": images_column(batch)} if "images" in schema.names else {})

    def fits(self, manifest: Manifest) -> bool:
        return "prompt" not in manifest.columns and "seq_lengths" not in manifest.columns

    def headline(self, manifest: Manifest) -> str:
        return "Tokenized examples, unpadded, with labels"

    def trainer_sections(self, manifest: Manifest, build: Path) -> Iterator[str]:
        if manifest.has_images:
            yield from image_sections(manifest)
            return
        yield from _trainer(manifest)
        if "token_type_ids" not in manifest.columns:  # The others would drop that column.
            yield from _trl(manifest)
            yield from (*_axolotl(manifest, build), *_llama_factory(manifest, build))


def _trainer(manifest: Manifest) -> Iterator[str]:
    yield "## transformers Trainer"
    yield "Keep this collator: `DataCollatorForLanguageModeling` would overwrite the labels."
    yield training_call(
        manifest,
        ["from transformers import DataCollatorForSeq2Seq, Trainer, TrainingArguments"],
        "Trainer",
        "args=TrainingArguments(**settings)",
        "data_collator=DataCollatorForSeq2Seq(tokenizer)",
    )


def _trl(manifest: Manifest) -> Iterator[str]:
    yield "## TRL SFTTrainer"
    yield "Without `max_length=None` it cuts rows at 1,024 tokens, prepared or not."
    arguments = "args=SFTConfig(**settings, max_length=None)"
    yield training_call(
        manifest, ["from trl import SFTConfig, SFTTrainer"], "SFTTrainer", arguments
    )


def _axolotl(manifest: Manifest, build: Path) -> Iterator[str]:
    lines = [
        f"base_model: {yaml_text(model_name(manifest))}{_MODEL_NOTE}",
        f"tokenizer_config: {yaml_text(build / 'tokenizer')}",
        f"sequence_len: {manifest.max_length}",
        "val_set_size: 0",
    ]
    for name, key in (("train", "datasets"), ("validation", "test_datasets")):
        if name in manifest.splits:
            lines += [f"{key}:", f"  - path: {yaml_text(build)}", f"    split: {name}", "    type:"]
    yield "## axolotl"
    yield (
        "Add this to your config. axolotl reads the build as it is, with `type` left empty. It "
        "drops rows over `sequence_len`. To pack them, use its own `sample_packing`."
    )
    yield block("yml", lines)


def _llama_factory(manifest: Manifest, build: Path) -> Iterator[str]:
    resize = manifest.tokenizer.resize_embeddings
    yield "## LLaMA-Factory"
    yield (
        "Add this to your config. `dataset` has to be set, but is not read. LLaMA-Factory takes "
        "its tokenizer from the model's folder and saves that one, so chat with the result "
        "through this build's `tokenizer/`."
    )
    if resize:
        yield "Tokens were added, so run the lines under Load, and save a model that has them:"
        yield block("python", [f"{it}.save_pretrained('resized')" for it in ("model", "tokenizer")])
    lines = [
        "model_name_or_path: "
        + ("resized" if resize else yaml_text(model_name(manifest)) + _MODEL_NOTE),
        "stage: sft",
        f"tokenized_path: {yaml_text(build)}",
        "dataset: unused",
        *["eval_dataset: unused"] * ("validation" in manifest.splits),
        "template: empty",
        f"cutoff_len: {manifest.max_length}",
        "packing: false",
    ]
    yield block("yml", lines)
