"""The second half of `<name>_conversations`: each image decoded once, and put into its rows.

A row is first stored with its images as it spells them, whatever is in their files. Other tasks
decode those, a group at a time. A third kind then writes each shard again, so that a message
refers to its images by their pixels. An edited file redoes its group, and the shards that show it.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_hexdigest

from dataprep_assets.cache.arrow import flat, to_numpy
from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.files import digest, hash_file
from dataprep_assets.cache.store import Receipt, Shard, Store
from dataprep_assets.conversations.messages.images import PLACEHOLDER, invalid, mismatch
from dataprep_assets.conversations.model import IMAGE_MARK, Conversation, ImageRef, to_table
from dataprep_assets.conversations.record import ConversationsRecord, StoredImages
from dataprep_assets.conversations.rules.reviewed import reviewed_in
from dataprep_assets.conversations.split_names import SPLITS
from dataprep_assets.conversations.tasks import conversation_settings
from dataprep_assets.errors import DataprepError
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.file_stamp import Stamp, stamp_of
from dataprep_assets.images.cleaning import clean
from dataprep_assets.images.files import identity, image_folder, path_of, permitted, reading
from dataprep_assets.images.stored import PICTURES
from dataprep_assets.origins import files_and_rows
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.review import excluded_hashes
from dataprep_assets.recipe.secrets import public_location
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.model import SourceRecord

_GROUP_IMAGES, _GROUP_BYTES = 48, 16 << 20


class _Original(NamedTuple):
    """An image's bytes as the user has them: in a file, or among a shard's references."""

    hash: str
    size: int
    place: Path | tuple[Shard, int]


class _Outcome(NamedTuple):
    image: ImageRef = {}
    repairs: Sequence[str] = ()
    fault: str | None = None


def with_images(
    record: ConversationsRecord, source: Source, folder: Path, files: SourceRecord, runner: Runner
) -> ConversationsRecord:
    """A source without images is returned as it is."""
    store, title = runner.store, f"{source.name}: decoding images"
    if not any(len(_references(table)) for _, table in record.tables(store)):
        return record
    finder = _Finder(store)
    folders = {file.label: image_folder(source, folder, file) for file in files.files}
    shown = [
        list(finder.in_shard(shard, [folders[file] for file in origins.files]))
        for origins, shard in record.shards()
    ]
    tasks = [
        Task("images", cache_key(__name__, [one.hash for one in group]), _decode, (group,))
        for group in _groups(list(finder.originals.values()))
    ]
    pictures = [receipt.shards[0] for receipt in runner.cached(title, tasks, Receipt)]
    decoded = (outcome for shard in pictures for outcome in _outcomes(store.read(shard)))
    outcomes = dict(zip(finder.originals, decoded, strict=True))
    tasks, excluded = [], excluded_hashes(folder)
    review = excluded and conversation_settings(source, folder)
    for (origins, shard), found in zip(record.shards(), shown, strict=True):
        own = [outcomes[one] if isinstance(one, str) else one for one in found]
        key = cache_key(__name__, shard.checksum, own, review)
        tasks.append(Task(origins.label, key, _refer, (shard, own, source, excluded)))
    paths = list(map(os.fsencode, finder.stamps))
    key = cache_key(__name__, digest(list(map(bytes.hex, paths))))
    *referred, listed = runner.cached(
        title, [*tasks, Task("images", key, _list, (paths,))], Receipt
    )
    outputs, receipts = [], iter(referred)
    for output in record.outputs:
        shards, counts, fresh = [], Counter(output.counts), output.fresh
        for shard, receipt in zip(output.shards, receipts, strict=False):
            shards.append(receipt.shards[0].at(shard.row_offset))
            counts.update(receipt.counts)
            fresh |= receipt.fresh
        outputs.append(
            output.model_copy(update={"shards": shards, "counts": counts, "fresh": fresh})
        )
    stamps = identity(finder.stamps.values())
    images = StoredImages(pictures=pictures, paths=listed.shards[0], stamps=stamps)
    return record.model_copy(update={"outputs": outputs, "images": images})


def decoded_now(chat: Conversation | Rejected, folder: Path | None) -> Conversation | Rejected:
    """One row as a shard would hold it, without the cache."""
    if isinstance(chat, Rejected) or not chat.images():
        return chat

    def decoded(image: ImageRef) -> ImageRef:
        try:
            if (data := image.get("data")) is None:
                with reading():
                    data = permitted(path_of(image["name"], folder), folder)[0].read_bytes()
            picture = clean(data)
        except Rejected as rejected:
            raise _named(image.get("name"), rejected.detail) from None
        return {"id": picture.id, "width": picture.width, "height": picture.height}

    try:
        shown = [replace(m, images=m.images and [*map(decoded, m.images)]) for m in chat.messages]
    except Rejected as rejected:
        return rejected
    return replace(chat, messages=shown)


def _named(name: str | None, fault: str) -> Rejected:
    if name is None:
        return invalid(f"an image in the row {fault}")
    return invalid(f"the image {excerpt(public_location(name), 200)} {fault}")


def _references(table: pa.Table) -> pa.StructArray:
    return flat(table["messages"]).flatten().field("images").flatten()


class _Finder:
    """Gathers the distinct images of a source. Each file is looked at once."""

    def __init__(self, store: Store) -> None:
        self._store, self._named = store, dict[tuple[str, Path | None], str | _Outcome]()
        self.originals: dict[str, _Original] = {}
        self.stamps: dict[Path, Stamp | None] = {}

    def in_shard(self, shard: Shard, folders: list[Path | None]) -> Iterator[str | _Outcome]:
        """For each reference, its original's hash, or why it has none. Each file has a folder."""
        table = self._store.read(shard)
        references, chats = _references(table), flat(table["messages"])
        messages = to_numpy(chats.flatten().field("images").value_parent_indices())
        rows = to_numpy(table["row"])[to_numpy(chats.value_parent_indices())[messages]]
        files, _ = files_and_rows(rows)
        embedded = references.field("data")
        for index, name in enumerate(references.field("name").to_pylist()):
            if name is None:
                data = embedded[index].as_buffer()
                yield self._noted(_Original(xxh3_128_hexdigest(data), data.size, (shard, index)))
                continue
            if (name, folder := folders[files[index]]) not in self._named:
                self._named[name, folder] = self._file(name, folder)
            yield self._named[name, folder]

    def _file(self, name: str, folder: Path | None) -> str | _Outcome:
        try:
            path = path_of(name, folder)
            self.stamps.setdefault(path, stamp_of(path))
            real, size = permitted(path, folder)
            with reading():
                return self._noted(_Original(hash_file(real), size, real))
        except Rejected as rejected:
            return _Outcome(fault=rejected.detail)

    def _noted(self, original: _Original) -> str:
        return self.originals.setdefault(original.hash, original).hash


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
        data = _references(store.read(place[0])).field("data")[place[1]].as_py()
    if xxh3_128_hexdigest(data) != original.hash:
        raise DataprepError(f"The image {place} changed during the run. Run again.")
    return data


def _outcomes(pictures: pa.Table) -> Iterator[_Outcome]:
    for row in pictures.drop_columns("data").to_pylist():
        repairs, fault = row.pop("repairs") or (), row.pop("fault")
        yield _Outcome(row, repairs, fault)


def _list(store: Store, key: str, paths: list[bytes]) -> Receipt:
    return Receipt(shards=[store.write(key, pa.table({"path": pa.array(paths, pa.binary())}))])


def _refer(
    store: Store,
    key: str,
    shard: Shard,
    outcomes: list[_Outcome],
    source: Source,
    excluded: dict[str, str],
) -> Receipt:
    """The shard with each reference's outcome. Its counts are what that adds to the shard's."""
    table = store.read_verified(shard)
    chats = flat(table["messages"])
    messages, rows = chats.flatten(), to_numpy(chats.value_parent_indices())
    lists = messages.field("images")
    owners = rows[to_numpy(lists.value_parent_indices())].tolist()
    faults = _misplaced(messages, rows)
    names = _references(table).field("name").to_pylist()
    for row, name, outcome in zip(owners, names, outcomes, strict=True):
        if outcome.fault and row not in faults:
            faults[row] = _named(name, outcome.fault)
    pairs = zip(owners, outcomes, strict=True)
    counts = Counter(repair for row, one in pairs if row not in faults for repair in one.repairs)

    values = pa.array([outcome.image for outcome in outcomes], lists.type.value_type)
    fields = dict(zip(messages.type.names, messages.flatten(), strict=True))
    fields["images"] = pa.ListArray.from_arrays(lists.offsets, values, mask=lists.is_null())
    messages = pa.StructArray.from_arrays(fields.values(), fields=messages.type)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns["messages"] = pa.ListArray.from_arrays(chats.offsets, messages)
    reviewed = reviewed_in(pa.table(columns, table.schema), source, excluded) if excluded else {}
    if faults := faults | reviewed:
        counts.update([*(fault.reason for fault in faults.values()), *["excluded"] * len(reviewed)])
        splits = table["split"].take(pa.array(faults, pa.int64())).drop_null()
        counts.subtract(SPLITS[split] for split in splits.to_pylist())
        rejects = to_table(
            [*range(len(table))], [faults.get(n, Conversation([])) for n in range(len(table))]
        )
        for name in columns.keys() - {"row", "record", "records"}:
            column = flat(columns[name])
            blank = (
                flat(rejects[name])
                if name in rejects.column_names
                else pa.scalar(None, column.type)
            )
            columns[name] = pc.if_else(flat(rejects["reason"]).is_valid(), blank, column)
    written = store.write(key, pa.table(columns, table.schema), row_offset=shard.row_offset)
    return Receipt(shards=[written], counts=counts)


def _misplaced(messages: pa.StructArray, rows: np.ndarray) -> dict[int, Rejected]:
    """Rows whose marks are not their images, and those that lack the image of a placeholder."""
    content = messages.field("content")
    images = to_numpy(messages.field("images").value_lengths().fill_null(0))
    marks = to_numpy(pc.count_substring(content, IMAGE_MARK)) * (images > 0)
    # Elsewhere it may be a word of HTML. In a source with images it stands for one.
    asked = to_numpy(pc.equal(messages.field("role"), "user"))
    marks += to_numpy(pc.count_substring(content, PLACEHOLDER)) * asked
    wanted, given = np.bincount(rows, marks), np.bincount(rows, images)
    return {
        row: mismatch(int(wanted[row]), int(given[row])) for row in rows[marks != images].tolist()
    }
