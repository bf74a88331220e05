"""Finding a run: the last one of a recipe, or one of its builds by name."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from dataprep_assets.builds.inputs import PreparedSource
from dataprep_assets.builds.manifest import FileHash, Manifest
from dataprep_assets.builds.output_folder import Output
from dataprep_assets.builds.reading.location import Location, locate
from dataprep_assets.builds.reading.reader import BuildFiles, rejects_in
from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.pipeline.blocked_report import VERDICTS
from dataprep_assets.pipeline.planner import Planner
from dataprep_assets.pipeline.stages.annotations import ANNOTATIONS
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.pipeline.stages.source import SOURCE
from dataprep_assets.pipeline.stages.tokens import TOKENS
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET
from dataprep_assets.pipeline.state import State
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Reading, Source
from dataprep_assets.reports.named_builds import find_build
from dataprep_assets.reports.rows.records import FileAsRead, Unavailable
from dataprep_assets.reports.rows.run import Run
from dataprep_assets.reports.rows.shards import RunShards
from dataprep_assets.selection.example_pool import ShardGroup
from dataprep_assets.sources.fingerprint import describe
from dataprep_assets.sources.listing import Found
from dataprep_assets.sources.model import SourceFile

RECORDS_GONE = "Only the rejects of this run are left. `dataprep run` brings back the rest."
_VERDICTS = TypeAdapter(list[Verdict])


class NeverRun(RecipeError):
    """There is neither a build nor a blocked run."""


def last_run(recipe: Recipe) -> Run:
    state, output = State(recipe), Output(recipe)
    with suppress(FileNotFoundError, ValidationError):
        return _blocked(recipe, _VERDICTS.validate_json((state.blocked / VERDICTS).read_bytes()))
    if not (latest := output.latest()):
        raise NeverRun(f"`{recipe.title}` has not been run yet. `dataprep run` does that.")
    return run_of_build(recipe, output.builds / latest.id)


def named_run(recipe: Recipe, name: str) -> Run:
    return run_of_build(recipe, find_build(name, lambda: Output(recipe)))


def build_ids(recipe: Recipe) -> list[str]:
    """Every build that is there, the last to be published first."""
    output = Output(recipe)
    there = sorted(path.name for path in output.builds.glob("*") if output.manifest(path.name))
    published = [entry.id for entry in reversed(output.history()) if entry.id in there]
    return list(dict.fromkeys([*published, *there]))


def run_of_build(recipe: Recipe, folder: Path) -> Run:
    build, state = BuildFiles(locate(folder)), State(recipe)
    manifest, groups = build.manifest, list[ShardGroup]()
    record = TRAINING_SET.within(recipe).stored(state)
    overtaken = False
    if record and record.version == manifest.id:
        overtaken = TRAINING_SET.within(recipe).key not in Planner(recipe).last_records()
        # Other files and settings can give the same build. The record has those of its last run.
        manifest = record.manifest
        groups = record.groups if all(_is_there(state, g) for g in record.groups) else []
    files = {
        (name, label): file
        for name in manifest.sources
        for label, file in _files_of_build(recipe, state, manifest, name)
    }
    verdicts = _VERDICTS.validate_python(build.manifest.verdicts)
    shards = RunShards(state.store, groups)
    return Run(recipe, folder, build, verdicts, shards, files, checksums_in(manifest), overtaken)


def checksums_in(manifest: Manifest) -> dict[str, list[str]]:
    return {name: [file.checksum for file in own.files] for name, own in manifest.sources.items()}


def _is_there(state: State, group: ShardGroup) -> bool:
    paths = {state.store.folder / s.name: s for s in (group.conversations, group.tokens) if s}
    return all(path.is_file() and path.stat().st_size == s.size for path, s in paths.items())


def _files_of_build(
    recipe: Recipe, state: State, manifest: Manifest, name: str
) -> Iterator[tuple[str, FileAsRead | Unavailable]]:
    source = next((source for source in recipe.sources if source.name == name), None)
    then = dict(zip(manifest.sources, manifest.recipe["sources"], strict=False)).get(name)
    changed, record = source and _read_otherwise(source, then), SOURCE.of(name).stored(state)
    listed = {file.label: file for file in record.files} if record else {}
    for read in manifest.sources[name].files:
        if not source:
            yield read.name, Unavailable(f"The recipe no longer has the source `{name}`.")
        elif changed:
            yield read.name, _other_settings(read.name)
        else:
            yield read.name, _as_read(recipe, source, read, listed.get(read.name))


def _as_read(
    recipe: Recipe, source: Source, read: FileHash, listed: SourceFile | None
) -> FileAsRead | Unavailable:
    """`listed` is the file as it was last fingerprinted, which may have been later."""
    if listed and listed.hash == read.checksum and listed.path.exists():
        return FileAsRead(source, listed)
    try:
        local = Found(read.name, str(recipe.folder / read.name))
        file = (
            listed
            if listed and "://" in read.name
            else describe(local, source, State(recipe).store)
        )
    except DataprepError:
        return Unavailable(f"{read.name} is no longer there.")
    file = file.model_copy(update={"size": read.size, "hash": read.checksum})
    return FileAsRead(source, file.model_copy(update={"chunks": [file.whole]}))


def _read_otherwise(source: Source, recorded: Any) -> bool:
    """Whether a setting such as `sheet` has changed. One that names a variable cannot be told."""
    now = source.model_dump(mode="json", include=set(Reading.model_fields))
    then = recorded if isinstance(recorded, dict) else {}
    return any(key in then and then[key] != now[key] and "${" not in str(then[key]) for key in now)


def _other_settings(label: str) -> Unavailable:
    return Unavailable(f"The recipe has changed how {label} is read since this run.")


def _blocked(recipe: Recipe, verdicts: list[Verdict]) -> Run:
    state, planner = State(recipe), Planner(recipe)
    records = planner.last_records()
    groups: list[ShardGroup] = []
    files: dict[tuple[str, str], FileAsRead | Unavailable] = {}
    checksums: dict[str, list[str]] = {}
    for source in recipe.sources:
        stages = (SOURCE, CONVERSATIONS, TOKENS, ANNOTATIONS)
        made: list[Any] = [records.get(stage.within(recipe, source.name).key) for stage in stages]
        listed = made[0]
        same = listed and not planner.changed_settings(SOURCE.of(source.name), listed)
        own: list[SourceFile] = listed.files if listed else []
        checksums[source.name] = [file.hash for file in own]
        for file in own:
            files[source.name, file.label] = (
                FileAsRead(source, file) if same else _other_settings(file.label)
            )
        groups += PreparedSource(source, *made).groups() if made[1] else []
    groups = [group for group in groups if _is_there(state, group)]
    if any(v.check == "arrow_validity" and v.status is Status.FAIL for v in verdicts):
        folder = state.store.folder
        groups = [
            group
            for group in groups
            if not any(
                shard.damage(folder) for shard in (group.conversations, group.tokens) if shard
            )
        ]
    # The report outlives the records, which another release cannot read.
    rejects = rejects_in(Location.local(state.blocked))
    for named in rejects.group_by(["source", "file"], use_threads=False).aggregate([]).to_pylist():
        files.setdefault((named["source"], named["file"]), Unavailable(RECORDS_GONE))
    return Run(
        recipe, state.blocked, None, verdicts, RunShards(state.store, groups), files, checksums
    )
