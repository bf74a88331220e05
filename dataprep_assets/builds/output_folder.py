"""The output folder: immutable builds, their history, and a `latest` link that switches at once.

All of it is stored data, which every later release has to read.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, TypeAdapter, ValidationError

from dataprep_assets.builds.baseline import Baseline
from dataprep_assets.builds.card.data_card import data_card
from dataprep_assets.builds.manifest import CARD, MANIFEST, FileHash, Manifest, read_manifest
from dataprep_assets.cache.durability import sync
from dataprep_assets.cache.files import (
    atomic,
    final_name,
    hash_file,
    partial_name,
    write_atomically,
)
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.recipe.model import Recipe

DISCARDED = ".discarded.json"
"""What a manifest is renamed to while `gc` removes its files, so that it is no build any more."""

_WRITTEN_HERE = ("build", "latest", "history.jsonl", ".owner", ".baselines.json")
_BASELINES = TypeAdapter(dict[str, dict[str, Baseline]])


class Publication(BaseModel, frozen=True):
    """A line of `history.jsonl`. Their order counts, not their times."""

    id: str
    replaces: str | None
    time: datetime


class _Owner(BaseModel, frozen=True):
    name: str
    recipe: str


class Output:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.folder = recipe.output_folder
        self.builds = self.folder / "builds"
        self.link = self.folder / "latest"
        self.variants = recipe.base.output_folder / "variants"
        """Holds an output folder for each variant."""
        self.pins = self.folder / "pins"
        """Holds an empty file, named after it, for each pinned build."""
        self._history, self._owner = self.folder / "history.jsonl", self.folder / ".owner"
        self._baselines = self.folder / ".baselines.json"

    def manifest(self, build_id: str | None) -> Manifest | None:
        with suppress(DataprepError):
            return read_manifest(self.builds / build_id) if build_id else None
        return None

    def latest_id(self) -> str | None:
        return self.link.readlink().name if self.link.is_symlink() else None

    def latest(self) -> Manifest | None:
        return self.manifest(self.latest_id())

    def history(self) -> list[Publication]:
        """Each time that `latest` was pointed at a build, oldest first."""
        entries = []
        for line in _content(self._history).splitlines():
            with suppress(ValidationError):
                entries.append(Publication.model_validate_json(line))
        return entries

    def replaced_by(self, build_id: str) -> Manifest | None:
        """The build that this one replaced, or would replace if it were published now."""
        if build_id != self.latest_id():
            return self.latest()
        replaced = [entry.replaces for entry in self.history() if entry.id == build_id]
        return self.manifest(replaced[-1]) if replaced else None

    def baselines(self) -> dict[str, dict[str, Baseline]]:
        """By build and source, for the latest build and the one that it replaced."""
        with suppress(ValidationError):
            return _BASELINES.validate_json(_content(self._baselines))
        return {}

    def describes(self, manifest: Manifest) -> bool:
        """Whether that build has its manifest and card, the two files that no checksum covers."""
        stored = self.manifest(manifest.id)
        same = stored and (stored.id, stored.files) == (manifest.id, manifest.files)
        return bool(same) and (self.builds / manifest.id / CARD).is_file()

    def require_own(self) -> None:
        """Refuse a folder that another recipe publishes to. A recipe that moved is no other."""
        ours = self._recipe
        if self.link.exists() and not self.link.is_symlink():
            raise RecipeError(f"{self.link} is not a link to a build. Move it, or change `output`.")
        try:
            owner = _Owner.model_validate_json(_content(self._owner))
        except ValidationError:
            latest = self.latest()
            owner = _Owner(name=latest.name if latest else ours.title, recipe=str(ours.file))
        theirs = (self.folder / owner.recipe).resolve()
        if owner.name != ours.title or (theirs.exists() and theirs != ours.file.resolve()):
            raise RecipeError(
                f"{self.folder} holds the builds of another recipe, `{owner.name}` ({theirs}). "
                "Give this one its own `name` or `output`."
            )

    @contextmanager
    def locked(self, *, sweep: bool = True) -> Iterator[None]:
        """Held by whoever writes here, so any partial entry that is found belongs to a dead run."""
        self.require_own()
        self.builds.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            self.require_own()
            for leftover in self.leftovers() if sweep else ():
                remove(leftover)
            yield

    def leftovers(self) -> list[Path]:
        return [path for path in self.folder.iterdir() if final_name(path) in _WRITTEN_HERE]

    @contextmanager
    def staging(self) -> Iterator[Path]:
        folder = partial_name(self.folder / "build")
        folder.mkdir()
        try:
            yield folder
        finally:
            remove(folder)

    def publish(self, staged: Path, manifest: Manifest, baselines: dict[str, Baseline]) -> None:
        """Make a staged folder, or an existing build, the latest. The link switches last.

        By then the build is on disk, so that a power cut leaves `latest` whole.
        """
        build, before = self.builds / manifest.id, self.latest_id()
        relative = os.path.relpath(self._recipe.file, self.folder)
        owner = _Owner(name=self._recipe.title, recipe=relative).model_dump_json()
        if _content(self._owner) != owner.encode():
            write_atomically(self._owner, owner)
        known, previous = self.baselines(), self.replaced_by(manifest.id)
        kept = {id_: own for id_, own in known.items() if previous and id_ == previous.id}
        if (kept := kept | {manifest.id: baselines}) != known:
            write_atomically(self._baselines, _BASELINES.dump_json(kept).decode())
        # Noted first, so that `gc` knows a folder for ours even if the run dies before the switch.
        if before != manifest.id or all(entry.id != manifest.id for entry in self.history()):
            self._note(manifest.id, None if before == manifest.id else before)
        if staged != build:
            self._install(staged, build, manifest)
        self._mend_card(build)
        moves = self.link.resolve() != build.resolve()
        if moves or staged != build:
            names = [*(file.name for file in manifest.files), MANIFEST, CARD]
            notes = (self._history, self._owner, self._baselines)
            sync([*(build / name for name in names), *notes], self.folder)
        if moves:
            with atomic(self.link) as link:
                link.symlink_to(Path("builds") / manifest.id, target_is_directory=True)
            sync([], self.folder)

    def _mend_card(self, build: Path) -> None:
        """A card's lines name its folder, so it is written again if it has moved or is cut."""
        if manifest := self.manifest(build.name):
            card, stored = data_card(manifest, build).encode(), _content(build / CARD)
            is_cut = stored != card and card.startswith(stored.rstrip(b"\0"))
            if is_cut or repr(str(build)).encode() not in stored:
                write_atomically(build / CARD, card.decode())

    def _note(self, build_id: str, replaces: str | None) -> None:
        now = datetime.now(UTC).replace(microsecond=0)
        entry = Publication(id=build_id, replaces=replaces, time=now).model_dump_json().encode()
        with atomic(self._history) as temporary:
            temporary.write_bytes(b"\n".join([*_content(self._history).splitlines(), entry, b""]))

    def _install(self, staged: Path, build: Path, manifest: Manifest) -> None:
        (staged / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
        (staged / CARD).write_text(data_card(manifest, build), encoding="utf-8")
        if not build.exists():
            staged.rename(build)
            return
        # Mended file by file, since trainers may be reading it or have put their own files in it.
        (build / DISCARDED).unlink(missing_ok=True)
        names = [file.name for file in manifest.files if not is_intact(build, file)]
        for name in names + ([] if self.describes(manifest) else [CARD, MANIFEST]):
            (build / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(build / name)


def is_intact(build: Path, file: FileHash) -> bool:
    return (build / file.name).is_file() and hash_file(build / file.name) == file.checksum


def remove(path: Path) -> None:
    """Remove a file, link or folder, without following links."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
