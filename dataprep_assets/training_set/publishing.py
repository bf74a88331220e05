"""The output folder: immutable builds, and a `latest` link that switches atomically."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.storage.files import PARTIAL, hash_file, partial_name, write_atomically
from dataprep_assets.training_set.card import data_card
from dataprep_assets.training_set.manifest import CARD, MANIFEST, Manifest, read_manifest


class Output:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.folder = recipe.output_folder
        self.builds = self.folder / "builds"
        self.link = self.folder / "latest"

    def latest(self) -> Manifest | None:
        try:
            return read_manifest(self.link)
        except DataprepError:
            return None

    def require_own(self) -> None:
        """Refuse a folder that another recipe publishes to. A recipe that moved is no other."""
        ours = self._recipe
        if self.link.exists() and not self.link.is_symlink():
            raise RecipeError(f"{self.link} is not a link to a build. Move it, or change `output`.")
        try:
            owner = json.loads((self.folder / ".owner").read_bytes())
        except (OSError, ValueError):
            latest = self.latest()
            owner = latest and {"name": latest.name, "recipe": ours.file}
        if not owner:
            return
        theirs = (self.folder / owner["recipe"]).resolve()
        if owner["name"] != ours.name or (theirs.exists() and theirs.parent != ours.folder):
            raise RecipeError(
                f"{self.folder} holds the builds of another recipe, `{owner['name']}` ({theirs}). "
                "Give this one its own `output`."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held by whoever writes here, so any partial entry that is found belongs to a dead run."""
        self.require_own()
        self.builds.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            self.require_own()
            for leftover in self.folder.glob(f".*{PARTIAL}"):
                _remove(leftover)
            yield

    @contextmanager
    def staging(self) -> Iterator[Path]:
        folder = partial_name(self.folder / "build")
        folder.mkdir()
        try:
            yield folder
        finally:
            _remove(folder)

    def publish(self, staged: Path, manifest: Manifest) -> None:
        """Make a staged folder the latest build, unless a whole copy of it is there already."""
        build = self.builds / manifest.id
        if staged != build and not self._is_whole(build, manifest):
            (staged / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
            (staged / CARD).write_text(data_card(manifest, build), encoding="utf-8")
            if build.exists():
                self.discard(build)
            staged.rename(build)
        owner = {
            "name": self._recipe.name,
            "recipe": os.path.relpath(self._recipe.file, self.folder),
        }
        write_atomically(self.folder / ".owner", json.dumps(owner))
        if self.link.resolve() != build.resolve():
            link = partial_name(self.link)
            link.symlink_to(Path("builds") / manifest.id, target_is_directory=True)
            link.replace(self.link)

    def discard(self, build: Path) -> None:
        """Rename first, so that a half-deleted folder is never taken for a build."""
        _remove(build.rename(partial_name(self.folder / "discarded")))

    def _is_whole(self, build: Path, manifest: Manifest) -> bool:
        try:
            read_manifest(build)
            return all(hash_file(build / file.name) == file.checksum for file in manifest.files)
        except (DataprepError, OSError):
            return False


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
