"""`.dataprep/`: the cache that a folder's recipes share, and each recipe's records."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TypeVar, cast

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import ValidationError

from dataprep_assets.cache.files import read_checked, write_atomically, write_checked
from dataprep_assets.cache.leases import clear_abandoned, lease
from dataprep_assets.cache.records import Record
from dataprep_assets.cache.store import Store
from dataprep_assets.recipe.base import slug
from dataprep_assets.recipe.model import Recipe

R = TypeVar("R", bound=Record)
RECORDS, JOURNAL, RECIPE_FILE, BLOCKED = "assets", ".pending", "recipe_file", "blocked"


class State:
    """One recipe's view of this folder:

    cache/                    shards and receipts
    runs/                     a lease for each live run
    recipes/<name>/
        recipe_file           the path to the recipe's file
        assets/<key>.json     each asset's record
        assets/<key>.pending  the tasks of an attempt that has left no record yet
        blocked/              the report of the last run, while it stands blocked
        blocked.<variant>/    the same for a variant, whose records are <variant>.<key>.json
    """

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._runs = recipe, recipe.state_folder / "runs"
        self.store = Store(recipe.state_folder / "cache")
        self.folder = recipe.state_folder / "recipes" / slug(recipe.name)
        self.records, self.blocked = self.folder / RECORDS, self.folder / BLOCKED
        if recipe.variant:
            self.blocked = self.folder / f"{BLOCKED}.{slug(recipe.variant)}"
        self._lock = FileLock(self.folder / "lock", is_singleton=True)

    def create(self) -> None:
        self.store.folder.mkdir(parents=True, exist_ok=True)
        self.records.mkdir(parents=True, exist_ok=True)
        if not (ignore := self._recipe.state_folder / ".gitignore").exists():
            write_atomically(ignore, "*\n")

    @contextmanager
    def turn(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Hold the recipe's lock, so that its runs take turns. A thread may take it again."""
        self.create()
        try:
            held = self._lock.acquire(blocking=False)
        except Timeout:
            on_wait()
            held = self._lock.acquire()
        with held:
            yield

    @contextmanager
    def running(self) -> Iterator[None]:
        """Mark a run as live. The system lifts the mark if the process dies."""
        with ExitStack() as held:
            with self._entrance():
                held.enter_context(lease(self._runs, "run"))
            yield

    @contextmanager
    def idle(self) -> Iterator[bool]:
        """Whether no run of any recipe here is live. None can start until the block ends."""
        with self._entrance():
            yield not clear_abandoned(self._runs)

    def _entrance(self) -> BaseFileLock:
        self._runs.mkdir(parents=True, exist_ok=True)
        return FileLock(self._runs / "entrance")

    def path(self, key: str) -> Path:
        return self.records / f"{key.replace('/', '.')}.json"

    def load(self, key: str, model: type[R]) -> R | None:
        return read_record(self.path(key), model)

    def journal(self, key: str) -> Callable[[Iterable[str]], None]:
        """A function that notes an asset's tasks, so that `gc` lets an interrupted run resume."""
        name = os.path.relpath(self._recipe.file, self._recipe.work_path)
        noted = self.folder / RECIPE_FILE
        if not noted.exists() or noted.read_bytes() != os.fsencode(name):
            noted.write_bytes(os.fsencode(name))

        def note(tasks: Iterable[str]) -> None:
            with self.path(key).with_suffix(JOURNAL).open("a", encoding="ascii") as file:
                file.writelines(f"{task}\n" for task in tasks)

        return note

    def save(self, key: str, record: Record) -> None:
        write_checked(self.path(key), record)
        self.path(key).with_suffix(JOURNAL).unlink(missing_ok=True)


def read_record(path: Path, model: type[R]) -> R | None:
    """`None` too for what is damaged, or another release wrote: records are a cache."""
    try:
        return cast(R, _parsed(model, read_checked(path) or b""))
    except ValidationError:
        return None


@lru_cache(maxsize=512)
def _parsed(model: type[Record], content: bytes) -> Record:
    """Every check asks for its records again, and they are frozen."""
    return model.model_validate_json(content)
