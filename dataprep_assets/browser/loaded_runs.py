"""The runs that the browser keeps in memory between requests, while their files stay the same."""

import threading
from contextlib import suppress
from functools import cached_property, lru_cache, partial

from dataprep_assets.builds.output_folder import Output
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.file_stamp import Stamp, stamp_of
from dataprep_assets.pipeline.blocked_report import VERDICTS
from dataprep_assets.pipeline.state import State
from dataprep_assets.recipe.loading import load_recipe
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.reports.rows.changes import RowChanges, row_changes
from dataprep_assets.reports.rows.row_filter import matching_rows
from dataprep_assets.reports.rows.run import Run
from dataprep_assets.reports.rows.run_lookup import build_ids, last_run, run_of_build
from dataprep_assets.reports.rows.search import Search
from dataprep_assets.reports.rows.summary import Summary, summary_of


class Opened:
    """A run, with what has been worked out about it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.matching = lru_cache(maxsize=4)(partial(matching_rows, run, Search(run)))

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
            self._opened.cache_clear()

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
            blocked = (State(self.recipe).blocked / VERDICTS).exists()
            is_last = not blocked and build == Output(self.recipe).latest_id()
            return self._opened(None if is_last else build)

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
