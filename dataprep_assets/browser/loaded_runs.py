"""The runs that the browser keeps in memory between requests, while their files stay the same."""

import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property, lru_cache, partial
from itertools import chain

from dataprep_assets.browser.address import run_mark
from dataprep_assets.builds.output_folder import Output
from dataprep_assets.checks.verdicts import Verdict
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.file_stamp import Stamp, stamp_of
from dataprep_assets.pipeline.blocked_report import VERDICTS
from dataprep_assets.pipeline.state import State
from dataprep_assets.recipe.loading import load_recipe
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.reports.rows.changes import RowChanges, row_changes
from dataprep_assets.reports.rows.row_filter import matching_rows
from dataprep_assets.reports.rows.run import Run
from dataprep_assets.reports.rows.run_lookup import build_ids, checksums_in, last_run, run_of_build
from dataprep_assets.reports.rows.search import Search
from dataprep_assets.reports.rows.summary import Summary, summary_of


class Opened:
    """A run, with what has been worked out about it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.matching = lru_cache(maxsize=4)(partial(matching_rows, run, Search(run)))
        self.count = lru_cache(maxsize=1024)(lambda wanted: self.matching(wanted).rows)

    @cached_property
    def summary(self) -> Summary:
        return summary_of(self.run)


class Workspace:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.recipe_error = recipe, ""
        self.builds: list[str] = []
        """Their ids, the newest first."""
        self.others: dict[str, Recipe] = {}
        """The id of the latest build of each other variant, which can be opened to compare with."""
        self.latest: str | None = None
        self.last: str | None = None
        """The build of the last run, unless that was blocked."""
        self._published: dict[str, datetime] = {}
        self._of_variant = lru_cache(maxsize=2)(
            lambda name: Workspace(self.recipe.with_variant(name))
        )
        self._lock, self._stamps = threading.Lock(), list[Stamp | None]()
        self._opened = lru_cache(maxsize=2)(self._open)
        self._changes: dict[tuple[str, str], RowChanges] = {}

    def of(self, variant: str) -> "Workspace":
        """Up to date, for one of the recipe's variants or for itself."""
        self.refresh()
        if variant == self.recipe.variant:
            return self
        (own := self._of_variant(variant)).refresh()
        return own

    def refresh(self) -> None:
        """Forget everything if a run, `gc` or an edit of the recipe has happened since."""
        with self._lock:
            state, output = State(self.recipe), Output(self.recipe)
            watched = (self.recipe.file, state.records, state.blocked, output.builds, output.link)
            if (stamps := list(map(stamp_of, watched))) == self._stamps:
                return
            try:
                self.recipe, self.recipe_error = (
                    load_recipe(self.recipe.file, self.recipe.variant),
                    "",
                )
            except RecipeError as error:
                self.recipe_error = str(error)
            self._stamps, self.builds, self._changes = stamps, build_ids(self.recipe), {}
            latest = ((Output(each).latest_id(), each) for each in self.recipe.family)
            self.others = {id_: each for id_, each in latest if id_ and id_ not in self.builds}
            self._published = {
                entry.id: entry.time
                for each in self.recipe.family
                for entry in Output(each).history()
            }
            self.latest = output.latest_id()
            self.last = None if (state.blocked / VERDICTS).exists() else self.latest
            self._opened.cache_clear()

    def title(self, build: str) -> str:
        """A build as a person knows it: `31 Dec 14:05:09, latest (9f2c41d0)`."""
        when = self._published.get(build)
        other = self.others.get(build)
        role = f"latest of {other.title}" if other else "latest" * (build == self.latest)
        time = f"{when.astimezone():%-d %b %H:%M:%S}" if when else "Earlier"
        return f"{time}{role and ', '}{role} ({build[:8]})"

    def warm_up(self) -> None:
        """Do ahead of the first request what it would wait for. A problem is for a page to tell."""
        with suppress(DataprepError, OSError):
            self.refresh()
            opened = self.open(None)
            _ = opened.summary, opened.run.build and opened.run.build.contents.spellings

    def open(self, build: str | None) -> Opened:
        """A build of this recipe by its id, or else the last run."""
        if build and build not in (*self.builds, *self.others):
            raise RecipeError(f"There is no build {build}. `dataprep gc` may have removed it.")
        with self._lock:
            # The last run is often asked for by its id, and should not be held twice.
            return self._opened(None if build == self.last else build)

    def marked(self, mark: str, query: Mapping[str, str]) -> str | None:
        """The newest build with a `run_mark`, or `None` if the last run has it."""

        def has_it(checksums: dict[str, list[str]], verdicts: Iterable[Verdict]) -> bool:
            read = [own for name, own in checksums.items() if query.get("source", name) == name]
            named = {(verdict.asset, verdict.check): verdict for verdict in verdicts}
            verdict = named.get((query.get("asset", ""), query.get("check", "")))
            return mark == run_mark(chain(*read), verdict)

        if has_it((last := self.open(None).run).checksums, last.verdicts):
            return None
        for manifest in filter(None, map(Output(self.recipe).manifest, self.builds)):
            if has_it(checksums_in(manifest), map(Verdict.model_validate, manifest.verdicts)):
                return manifest.id
        raise RecipeError(
            "The run that this link names has no rows to show. It has published nothing and is not "
            "the last blocked run, or `dataprep gc` has removed its build."
        )

    def _open(self, build: str | None) -> Opened:
        recipe = self.others.get(build or "", self.recipe)
        return Opened(
            run_of_build(recipe, Output(recipe).builds / build) if build else last_run(recipe)
        )

    def changes(self, before: Run, after: Run) -> RowChanges:
        assert before.build and after.build
        if (pair := (before.name, after.name)) not in (known := self._changes):
            self._changes = known = {pair: row_changes(before.build, after.build)}
        return known[pair]
