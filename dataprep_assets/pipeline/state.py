"""`.dataprep/<name>/`: the shards, each asset's record, and the report of a blocked run."""

from pathlib import Path
from typing import TypeVar

from filelock import BaseFileLock, FileLock
from pydantic import BaseModel, ValidationError

from dataprep_assets.checks.verdicts import Verdict
from dataprep_assets.pipeline.graph import Asset
from dataprep_assets.recipe.base import slug
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.sources.model import SourceRecord
from dataprep_assets.storage.files import write_atomically
from dataprep_assets.storage.records import StageRecord
from dataprep_assets.storage.store import Store
from dataprep_assets.training_set.manifest import Manifest, SourceCounts
from dataprep_assets.training_set.pool import Slice


class EvaluationRecord(SourceRecord, frozen=True):
    index: StageRecord | None = None


class BuildRecord(BaseModel, frozen=True):
    """The `training_set` asset: the last build that was assembled."""

    key: str
    """A hash of all that it was made from."""
    manifest: Manifest
    slices: list[Slice]
    keys: list[str]
    """The cached tasks that it drew on."""
    previous: dict[str, SourceCounts] | None
    """The sources of the build that it replaced."""
    published: bool
    reused: bool = False
    verdicts: list[Verdict] = []
    """Its own. They are all that remains of a build that was blocked."""

    @property
    def version(self) -> str:
        return self.manifest.id


Record = SourceRecord | StageRecord | BuildRecord
R = TypeVar("R", bound=BaseModel)


class State:
    def __init__(self, recipe: Recipe) -> None:
        self.folder = recipe.state_folder / "recipes" / slug(recipe.name)
        self.store = Store(self.folder / "shards")
        self.blocked = self.folder / "blocked"
        """Holds `verdicts.json` and `rejected.jsonl` while the last run stands blocked."""

    def lock(self) -> BaseFileLock:
        """Held for each step and by `gc`. Between steps, the records name all that a run needs."""
        self.store.folder.mkdir(parents=True, exist_ok=True)
        if not (ignore := self.folder.parent.parent / ".gitignore").exists():
            write_atomically(ignore, "*\n")
        return FileLock(self.folder / "lock")

    def path(self, asset: Asset) -> Path:
        return self.folder / "assets" / f"{asset.key}.json"

    def load(self, asset: Asset, model: type[R]) -> R | None:
        """`None` too for what another release wrote: records are a cache."""
        try:
            return model.model_validate_json(self.path(asset).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def save(self, asset: Asset, record: Record) -> None:
        write_atomically(self.path(asset), record.model_dump_json())
