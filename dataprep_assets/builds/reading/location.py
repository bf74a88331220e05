"""A build's folder, on this machine or at any fsspec URL."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from dataprep_assets.builds.manifest import MANIFEST, POINTER
from dataprep_assets.errors import DataprepError
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.secrets import first_line, without_credentials


@dataclass(frozen=True)
class Location:
    root: str
    """The folder, as its filesystem spells it."""
    label: str
    """The folder, as messages name it. It holds no credentials."""
    filesystem: Any = None
    """`None` on this machine."""
    read_back: Mapping[str, Path] = field(default_factory=dict, compare=False)
    """Files that were just fetched and seen to equal one here, so they need no second download."""

    @classmethod
    def local(cls, folder: Path) -> "Location":
        return cls(str(folder), str(folder))

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.root}/{name}", f"{self.label}/{name}", self.filesystem)

    def has(self, name: str) -> bool:
        path = f"{self.root}/{name}"
        with self.reading(name):
            return bool(self.filesystem.exists(path) if self.filesystem else Path(path).exists())

    def buffer(self, name: str) -> pa.Buffer:
        """A file's bytes: mapped into memory if it is local, else fetched."""
        with self.reading(name):
            twin = self.read_back.get(name) if self.filesystem else None
            if self.filesystem and not twin:
                return pa.py_buffer(self.filesystem.cat_file(f"{self.root}/{name}"))
            with pa.memory_map(str(twin or f"{self.root}/{name}")) as mapped:
                return mapped.read_buffer()

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Makes whatever goes wrong with a file an error that names it."""
        try:
            yield
        except DataprepError:
            raise
        except Exception as error:  # Each filesystem and each parser raises its own kinds.
            cause = "it is missing" if isinstance(error, FileNotFoundError) else first_line(error)
            raise DataprepError(f"Cannot read {name} of {self.label}: {cause}") from None


def locate(where: str | os.PathLike[str], options: dict[str, Any] | None = None) -> Location:
    """The build at a place, or the latest one of an output folder or of a place pushed to.

    Links are followed now, so that the answer stays the same build when `latest` moves on.
    """
    place = _place(os.fspath(where), options or {})
    if place.has(MANIFEST):
        return place
    if place.has(POINTER):
        with place.reading(POINTER):
            return place / "builds" / str(json.loads(place.buffer(POINTER).to_pybytes())["id"])
    if place.has(f"latest/{MANIFEST}"):
        return place / "latest" if place.filesystem else _place(f"{place.root}/latest", {})
    raise DataprepError(f"{place.label} is not a build: it has no readable {MANIFEST}.")


def _place(name: str, options: dict[str, Any]) -> Location:
    if "://" not in name:
        return Location.local(user_path(name).resolve())
    from fsspec.core import url_to_fs

    label = without_credentials(name).rstrip("/")
    try:
        # A shared instance would answer from the listings that it has cached.
        filesystem, root = url_to_fs(name, **{"skip_instance_cache": True} | options)
    except Exception as error:  # An unknown protocol, or one whose package is not installed.
        raise DataprepError(f"Cannot open {label}: {first_line(error)}") from None
    if getattr(filesystem, "local_file", False):
        return _place(root, {})
    return Location(root.rstrip("/"), label, filesystem)
