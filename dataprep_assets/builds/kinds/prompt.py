"""The kind `prompt`: what a model is asked in reinforcement learning, and what rewards read."""

import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from dataprep_assets.annotations.row_keys import GROUND_TRUTHS
from dataprep_assets.builds.card.markdown import code
from dataprep_assets.builds.card.trainer_lines import training_call, unsaved_arguments
from dataprep_assets.builds.example_batch import TokenShard
from dataprep_assets.builds.kinds.kept_columns import widened
from dataprep_assets.builds.kinds.messages import MessagesKind, messages_type, template_columns
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.conversations.model import Kind
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.screening.sensitive_values import without_hashes

_OWN_COLUMNS = ("prompt", "tools", "chat_template_kwargs")
_TRAINERS_OWN = ("prompts", "completion", "completions", "completion_ids", "image", "images")
"""Names under which TRL would not hand a column to a reward."""


def ground_truth_column(columns: Collection[str]) -> str | None:
    return next((name for name in GROUND_TRUTHS if name in columns), None)


def column_name(kept: str) -> str:
    """A kept column's name in the build."""
    return f"source_{kept}" if kept in (*_OWN_COLUMNS, *_TRAINERS_OWN) else kept


class Prompt(MessagesKind):
    """`{prompt: [{role: user, content: "6 x 7?"}], answer: "42"}`, with `keep_columns: answer`."""

    name = "prompt"
    exports = MessagesKind.exports - {"openai"} | {"verl"}

    def contents(self, recipe: Recipe, source: Source, rows: Kind) -> str | None:
        return "prompts" if rows is Kind.PROMPT else None

    def validate(self, recipe: Recipe, contents: str) -> None:
        super().validate(recipe, contents)
        first = recipe.sources[0].template_arguments
        if any(source.template_arguments != first for source in recipe.sources):
            raise RecipeError(
                "Trainers render all prompts alike. Give all sources the same `template_arguments`."
            )
        counting = {
            "mix_by": recipe.mix_by != "rows",
            "filters.trained_tokens": any(s.filters.trained_tokens for s in recipe.sources),
            "cap_prefer": any(s.cap_prefer == "longest_answer" for s in recipe.sources),
        }
        if key := next(filter(counting.get, counting), None):
            raise RecipeError(f"A prompt has no trained tokens to count. Remove `{key}`.")

    def schema(self, recipe: Recipe, contents: str, shards: Sequence[TokenShard]) -> pa.Schema:
        kept = [column_name(name) for source in recipe.sources for name in source.keep_columns]
        types = dict.fromkeys(kept, pa.null())
        for shard in shards if kept else ():
            for text in shard.table["trainer_columns"].drop_null().to_pylist():
                for name, value in self.parsed(text).items():
                    if name in types:
                        types[name] = widened(types[name], value)
        for name, kind in types.items():
            if pa.types.is_null(kind):
                raise RecipeError(f"No prompt has a value in the kept column `{name}`.")
        tools = {k: v for k, v in template_columns(recipe, shards).items() if k == "tools"}
        return pa.schema({"prompt": messages_type(shards)} | tools | types)

    def fits(self, manifest: Manifest) -> bool:
        return "prompt" in manifest.columns and "prompt" in manifest.formats

    def parsed(self, text: str) -> dict[str, Any]:
        row = super().parsed(text)
        kept = json.loads(without_hashes(row.pop("fields")))
        return {column_name(name): value for name, value in kept.items()} | row

    def headline(self, manifest: Manifest) -> str:
        return "Prompts for reinforcement learning, as messages"

    def count_notes(self, manifest: Manifest) -> Iterator[str]:
        yield "Tokens include the generation prompt, but no room for the answer."

    def trainer_sections(self, manifest: Manifest, build: Path) -> Iterator[str]:
        kept = [name for name in manifest.columns if name not in _OWN_COLUMNS]
        arguments = unsaved_arguments(manifest)
        config = f"**settings, chat_template_kwargs={arguments!r}" if arguments else "**settings"
        yield "## TRL GRPOTrainer"
        yield (
            "It renders the prompts itself, so it needs this build's tokenizer. Write your own "
            "reward: it gets each kept column as a list, with one value for each completion."
        )
        if "tools" in manifest.columns:
            yield (
                f"Lengths count the definitions in {code('tools')}, which the trainer does not "
                "read. Pass it the same tools as functions, with `tools=[...]`."
            )
        brief = ["    return [-float(len(text)) for text in texts]"]
        # Sources may name their truths differently, and a row has none in the others' columns.
        truths = [name for name in GROUND_TRUTHS if name in kept] or kept[:1]
        graded = [
            f"    rows = zip(*(columns[name] for name in {truths!r}))",
            "    truths = [next((v for v in row if v is not None), None) for row in rows]",
            "    return [float(v is not None and str(v) in t) for v, t in zip(truths, texts)]",
        ]
        lines = [
            "from trl import GRPOConfig, GRPOTrainer",
            "",
            "def reward(completions, **columns):",
            "    texts = [messages[-1]['content'] for messages in completions]",
            *(graded if kept else brief),
            "",
            "tokenizer.padding_side = 'left'",
        ]
        yield training_call(
            manifest, lines, "GRPOTrainer", "reward_funcs=reward", f"args=GRPOConfig({config})"
        )
