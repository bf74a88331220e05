"""`dataprep find`: the rows that match, in the last run, in one build or in all of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from dataprep_assets.cache.files import atomic
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.reports.rows.listing import ListedRow, listed_rows
from dataprep_assets.reports.rows.row_filter import (
    CODED,
    NUMBERED,
    RowFilter,
    Selected,
    matching_rows,
)
from dataprep_assets.reports.rows.run import BLOCKED, Run
from dataprep_assets.reports.rows.run_lookup import build_ids, last_run, named_run
from dataprep_assets.reports.rows.search import Search
from dataprep_assets.reports.rows.spreadsheet import write_rows
from dataprep_assets.reports.rows.texts import one_line
from dataprep_assets.reports.text_output import counted

_OWN_COLUMNS = (*CODED, *NUMBERED, "finding")


class Matches(BaseModel, frozen=True):
    build: str
    """A build's id, or `blocked`."""
    rows: int
    """All the source rows that match, of which `matches` may list only the first."""
    rows_kept: int
    """Those of them that the build holds."""
    examples: int
    matches: list[ListedRow]
    notes: list[str]


def _selected(
    run: Run, terms: Sequence[str], texts: Sequence[str], to_fix: bool, strict: bool
) -> tuple[Selected, str | None]:
    """A term is `COLUMN=VALUE` if the run has that column, and else a text."""
    own, columns, searched, unknown = {}, [], list(texts), []
    for term in terms:
        name, equals, value = term.partition("=")
        if equals and {name, fold(name)} & set(run.kept_columns):
            columns.append((name, value))
        elif equals and name in _OWN_COLUMNS:
            own[name] = value
        else:
            searched.append(term)
            unknown += [name] if equals and name.replace(".", "_").isidentifier() else []
    files = {label for _, label in run.files}
    if (file := own.get("file")) and file not in files:
        own["file"], *more = sorted(f for f in files if f.endswith(f"/{file}")) or [file]
        if more:
            raise RecipeError(f"`{file}` could be any of: {', '.join([own['file'], *more[:9]])}.")
    if "" in searched:
        raise RecipeError("The text to find is empty.")
    wanted = RowFilter.parse(own | {"texts": searched, "columns": columns, "to_fix": to_fix})
    selected = matching_rows(run, Search(run), wanted)
    known = ", ".join([*run.kept_columns, *_OWN_COLUMNS])
    notes = [
        f"`{name}` is no column here, so its term was searched as text. The columns are: {known}. "
        "A source's `keep_columns` adds more."
        for name in unknown
    ]
    if notes and strict and not selected.rows:
        raise RecipeError(f"Nothing matches. {notes[0]}")
    selected.notes.extend(notes)
    return selected, next(iter(searched), None)


def find(
    run: Run,
    terms: Sequence[str],
    texts: Sequence[str] = (),
    *,
    to_fix: bool = False,
    strict: bool = True,
    limit: int | None = None,
    sheet: Path | None = None,
) -> Matches:
    """With `sheet`, all the matches are also written there.

    If `strict`, finding nothing for a column that the run lacks is an error, and not only noted.
    """
    selected, searched = _selected(run, terms, texts, to_fix, strict)
    places = selected.places
    if run.overtaken:
        selected.notes.append(
            "This build is out of date. If a later run was blocked, try `--build blocked`."
        )
    if sheet:
        with atomic(sheet) as temporary, temporary.open("wb") as file:
            write_rows(run, places, sheet.suffix.lower(), file)
    return Matches(
        build=run.name,
        rows=selected.rows,
        rows_kept=len(set(run.entries.row_numbers[places[run.in_build[places]]].tolist())),
        examples=len(places),
        matches=listed_rows(run, places[:limit], searched),
        notes=selected.notes,
    )


def runs_to_search(recipe: Recipe, name: str | None, *, every: bool, last: bool) -> Iterator[Run]:
    """By default `latest`, or the blocked run while nothing has been published."""
    ids = build_ids(recipe)
    if name == BLOCKED or not (name or ids) or (last and not (name or every)):
        run = last_run(recipe)
        if name and run.build:
            raise RecipeError("The last run was not blocked.")
        yield run
    else:
        yield from (named_run(recipe, own) for own in (ids if every else [name or "latest"]))


def find_lines(found: Matches) -> Iterator[str]:
    if found.build == BLOCKED:
        yield f"The last run, which was blocked: {counted(found.rows, 'row')}"
    else:
        yield f"Build {found.build}: {counted(found.rows, 'row')}, {found.rows_kept:,} of them kept"
    yield from found.notes
    for row in found.matches:
        fate = {"kept": f"kept as {row.split}[{row.index}]", "held": "held"}.get(
            row.fate, f"rejected as {row.reason}: {row.detail}"
        )
        part = f", part {row.part}" if row.parts > 1 else ""
        flags = f" [{', '.join(row.findings)}]" if row.findings else ""
        yield f"  {row.origin} ({row.source}{part}) {fate}{flags}"
        said = " → ".join(one_line(text, 70) for text in (row.prompt, row.answer) if text)
        yield f"      {''.join(row.match or ()) or said or f'({row.missing})'}"
    if more := found.examples - len(found.matches):
        yield f"  and {more:,} more, which `-n` lists"
