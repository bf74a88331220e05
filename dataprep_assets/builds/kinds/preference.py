"""The kind `preference`: the columns that TRL's DPO and KTO trainers read."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from dataprep_assets.builds.card.trainer_lines import training_call
from dataprep_assets.builds.example_batch import TokenShard
from dataprep_assets.builds.kinds.messages import MessagesKind, messages_type, template_columns
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.conversations.model import Kind
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source

_CONTENTS = {Kind.PAIR: "preference pairs", Kind.LABELLED: "labelled completions"}


class Preference(MessagesKind):
    """`{prompt: [...], chosen: [...], rejected: [...]}`, or `completion` and `label` for KTO."""

    name = "preference"

    def contents(self, recipe: Recipe, source: Source, rows: Kind) -> str | None:
        return _CONTENTS.get(rows)

    def schema(self, recipe: Recipe, contents: str, shards: Sequence[TokenShard]) -> pa.Schema:
        messages = messages_type(shards)
        if contents == _CONTENTS[Kind.PAIR]:
            answers = {"chosen": messages, "rejected": messages}
        else:
            answers = {"completion": messages, "label": pa.bool_()}
        return pa.schema({"prompt": messages} | answers | template_columns(recipe, shards))

    def fits(self, manifest: Manifest) -> bool:
        return "prompt" in manifest.columns and "prompt" not in manifest.formats

    def headline(self, manifest: Manifest) -> str:
        if "chosen" in manifest.columns:
            return "Chosen and rejected answers, as messages"
        return "Completions labelled as desirable or not, as messages"

    def count_notes(self, manifest: Manifest) -> Iterator[str]:
        if "chosen" in manifest.columns:
            yield "Tokens are counted on the chosen side."

    def trainer_sections(self, manifest: Manifest, build: Path) -> Iterator[str]:
        name = "DPO" if "chosen" in manifest.columns else "KTO"
        imports = [f"from trl import {name}Config, {name}Trainer"]
        arguments = [f"args={name}Config(**settings, max_length={manifest.max_length})"]
        if manifest.tokenizer.resize_embeddings:
            # TRL would load its reference from the original weights, which lack the new rows.
            imports = ["from copy import deepcopy", *imports]
            arguments.append("ref_model=deepcopy(model)")
        yield f"## TRL {name}Trainer"
        yield (
            "It renders and tokenizes the messages itself, so it needs this build's tokenizer and "
            "`max_length` (its own is 1,024). A template that prints the date prints the day of "
            "training."
        )
        if "json" in manifest.columns["prompt"]:
            yield (
                "Give it the splits as they load. A `map` of your own would write the messages "
                "again, and `datasets` does not keep the decimals in tool-call arguments exact "
                "when it does."
            )
        yield training_call(manifest, imports, f"{name}Trainer", *arguments)
