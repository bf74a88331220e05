"""Assembling a build: from every source's tokens to a folder that is not yet published."""

from importlib.metadata import version
from pathlib import Path

import pyarrow as pa

from dataprep_assets.builds.counts import count_sources, count_splits
from dataprep_assets.builds.cuts import write_cuts
from dataprep_assets.builds.data_files import WritePlan, describe_splits, write_split
from dataprep_assets.builds.example_batch import TokenShard
from dataprep_assets.builds.exports import check_exports, remove_unexportable, write_exports
from dataprep_assets.builds.exports.staged_build import StagedBuild
from dataprep_assets.builds.findings import write_findings
from dataprep_assets.builds.images import require_room_for_images
from dataprep_assets.builds.inputs import Inputs, file_hashes
from dataprep_assets.builds.kinds import choose_kind
from dataprep_assets.builds.kinds.base import BuildKind
from dataprep_assets.builds.manifest import (
    CUTS,
    FINDINGS,
    PROMPTS,
    PROVENANCE,
    REJECTS,
    FileHash,
    Manifest,
)
from dataprep_assets.builds.provenance import write_provenance
from dataprep_assets.builds.rejects import rejects, write_rejects
from dataprep_assets.builds.serving import plan_serving
from dataprep_assets.builds.tokenizer_folder import write_tokenizer
from dataprep_assets.cache.arrow import Ints
from dataprep_assets.cache.code_version import LIBRARIES
from dataprep_assets.cache.files import digest, hash_file
from dataprep_assets.execution.tasks import Runner
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.selection.common_rows import CommonRecord, remove_uncommon
from dataprep_assets.selection.example_pool import ExamplePool, ShardGroup
from dataprep_assets.selection.select import arrange, require_rows, require_sources, select
from dataprep_assets.tokenization.vocabulary import Vocabulary


def candidates(
    recipe: Recipe, inputs: Inputs, scratch: Path, runner: Runner
) -> tuple[BuildKind, pa.Schema, ExamplePool, Ints]:
    """What a build is written as, the examples that it can hold, and the split of each."""
    formats = [
        (prepared.source, file, prepared.conversations.formats[file])
        for prepared in inputs.sources
        for origins, _ in prepared.conversations.shards()
        if (file := origins.files[0]) in prepared.conversations.formats
    ]
    kind, contents = choose_kind(recipe, formats)
    groups = inputs.groups()
    shards = [runner.store.folder / group.tokens.name for group in groups if group.tokens]
    tokens = [TokenShard(path) for path in shards]
    if any(shard.has_images for shard in tokens):
        require_room_for_images(recipe)
    schema = kind.schema(recipe, contents, tokens)
    check_exports(recipe.exports, kind, formats)

    pool = ExamplePool(recipe, groups, runner)
    kind.remove_unwritable(pool, schema)
    remove_unexportable(recipe, pool)
    records = {prepared.source.name: prepared.conversations for prepared in inputs.sources}
    return kind, schema, pool, select(pool, records, inputs.evaluation_files(), scratch)


def assemble(
    recipe: Recipe, inputs: Inputs, common: CommonRecord | None, folder: Path, runner: Runner
) -> tuple[Manifest, list[ShardGroup]]:
    """Fill an empty folder, all but its manifest and card.

    The rejects are written first, so that they are there even if nothing else can be.
    """
    store, groups = runner.store, inputs.groups()
    kind, schema, pool, sides = candidates(recipe, inputs, folder, runner)
    if common:
        remove_uncommon(pool, sides, common)
    try:
        splits = arrange(pool, sides)
    finally:  # They tell why a share or a budget cannot be filled.
        rejected = write_rejects(folder / REJECTS, rejects(store, groups, pool))
    write_findings(folder / FINDINGS, store, groups)
    require_rows(recipe, splits, pool)
    require_sources(recipe, pool)

    arguments = [recipe.source(group.source).template_arguments for group in groups]
    shards = tuple(store.folder / group.tokens.name for group in pool.groups if group.tokens)
    stored = (prepared.conversations.images for prepared in inputs.sources)
    pictures = tuple(shard for images in stored if images for shard in images.pictures)
    plan = WritePlan(folder, kind, schema, shards, arguments, store, pictures)
    data = {name: write_split(plan, name, pool, rows, runner) for name, rows in splits.items()}
    describe_splits(folder, data)
    write_provenance(folder / PROVENANCE, recipe, pool, splits)
    write_cuts(folder / CUTS, pool, splits.values())
    vocabulary = Vocabulary(store, inputs.tokenizer)
    serving = plan_serving(inputs, pool, splits, tokenized=kind.tokenized)
    images = "images" in schema.names
    tokenizer = write_tokenizer(folder / "tokenizer", recipe, inputs, vocabulary, serving, images)
    lines = "".join(f"{prompt.model_dump_json()}\n" for prompt in serving.prompts)
    (folder / PROMPTS).write_bytes(lines.encode())
    remarks = write_exports(StagedBuild(recipe, plan, data, pool, splits, tokenizer.pad_id))

    files = _listed(folder, {file.name: file.checksum for some in data.values() for file in some})
    tokenized = [prepared.tokens for prepared in inputs.sources if prepared.tokens]
    return Manifest(
        id=digest(files)[:16],
        kind=kind.name,
        name=recipe.title,
        columns={field.name: str(field.type) for field in schema},
        max_length=recipe.max_length,
        splits=count_splits(pool, splits, data),
        sources=count_sources(recipe, inputs.sources, pool, splits, rejected),
        evaluations={name: file_hashes(found) for name, found in inputs.evaluations.items()},
        evaluation_commits={name: e.commit for name, e in inputs.evaluations.items() if e.commit},
        tokenizer=tokenizer,
        templates=serving.templates,
        engines=sorted({engine for record in tokenized for engine in record.engines}),
        engine_notes=sorted({note for record in tokenized for note in record.engine_notes}),
        export_remarks=remarks,
        libraries={name: version(name) for name in ("dataprep-assets", *LIBRARIES)},
        files=files,
        recipe=recipe.as_recorded(),
    ), pool.groups


def _listed(folder: Path, known: dict[str, str]) -> list[FileHash]:
    """Every file in a folder. Those whose checksum is known are not read again."""
    paths = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
    return [
        FileHash(name=name, size=path.stat().st_size, checksum=known.get(name) or hash_file(path))
        for name, path in sorted(paths.items())
    ]
