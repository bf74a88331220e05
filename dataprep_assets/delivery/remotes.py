"""The two kinds of place that take a copy: any file system, and a data set on the Hub."""

import os
import sys
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fsspec
import xxhash
from fsspec.implementations.local import LocalFileSystem
from pydantic import BaseModel, ValidationError

from dataprep_assets.builds.manifest import CARD, POINTER
from dataprep_assets.cache.durability import sync
from dataprep_assets.cache.files import hash_file
from dataprep_assets.delivery.outgoing import OutgoingCopy
from dataprep_assets.errors import DataprepError
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.destination import Destination

_TRANSFERS = 4


class Pointer(BaseModel, frozen=True):
    """`latest.json`: `{"id": "dbf769adee62b680", "name": "support_bot"}`."""

    id: str
    name: str | None = None
    """The recipe that pushes here."""


_START, _END = "<!-- Each push rewrites from here -->", "<!-- Each push rewrites up to here -->"


class Remote(ABC):
    """A place with whole copies under `builds/<id>/`, and a pointer to the newest."""

    reads_back = False
    """Whether `send` downloads each file of the copy, and compares it."""

    def __init__(self, destination: Destination, folder: Path) -> None:
        self.destination = destination
        self.options = {k: v.get_secret_value() for k, v in destination.storage_options.items()}
        url = destination.url.rstrip("/")
        self.url = url if "://" in url else str(folder / user_path(url))

    def pointer(self) -> Pointer | None:
        """Read afresh: a file system that is kept would answer from its listings."""
        files, root = self._open()
        try:
            return Pointer.model_validate_json(files.cat_file(f"{root}/{POINTER}"))
        except FileNotFoundError:
            return None
        except ValidationError:
            raise DataprepError(f"its {POINTER} names no build. Move that file away") from None

    def _open(self) -> tuple[Any, str]:
        files, root = fsspec.core.url_to_fs(self.url, skip_instance_cache=True, **self.options)
        return files, root

    @abstractmethod
    def send(self, copy: OutgoingCopy, pointer: Path) -> list[str]:
        """Make the copy whole, then replace the pointer. Returns the files that it had lacked."""


class FileSystemRemote(Remote):
    reads_back = True

    def send(self, copy: OutgoingCopy, pointer: Path) -> list[str]:
        files, root = self._open()
        folder = f"{root}/{copy.folder}"

        def mend(name: str) -> bool:
            return _mend(files, copy.files[name], f"{folder}/{name}")

        names = list(copy.files)
        data, last = names[:-3], names[-3:]
        # The clients of object stores are made for threads. Those of SFTP and the like are not.
        with ThreadPoolExecutor(_TRANSFERS if files.async_impl else 1) as pool:
            sent = list(pool.map(mend, data))
        sent += map(mend, last)
        for name in copy.absent:
            if files.exists(f"{folder}/{name}"):
                files.rm_file(f"{folder}/{name}")
        if is_local := isinstance(files, LocalFileSystem):
            sync([Path(folder, name) for name in names], Path(root))
        if _mend(files, pointer, f"{root}/{POINTER}") and is_local:
            sync([Path(root, POINTER)], Path(root))
        return [name for name, lacked in zip(names, sent, strict=True) if lacked]


def _mend(files: Any, local: Path, remote: str) -> bool:
    """Send a file unless its very bytes are there, and read it back. It appears whole."""
    checksum = hash_file(local)
    if _checksum(files, remote) == checksum:
        return False
    if files.async_impl:  # An object store, which has no folders, and shows no partial object.
        files.put_file(str(local), remote)
    else:
        parent, _, name = remote.rpartition("/")
        files.makedirs(parent, exist_ok=True)
        files.put_file(str(local), f"{parent}/.{name}.partial")
        files.mv(f"{parent}/.{name}.partial", remote)
    if _checksum(files, remote) != checksum:
        raise DataprepError(f"{remote.rpartition('/')[2]} does not read back as it was sent")
    return True


def _checksum(files: Any, path: str) -> str | None:
    with suppress(FileNotFoundError), files.open(path, "rb") as file:
        return file_digest(file, xxhash.xxh3_128).hexdigest()
    return None


class HubRemote(Remote):
    """One commit holds the copy and the pointer. The Hub keeps the large files of a failed one."""

    def __init__(self, destination: Destination, folder: Path) -> None:
        super().__init__(destination, folder)
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        if not sys.stderr.isatty():
            os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    def send(self, copy: OutgoingCopy, pointer: Path) -> list[str]:
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

        access: dict[str, Any] = {key: self.options.get(key) for key in ("endpoint", "token")}
        hub, name = HfApi(**access), str(self.destination.hub_id)
        hub.create_repo(
            name, repo_type="dataset", private=not self.destination.public, exist_ok=True
        )
        if not (hub.dataset_info(name).private or self.destination.public):
            raise DataprepError(
                "that data set is public. Allow that with `public: true`, or --public"
            )
        present = set(hub.list_repo_files(name, repo_type="dataset"))
        if POINTER not in present and present - {".gitattributes", CARD}:
            raise DataprepError("that data set holds other data. Push to a new one")

        contents: dict[str, Path | bytes] = {f"{copy.folder}/{n}": p for n, p in copy.files.items()}
        with TemporaryDirectory() as cache:
            fetch = partial(hub.hf_hub_download, name, repo_type="dataset", cache_dir=cache)
            card = Path(str(fetch(CARD))).read_text(encoding="utf-8") if CARD in present else ""
        contents |= {CARD: _hub_card(copy, name, card).encode(), POINTER: pointer}
        unwanted = present & {f"{copy.folder}/{file}" for file in copy.absent}
        hub.create_commit(
            name,
            [
                *(CommitOperationAdd(path, content) for path, content in contents.items()),
                *(CommitOperationDelete(path) for path in sorted(unwanted)),
            ],
            repo_type="dataset",
            commit_message=f"Push build {copy.manifest.id}",
        )
        return [file for file in copy.files if f"{copy.folder}/{file}" not in present]


def _hub_card(copy: OutgoingCopy, name: str, existing: str) -> str:
    """The owner's metadata and text, with the build's card and the config that leads to it."""
    from huggingface_hub.repocard import RepoCard

    card = RepoCard(existing or "---\n{}\n---\n")
    splits = [
        {"split": split, "path": f"{copy.folder}/{split}/*.arrow"} for split in copy.manifest.splits
    ]
    others = [c for c in card.data.get("configs") or () if c.get("config_name") != "default"]
    card.data["configs"] = [{"config_name": "default", "data_files": splits}, *others]
    opening = f"`load_dataset({name!r})` opens the newest build, which is this one."
    # A card that an earlier release pushed has no marks, and is ours from its opening on.
    before = card.text.partition(_START)[0].partition(opening)[0]
    after = card.text.rpartition(_END)[2] if _END in card.text else "\n"
    own = f"{_START}\n\n{opening}\n\n{copy.files[CARD].read_text(encoding='utf-8')}\n{_END}"
    card.text = f"{before.rstrip()}\n\n{own}{after}"
    return str(card.content)


def remote_for(destination: Destination, folder: Path) -> Remote:
    """`folder` is what a destination that is a plain path is relative to."""
    return (HubRemote if destination.hub_id else FileSystemRemote)(destination, folder)
