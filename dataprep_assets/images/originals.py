"""A source's images as the user has them, each found once and decoded once."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from dataprep_assets.cache.arrow import to_numpy
from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.files import hash_file
from dataprep_assets.cache.store import Receipt, Shard, Store
from dataprep_assets.errors import DataprepError
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.file_stamp import Stamp, stamp_of
from dataprep_assets.images.cleaning import clean
from dataprep_assets.images.files import path_of, permitted, reading
from dataprep_assets.images.references import Outcome, references_in
from dataprep_assets.images.stored import PICTURES
from dataprep_assets.origins import files_and_rows
from dataprep_assets.reasons import Rejected

_GROUP_IMAGES, _GROUP_BYTES = 48, 16 << 20


class _Original(NamedTuple):
    """An image's bytes as the user has them: in a file, or among a shard's references."""

    hash: str
    size: int
    place: Path | tuple[Shard, int]


class Originals:
    """Gathers the distinct images of a source. Each file is looked at once."""

    def __init__(self, store: Store) -> None:
        self._store, self._named = store, dict[tuple[str, Path | None], str | Outcome]()
        self._by_hash: dict[str, _Original] = {}
        self.stamps: dict[Path, Stamp | None] = {}

    def in_shard(self, shard: Shard, folders: list[Path | None]) -> Iterator[str | Outcome]:
        """For each reference, its original's hash, or why it has none. Each file has a folder."""
        table = self._store.read(shard)
        references, owners = references_in(table)
        files, _ = files_and_rows(to_numpy(table["row"])[owners])
        embedded = references.field("data")
        for index, name in enumerate(references.field("name").to_pylist()):
            if name is None:
                data = embedded[index].as_buffer()
                yield self._noted(_Original(xxh3_128_hexdigest(data), data.size, (shard, index)))
                continue
            if (name, folder := folders[files[index]]) not in self._named:
                self._named[name, folder] = self._file(name, folder)
            yield self._named[name, folder]

    def decoded(self, title: str, runner: Runner) -> tuple[list[Shard], dict[str, Outcome]]:
        """The shards of pictures, and the outcome for each hash."""
        tasks = [
            Task("images", cache_key(__name__, [one.hash for one in group]), _decode, (group,))
            for group in _groups(list(self._by_hash.values()))
        ]
        pictures = [receipt.shards[0] for receipt in runner.cached(title, tasks, Receipt)]
        outcomes = (one for shard in pictures for one in _outcomes(self._store.read(shard)))
        return pictures, dict(zip(self._by_hash, outcomes, strict=True))

    def _file(self, name: str, folder: Path | None) -> str | Outcome:
        try:
            path = path_of(name, folder)
            self.stamps.setdefault(path, stamp_of(path))
            real, size = permitted(path, folder)
            with reading():
                return self._noted(_Original(hash_file(real), size, real))
        except Rejected as rejected:
            return Outcome(fault=rejected.detail)

    def _noted(self, original: _Original) -> str:
        return self._by_hash.setdefault(original.hash, original).hash


def _groups(originals: list[_Original]) -> Iterator[list[_Original]]:
    """Most end at an image that its own hash picks, so a new image changes only its own group."""
    group, size = [], 0
    for original in originals:
        group.append(original)
        size += original.size
        if size > _GROUP_BYTES or not int(original.hash, 16) % _GROUP_IMAGES:
            yield group
            group, size = [], 0
    yield from [group] if group else []


def _decode(store: Store, key: str, originals: list[_Original]) -> Receipt:
    tables = []
    for original in originals:
        try:
            row = clean(_bytes_of(original, store))._asdict()
        except Rejected as rejected:
            row = {"fault": rejected.detail}
        tables.append(pa.Table.from_pylist([row], PICTURES))
    return Receipt(shards=[store.write(key, pa.concat_tables(tables))])


def _bytes_of(original: _Original, store: Store) -> bytes:
    if isinstance(place := original.place, Path):
        data = place.read_bytes() if place.is_file() else b""
    else:
        data = references_in(store.read(place[0]))[0].field("data")[place[1]].as_py()
    if xxh3_128_hexdigest(data) != original.hash:
        raise DataprepError(f"The image {place} changed during the run. Run again.")
    return data


def _outcomes(pictures: pa.Table) -> Iterator[Outcome]:
    for row in pictures.drop_columns("data").to_pylist():
        repairs, fault = row.pop("repairs") or (), row.pop("fault")
        yield Outcome(row, repairs, fault)
