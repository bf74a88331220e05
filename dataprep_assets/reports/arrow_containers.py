"""Arrow's and Parquet's containers: told apart by their bytes, and read to the end."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dataprep_assets.builds.manifest import Manifest, read_manifest
from dataprep_assets.cache.arrow import all_batches, empty_batch, sniff_container
from dataprep_assets.cache.saved_dataset import SPLITS_FILE, STATE_FILE, listed_names
from dataprep_assets.errors import DataprepError, RecipeError

_OPENS = {
    "Arrow file": "pyarrow.ipc.open_file({!r}).read_all()",
    "Arrow stream": "pyarrow.ipc.open_stream({!r}).read_all()",
    "Parquet file": "pyarrow.parquet.read_table({!r})",
}
_SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc", ".parquet")


@dataclass(frozen=True)
class Data:
    container: str
    opens_with: str
    files: list[Path]
    problems: list[str] = field(default_factory=list)


def build_around(path: Path) -> tuple[Path, Manifest] | None:
    """The build that a path is, or lies in."""
    for folder in (path, *path.parents[:4]):
        try:
            return folder, read_manifest(folder)
        except DataprepError:
            continue
    return None


def identify(path: Path) -> Data:
    if not path.exists():
        raise RecipeError(f"{path} does not exist.")
    if not path.is_dir():
        return Data(container(path), opening_line(path), [path])
    load = f"datasets.load_from_disk({str(path)!r})"
    if (path / SPLITS_FILE).exists() or (path / STATE_FILE).exists():
        what = "DatasetDict" if (path / SPLITS_FILE).exists() else "Dataset"
        problems: list[str] = []
        return Data(f"saved {what}", load, list(_saved_files(path, problems)), problems)
    files = sorted(file for file in path.rglob("*") if file.suffix in _SUFFIXES and file.is_file())
    if not files:
        raise RecipeError(f"{path} holds no saved data set, and no Arrow or Parquet file.")
    return Data("folder of files", opening_line(files[0]), files)


def _saved_files(folder: Path, problems: list[str]) -> Iterator[Path]:
    """Only those that `load_from_disk` reads. Trainers leave cache files beside them."""
    index = folder / (SPLITS_FILE if (folder / SPLITS_FILE).exists() else STATE_FILE)
    try:
        names = listed_names(index, index.read_bytes())
    except (OSError, DataprepError):
        problems.append(f"{index} is missing or does not list the data")
        return
    for name in names:
        if index.name == SPLITS_FILE:
            yield from _saved_files(folder / name, problems)
        else:
            yield folder / name


def container(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(24)
    if head.startswith(b"PAR1"):
        return "Parquet file"
    if sniff_container(head) == "file":
        return "Arrow file"
    # A stream has no magic word, only a marker before each message. Old ones lack even that.
    if head.startswith(b"\xff\xff\xff\xff") or head[2:4] == b"\0\0":
        return "Arrow stream"
    found = f"it starts with {head!r}" if head else "it is empty"
    raise DataprepError(f"{path} is neither Arrow nor Parquet: {found}.")


def opening_line(path: Path) -> str:
    return _OPENS[container(path)].format(str(path))


def batches(path: Path) -> Iterator[pa.RecordBatch]:
    """An empty batch that carries the schema, then every batch."""
    with pa.OSFile(str(path)) as source:
        if container(path) == "Parquet file":
            parquet = pq.ParquetFile(source, page_checksum_verification=True)
            yield empty_batch(parquet.schema_arrow)
            yield from parquet.iter_batches(1024)
        else:
            yield from all_batches(source)
