"""Prompts in the Parquet files that verl's `RLHFDataset` and reward managers read."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dataprep_assets.annotations.row_keys import GROUND_TRUTHS
from dataprep_assets.builds.card.markdown import block, code, yaml_text
from dataprep_assets.builds.card.trainer_lines import unsaved_arguments
from dataprep_assets.builds.exports.base import Export
from dataprep_assets.builds.exports.staged_build import StagedBuild
from dataprep_assets.builds.kinds.prompt import ground_truth_column
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.cache.arrow import Ints, flat
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.model import Recipe

_TOP_LEVEL = ("prompt", "data_source", "ability", "agent_name", "reward_model")
"""Columns that keep their place. So a set that was made for verl comes out as it went in."""


def _write(build: StagedBuild, folder: Path) -> None:
    if "tools" in build.plan.schema.names:
        raise RecipeError(
            "verl reads no tools from its data, so it would ask these prompts without theirs. List "
            "them in its `multi_turn.tool_config_path`, and give the source `ignore: [tools]`."
        )
    (folder / "verl").mkdir()
    for split in build.data:
        tables = _tables(build, split)
        first = next(tables)
        with pq.ParquetWriter(folder / "verl" / f"{split}.parquet", first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)


def _tables(build: StagedBuild, split: str) -> Iterator[pa.Table]:
    names = pa.array([source.name for source in build.recipe.sources])
    sources, start = build.pool.source[build.splits[split].examples], 0
    truths = _truth_columns(build.recipe)
    for table in build.tables(split):
        index = np.arange(start, start := start + len(table))
        kept = {name: flat(table[name]) for name in table.schema.names}
        columns = {name: kept.pop(name) for name in _TOP_LEVEL if name in kept}
        named = names.take(sources[index])
        stated = columns.get("data_source", named)
        columns["data_source"] = stated.fill_null(named) if stated.type == named.type else stated
        if "reward_model" not in columns:
            columns["reward_model"] = _struct(
                style=pa.repeat("rule", len(table)),
                ground_truth=_ground_truth(kept, truths, sources[index]),
            )
        if "extra_info" in kept and pa.types.is_struct(kept["extra_info"].type):
            own = kept.pop("extra_info")
            kept = dict(zip((f.name for f in own.type), own.flatten(), strict=True)) | kept
        # verl tells prompts apart by `index`, so a source's own would clash with another's.
        extra = kept if "index" in kept and len(names) == 1 else kept | {"index": pa.array(index)}
        yield pa.table(columns | {"extra_info": _struct(**extra)})


def _truth_columns(recipe: Recipe) -> list[str | None]:
    """For each source, the kept column that rewards read."""
    truths = [
        "reward_model" if "reward_model" in s.keep_columns else ground_truth_column(s.keep_columns)
        for s in recipe.sources
    ]
    if "reward_model" in truths and (others := set(truths) - {"reward_model", None}):
        raise _unlike("reward_model", min(map(str, others)))
    return truths


def _ground_truth(kept: dict[str, pa.Array], truths: list[str | None], sources: Ints) -> pa.Array:
    """Each row's value in its own source's column, which leaves `kept` if it is the only one."""
    if not (names := list(dict.fromkeys(filter(None, truths)))):
        return pa.nulls(len(sources), pa.string())
    if unlike := [name for name in names if kept[name].type != kept[names[0]].type]:
        raise _unlike(names[0], unlike[0])
    columns = [kept[name] if names[1:] else kept.pop(name) for name in names]
    # A source without one has only nulls in any of them.
    chosen = np.array([names.index(name) if name else 0 for name in truths])[sources]
    return pa.concat_arrays(columns).take(chosen * len(sources) + np.arange(len(sources)))


def _unlike(one: str, other: str) -> RecipeError:
    return RecipeError(
        f"The `verl` export has one column for ground truths, but the sources' `{one}` and "
        f"`{other}` differ in type. Give them one name and type, with a `transform`."
    )


def _struct(**fields: pa.Array) -> pa.StructArray:
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def _section(manifest: Manifest, build: Path) -> Iterator[str]:
    if "reward_model" in manifest.columns:
        truth = "`reward_model` is the kept column of that name."
    elif columns := [code(name) for name in GROUND_TRUTHS if name in manifest.columns]:
        first = f"the first of {', '.join(columns)} that a prompt's source keeps"
        truth = f"Your reward gets {first if columns[1:] else columns[0]} as its `ground_truth`."
    else:
        truth = (
            f"`ground_truth` is empty: no kept column is {' or '.join(map(code, GROUND_TRUTHS))}."
        )
    files = {split: build / "exports" / "verl" / f"{split}.parquet" for split in manifest.splits}
    arguments = unsaved_arguments(manifest)
    yield "## verl"
    yield (
        f"Add this to your config. {truth} Other kept columns are in `extra_info`. It takes tools "
        "only from `actor_rollout_ref.rollout.multi_turn.tool_config_path`."
    )
    lines = [
        "data:",
        f"  train_files: {yaml_text(files['train'])}",
        f"  val_files: {yaml_text(files.get('validation', files['train']))}",
        f"  max_prompt_length: {manifest.max_length}",
        *[f"  apply_chat_template_kwargs: {json.dumps(arguments)}"] * bool(arguments),
        "actor_rollout_ref:",
        "  model:",
        f"    tokenizer_path: {yaml_text(build / 'tokenizer')}",
        "reward:",
        "  custom_reward_function: # Its built-in rewards know only their own data sets.",
        "    path: reward.py",
        "    name: compute_score",
    ]
    yield block("yml", lines)


VERL = Export(_write, "verl", "The prompts in verl's columns, as Parquet.", _section)
