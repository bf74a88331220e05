"""`dataprep why`: the fate of one source row in the last run, published or blocked."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from dataprep_assets.builds.reading.entries import Origin
from dataprep_assets.cache.files import hash_file
from dataprep_assets.conversations.tasks import reader_for
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.reports.row_references import split_position
from dataprep_assets.reports.rows.records import BY_LINE, FileAsRead, Unavailable
from dataprep_assets.reports.rows.run import Run
from dataprep_assets.reports.rows.run_lookup import last_run
from dataprep_assets.sources.model import Reader, SourceFile
from dataprep_assets.sources.readers import read_records
from dataprep_assets.sources.readers.lines import bounded_lines


class Fate(BaseModel, frozen=True):
    """One example's fate, or why the row has none."""

    source: str
    row: int
    """Where the record starts, which may be above the line that was asked for."""
    fate: Literal["kept", "rejected", "held", "unread", "skipped", "absent", "unknown"]
    part: int | None = None
    split: str | None = None
    index: int | None = None
    offset: int | None = None
    length: int | None = None
    reason: str | None = None
    detail: str = ""


class Answer(BaseModel, frozen=True):
    file: str
    row: int
    blocked: bool
    folder: Path
    """The build, or the report of the blocked run."""
    fates: list[Fate]
    notes: list[str]
    variants: "dict[str, Answer]" = {}
    """The same for each variant whose last run read the file."""


def _fates(run: Run, origin: Origin) -> list[Fate]:
    held = "nothing rejected it, but the run was blocked"
    fates = [
        Fate(**entry | {"detail": held if entry["fate"] == "held" else entry["detail"] or ""})
        for entry in run.entries.at(run.entries.of_row(origin))
    ]
    return sorted(fates, key=lambda fate: (fate.part, fate.index or 0))


def why(recipe: Recipe, position: str) -> Answer:
    answer, variants = _answer(recipe, position), {}
    for each in recipe.targets[1:]:
        with suppress(RecipeError):
            variants[each.variant] = _answer(each, position)
    return answer.model_copy(update={"variants": variants})


def _answer(recipe: Recipe, position: str) -> Answer:
    name, row = split_position(position)
    if not name or not row:
        raise RecipeError(
            f"`{position}` is not FILE:ROW, such as data/chats.jsonl:12. Rows count from 1."
        )
    run = last_run(recipe)
    if not run.files:
        raise RecipeError("Nothing is known of the last run's files. `dataprep run` reads them.")
    label = _label(name, list(dict.fromkeys(label for _, label in run.files)), recipe.folder)
    fates, notes = [], []
    for source in (source for source, own in run.files if own == label):
        read, found = run.files[source, label], _fates(run, Origin(source, label, row))
        if isinstance(read, FileAsRead) and read.file.path.is_file():
            if hash_file(read.file.path) != read.file.hash:
                notes = [f"{label} has changed since that run, so its rows may have moved."]
            elif not found:
                found, note = _unaccounted(run, read.source, read.file, row)
                notes += note
        cause = read.cause if isinstance(read, Unavailable) else "The file is no longer as it was."
        detail = f"the run lists no row there. {cause}"
        fates += found or [Fate(source=source, row=row, fate="unknown", detail=detail)]
    notes, blocked = list(dict.fromkeys(notes)), not run.build
    return Answer(file=label, row=row, blocked=blocked, folder=run.folder, fates=fates, notes=notes)


def _label(name: str, labels: list[str], folder: Path) -> str:
    """A file by its recorded name, by a path from here, or by the end of its name."""
    path = os.path.realpath(user_path(name))
    matches = (
        [label for label in labels if label == name]
        or [label for label in labels if os.path.realpath(folder / label) == path][:1]
        or [label for label in labels if label.endswith(f"/{name}")]
    )
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join((matches or labels)[:10])
    problem = "could be any of" if matches else "is no file of the last run. Its files include"
    raise RecipeError(f"`{name}` {problem}: {listed}.")


def _unaccounted(
    run: Run, source: Source, file: SourceFile, row: int
) -> tuple[list[Fate], list[str]]:
    """Why a row is neither kept nor rejected, and a note if it is part of another."""

    def only(fate: Literal["unread", "skipped", "absent"], detail: str) -> list[Fate]:
        return [Fate(source=source.name, row=row, fate=fate, detail=detail)]

    chunk = [chunk for chunk in file.chunks if chunk.first_row <= row][-1]
    start, following = 0, None
    try:
        for number, _ in read_records(reader_for(source, file, chunk)):
            if number > row:
                following = number
                break
            start = number
    except DataprepError as error:
        return only("unread", str(error)), []
    if start == row:
        limited = (source.limit or source.slice) and run.entries.among("source", source.name).any()
        ends = (source.slice and "`slice`", source.limit and f"`limit` of {source.limit}")
        cause = f"past the source's {' and its '.join(end for end in ends if end)}"
        return only("unread", cause if limited else "the run stopped before reading it"), []
    if file.file_type not in BY_LINE:
        if following:
            return only("skipped", "a header, a title or an empty row"), []
        return only("absent", f"the last record is {start}; rows count records here, not lines"), []
    lines = _blank_lines(reader_for(source, file, file.whole), row, following)
    if not lines:
        return only("absent", "past the end of the file"), []
    # A record ends on a line that is not blank, so only skipped lines can follow it.
    if start and not all(lines) and not chunk.lines:
        note = f"Line {row} is inside the record that starts on line {start}."
        found = _fates(run, Origin(source.name, file.label, start))
        return found or _unaccounted(run, source, file, start)[0], [note]
    return only("skipped", "a blank line" if lines[0] else "a header or a title"), []


def _blank_lines(reader: Reader, first: int, end: int | None) -> list[bool]:
    """Whether each line is blank, from one up to another or to the first that is not."""
    kind = reader.file.file_type
    separators = f",;|{reader.settings.delimiter or ''}" if kind in ("csv", "tsv") else ""
    blank = []
    with reader.open_text(newline="\n" if "json" in kind else "") as stream:
        for line in islice(bounded_lines(stream), first - 1, end and end - 1):
            blank.append(line is not None and not "".join(line.split()).strip(separators))
            if not blank[-1]:
                break
    return blank
