"""Erasure for `exclude_from`: `gc` removes what may hold excluded rows, and names the rest."""

from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import BaseModel

from dataprep_assets.annotations.record import AnnotationsRecord
from dataprep_assets.annotations.saved_results import FILE_NAME, SavedResults
from dataprep_assets.annotations.user_function import UserFunction
from dataprep_assets.builds.output_folder import Output
from dataprep_assets.pipeline.exclusion_note import ExclusionNote, current_lists
from dataprep_assets.pipeline.stages.annotations import ANNOTATIONS
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.pipeline.stages.source import SOURCE
from dataprep_assets.pipeline.state import RECORDS, State, read_record
from dataprep_assets.recipe.model import Recipe

EraseRuns = Callable[[Recipe, float, bool], tuple[int, list[str]]]
"""Given a time and `dry_run`: how many earlier runs it erased, and where some remain."""


class Deletion(BaseModel):
    runs_removed: int = 0
    annotate_results_removed: int = 0
    remains: list[str] = []
    """Each place that may still hold an excluded row."""


def applied_exclusions(recipe: Recipe) -> ExclusionNote | None:
    """The note on its lists, if they exclude anything and each variant has published since."""
    note = ExclusionNote.read(State(recipe).folder)
    if not (note and note.lists and note.lists == current_lists(recipe)):
        return None
    return note if all(Output(each).latest_id() in note.builds for each in recipe.family) else None


def finish_deletion(
    recipe: Recipe, kept: dict[str, str], erase_runs: EraseRuns, *, idle: bool, dry_run: bool
) -> Deletion | None:
    """`kept` says why each build stays. `None` where nothing is excluded."""
    if not (lists := current_lists(recipe)):
        return None
    state, done = State(recipe), Deletion()
    if not (note := applied_exclusions(recipe)):
        done.remains.append("every build, the cache and the runs: `dataprep run` has to come first")
        return done
    older = [build for build in kept if build.rpartition("/")[2] not in note.builds]
    done.remains += [f"build {build} ({kept[build]})" for build in older]
    if not idle and not note.erased:
        done.remains.append("the cache and the runs: repeat this once no run is live")
    elif not note.erased:
        done.annotate_results_removed = _erase_results(state, note.since, dry_run)
        done.runs_removed, runs_left = erase_runs(recipe, note.since, dry_run)
        done.remains += runs_left
        if not (dry_run or runs_left):
            note.model_copy(update={"erased": True}).write(state.folder)
    done.remains += _without_the_column(state, lists)
    records = (SOURCE.of(name).stored(state) for name in lists)
    files = {file.label: file.path for record in records if record for file in record.files}
    done.remains += _other_recipes(state, note, set(files))
    for label, path in files.items():
        copy = f", and its copy {path}" if path.parent == state.store.folder else ""
        done.remains.append(f"the source file {label}{copy}")
    for name in lists:
        read = CONVERSATIONS.of(name).stored(state)
        if read and read.images and read.images.paths.rows:
            done.remains.append(f"the image files that the rows of `{name}` name")
    if recipe.push:
        done.remains.append("the builds that were pushed")
    return done


def _without_the_column(state: State, lists: dict[str, dict[str, str]]) -> Iterator[str]:
    """The sources that a list cannot have touched, as where a file has another name for it."""
    for name, hashes in lists.items():
        record = CONVERSATIONS.of(name).stored(state)
        for column, content in hashes.items():
            if content and record and column not in record.filtered_on:
                yield f"every row of the source `{name}`, since none has the column `{column}`"


def _erase_results(state: State, since: float, dry_run: bool) -> int:
    """What `annotate` said of a row may quote it. Results that any recipe here uses are kept."""
    saved = SavedResults(state.store.folder.with_name(FILE_NAME))
    unused = saved.keys_saved_before(since)
    for path in (
        state.folder.parent.glob(f"*/{RECORDS}/*_{ANNOTATIONS.name}.json") if unused else ()
    ):
        record = read_record(path, AnnotationsRecord)
        if record and UserFunction.name in record.annotators:
            for _, table in record.tables_of(UserFunction.name, state.store):
                unused.difference_update(table["key"].to_pylist())
    if unused and not dry_run:
        saved.erase(unused)
    return len(unused)


def _other_recipes(state: State, note: ExclusionNote, labels: set[str]) -> Iterator[str]:
    """Those that have read the same files, and have not erased the same rows."""

    def lists_of(note: ExclusionNote) -> set[tuple[str, str]]:
        return {pair for hashes in note.lists.values() for pair in hashes.items()}

    for folder in sorted(set(state.folder.parent.iterdir()) - {state.folder}):
        theirs = ExclusionNote.read(folder)
        erased = theirs and theirs.erased and lists_of(note) <= lists_of(theirs)
        if not erased and labels & _files_read(folder):
            yield (
                f"the cache, runs and builds of the recipe `{folder.name}`, which reads the same "
                "files: give it the same `exclude_from`, then run it and `gc` it"
            )


def _files_read(folder: Path) -> set[str]:
    paths = folder.glob(f"{RECORDS}/*_{SOURCE.name}.json")
    records = (read_record(path, SOURCE.record) for path in paths)
    return {file.label for record in records if record for file in record.files}
