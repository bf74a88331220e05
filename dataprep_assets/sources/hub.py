"""One split of a Hub data set at a known commit, as the Arrow files that `datasets` prepares.

Where the Hub does not answer, `datasets` falls back on its newest copy, whichever revision was
asked for. So the revision is resolved here, and the copy that comes back is held against it.
"""

import os
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, ValidationError

from dataprep_assets.cache.files import digest, write_atomically
from dataprep_assets.errors import DataprepError
from dataprep_assets.recipe.secrets import first_line, without_credentials
from dataprep_assets.recipe.source import Hub

LOOK_SECONDS = 10
"""How long the Hub may take to say which commit a revision is. It is asked once."""

_COMMIT = re.compile(r"[0-9a-f]{40}")
_REPOSITORY = re.compile(r"(?:hf://datasets/)?(\w[\w.-]*(?:/[\w.-]+)?)")
_LOADERS = ("arrow", "csv", "json", "pandas", "parquet", "text", "webdataset", "xml")
"""Ids that `datasets` takes for a file type, to be read from `data_files`."""


class PreparedSplit(BaseModel, frozen=True):
    files: list[str]
    commit: str | None


def hub_commit(hub: Hub, folder: Path) -> str | None:
    """The commit that `revision` stands for now, in one request at most.

    `None` for what is no repository, and in offline mode unless `revision` is a commit.
    """
    if not (repository := _repository(hub, folder)):
        return None
    if hub.revision and _COMMIT.fullmatch(hub.revision):
        return hub.revision
    return None if _is_offline() else _ask(repository, hub.revision)


def prepared_split(hub: Hub, folder: Path) -> PreparedSplit:
    if not re.fullmatch(r"\w+(\.\w+)*", hub.split):  # The names that `datasets` allows.
        raise DataprepError(
            f"`split: {hub.split}` is a slice. Name one split, and use `limit` or `slice`."
        )
    if not (repository := _repository(hub, folder)):
        return PreparedSplit(files=_load(hub, folder, hub.revision), commit=None)
    commit, note = hub_commit(hub, folder), _note_path(hub)
    with suppress(OSError, ValidationError):
        last = PreparedSplit.model_validate_json(note.read_bytes())
        all_its_own = not any("://" in pattern for pattern in hub.data_files)
        if all_its_own and commit in (None, last.commit) and all(map(os.path.isfile, last.files)):
            return last
    if commit and commit == hub.revision and not _is_offline():
        _ask(repository, commit)  # `datasets` would try a failing Hub for over a minute.
    files = _load(hub, folder, commit or hub.revision)
    held = Path(files[0]).parent.name if files else commit
    if held != commit and (commit or hub.revision):
        raise DataprepError(
            f"Cannot load the data set {hub.id} at revision {hub.revision or commit}: the Hub is "
            f"out of reach, and the copy in the cache is of {held}. Run again when it answers."
        )
    split = PreparedSplit(files=files, commit=held)
    with suppress(OSError):
        write_atomically(note, split.model_dump_json())
    return split


def _repository(hub: Hub, folder: Path) -> str | None:
    match = _REPOSITORY.fullmatch(hub.id)
    return match[1] if match and hub.id not in _LOADERS and not (folder / hub.id).is_dir() else None


def _is_offline() -> bool:
    from huggingface_hub import is_offline_mode

    named = os.environ.get("HF_DATASETS_OFFLINE", "").upper()
    return is_offline_mode() or named in ("1", "ON", "YES", "TRUE")


def _ask(repository: str, revision: str | None) -> str:
    from huggingface_hub import HfApi

    try:
        return str(HfApi().dataset_info(repository, revision=revision, timeout=LOOK_SECONDS).sha)
    except Exception as error:  # The Hub client raises many unrelated kinds.
        raise DataprepError(
            f"The Hub does not give the data set {repository} at revision {revision or 'main'}: "
            f"{first_line(error)} Check the name and the revision, and set HF_TOKEN if it is "
            "gated or private. With HF_HUB_OFFLINE=1, the copy that was last read is used."
        ) from None


def _note_path(hub: Hub) -> Path:
    """Where the files that were last prepared for these settings are listed."""
    from huggingface_hub import constants

    key = digest(constants.ENDPOINT, version("datasets"), hub, hub.data_files)
    return Path(constants.HF_ASSETS_CACHE) / "dataprep_assets" / f"{key}.json"


def _load(hub: Hub, folder: Path, revision: str | None) -> list[str]:
    import datasets

    datasets.disable_progress_bars()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # It would report even a local folder's use.
    try:
        dataset = datasets.load_dataset(
            str(folder / hub.id) if (folder / hub.id).is_dir() else hub.id,
            hub.config,
            split=hub.split,
            revision=revision,
            data_files={hub.split: list(hub.data_files)} if hub.data_files else None,
            keep_in_memory=False,
        )
    except Exception as error:  # `datasets` raises many unrelated kinds.
        problem = without_credentials(str(error.__cause__ or error), *hub.data_files)
        raise DataprepError(f"Cannot load the data set {hub.id}: {problem}") from None
    return [entry["filename"] for entry in dataset.cache_files]
