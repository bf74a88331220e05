"""The base of the kinds that store messages. Their trainers render and tokenize for themselves."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.builds.example_batch import ExampleBatch, TokenShard
from dataprep_assets.builds.kinds.base import BuildKind
from dataprep_assets.builds.kinds.exact_json import exact_json
from dataprep_assets.conversations.model import as_json
from dataprep_assets.errors import RecipeError
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.selection.example_pool import ExamplePool

_PLAIN_MESSAGES = pa.list_(pa.struct({"role": pa.string(), "content": pa.string()}))
_JSON_MESSAGES = pa.list_(pa.json_())
# Inside a message's text every quote is escaped, so these match keys alone.
_MORE_THAN_TEXT = r'"(tool_calls|reasoning_content|name|tool_call_id)": |"content": \['
_TOOLS = r'"tools": \['
_ARGUMENTS = "chat_template_kwargs"
_TRAINERS_OWN = {
    "train": "train each answer whole, as the template writes it",
    "template_date": "give the template the day of training",
}


class MessagesKind(BuildKind):
    def validate(self, recipe: Recipe, contents: str) -> None:
        super().validate(recipe, contents)
        cause = f"Trainers render {contents} themselves"
        if len({source.chat_template for source in recipe.sources}) > 1:
            raise RecipeError(
                f"{cause}, with one template. Give every source the same `chat_template`."
            )
        for source in recipe.sources:
            stated = source.model_dump(
                include={*_TRAINERS_OWN},
                exclude={"train": {"close_last_turn"}},
                exclude_defaults=True,
            )
            for key, effect in _TRAINERS_OWN.items():
                if stated.get(key):
                    raise RecipeError(
                        f"{cause}, and {effect}. Remove `{key}`, which is set for `{source.name}`."
                    )
            try:
                exact_json(source.template_arguments)
            except Rejected as rejected:
                raise RecipeError(
                    f"In `template_arguments` of `{source.name}`, {rejected.detail}. Quote it."
                ) from None

    def remove_unwritable(self, pool: ExamplePool, schema: pa.Schema) -> None:
        names = [field.name for field in schema if field.type in (_JSON_MESSAGES, pa.json_())]
        details = {}
        for number, group in enumerate(pool.groups if names else ()):
            assert group.tokens
            own = pool.span(number)
            texts = (
                pool.store.read(group.tokens)["trainer_columns"].take(pool.index[own]).to_pylist()
            )
            for example, row in enumerate(map(self.parsed, texts), own.start):
                try:
                    # A row that `rank` has yet to pair holds its answer as `completion`.
                    exact_json([row.get(name) for name in dict.fromkeys([*names, "completion"])])
                except Rejected as rejected:
                    details[example] = rejected.detail
        pool.remove_each(details, Reason.UNENCODABLE)

    def columns(self, batch: ExampleBatch, schema: pa.Schema) -> dict[str, pa.Array]:
        rows = [
            self.parsed(batch.shards[shard].table["trainer_columns"][index].as_py())
            for shard, index in zip(batch.shard.tolist(), batch.index.tolist(), strict=True)
        ]
        for row, shard in zip(rows, batch.shard.tolist(), strict=True):
            row[_ARGUMENTS] = batch.template_arguments[shard] | row.get(_ARGUMENTS, {})
        return {f.name: _typed([row.get(f.name) for row in rows], f) for f in schema}

    def parsed(self, text: str) -> dict[str, Any]:
        """A row's columns, from the JSON in its token shard."""
        return dict(json.loads(text))


def messages_type(shards: Sequence[TokenShard]) -> pa.DataType:
    """Messages are structs if they are all plain, else JSON, which invents no keys."""
    return _JSON_MESSAGES if _anywhere(shards, _MORE_THAN_TEXT) else _PLAIN_MESSAGES


def template_columns(recipe: Recipe, shards: Sequence[TokenShard]) -> dict[str, pa.DataType]:
    """What a template is given besides the messages, where any row has it."""
    columns = {}
    if _anywhere(shards, _TOOLS):
        columns["tools"] = pa.string()
    in_recipe = any(source.template_arguments for source in recipe.sources)
    if in_recipe or _anywhere(shards, f'"{_ARGUMENTS}": '):
        columns[_ARGUMENTS] = pa.json_()
    return columns


def _anywhere(shards: Sequence[TokenShard], pattern: str) -> bool:
    matches = (
        pc.match_substring_regex(shard.table["trainer_columns"], pattern) for shard in shards
    )
    return any(pc.any(some).as_py() for some in matches)


def _typed(values: list[Any], field: pa.Field) -> pa.Array:
    kind = field.type
    if kind == _JSON_MESSAGES:
        texts = [list(map(exact_json, messages)) for messages in values]
        return pa.array(texts, pa.list_(pa.string())).cast(kind)
    if kind == pa.json_():
        return pa.array(map(exact_json, values), pa.string()).cast(kind)
    if field.name == "tools":  # As text, which the trainer parses itself.
        return pa.array([v if v is None else as_json(v) for v in values], kind)
    return pa.array(values, kind)
