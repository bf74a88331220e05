"""The second half of `<name>_conversations`: each image decoded once, and put into its rows.

A row is first stored with its images as it spells them, whatever is in their files. Other tasks
decode those, a group at a time. A third kind then writes each shard again, so that a message
refers to its images by their pixels. An edited file redoes its group, and the shards that show it.
"""

import os
from collections import Counter
from pathlib import Path

import pyarrow as pa

from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.files import digest
from dataprep_assets.cache.store import Receipt, Shard, Store
from dataprep_assets.conversations.record import ConversationsRecord, StoredImages
from dataprep_assets.conversations.tasks import conversation_settings
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.images.files import identity, image_folder
from dataprep_assets.images.originals import Originals
from dataprep_assets.images.references import refer, references_in
from dataprep_assets.recipe.review import excluded_hashes
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.model import SourceRecord


def with_images(
    record: ConversationsRecord, source: Source, folder: Path, files: SourceRecord, runner: Runner
) -> ConversationsRecord:
    """A source without images is returned as it is."""
    store, title = runner.store, f"{source.name}: decoding images"
    if not any(len(references_in(table)[0]) for _, table in record.tables(store)):
        return record
    originals = Originals(store)
    folders = {file.label: image_folder(source, folder, file) for file in files.files}
    shown = [
        list(originals.in_shard(shard, [folders[file] for file in origins.files]))
        for origins, shard in record.shards()
    ]
    pictures, outcomes = originals.decoded(title, runner)
    tasks, excluded = [], excluded_hashes(folder)
    review = excluded and conversation_settings(source, folder)
    for (origins, shard), found in zip(record.shards(), shown, strict=True):
        own = [outcomes[one] if isinstance(one, str) else one for one in found]
        key = cache_key(__name__, shard.checksum, own, review)
        tasks.append(Task(origins.label, key, refer, (shard, own, source, excluded)))
    paths = [
        os.fsencode(path.relative_to(folder) if path.is_relative_to(folder) else path)
        for path in originals.stamps
    ]
    key = cache_key(__name__, digest(list(map(bytes.hex, paths))))
    *referred, listed = runner.cached(
        title, [*tasks, Task("images", key, _list, (paths,))], Receipt
    )
    outputs, receipts = [], iter(referred)
    for output in record.outputs:
        shards, counts, fresh = list[Shard](), Counter(output.counts), output.fresh
        for shard, receipt in zip(output.shards, receipts, strict=False):
            shards += (piece.at(shard.row_offset) for piece in receipt.shards)
            counts.update(receipt.counts)
            fresh |= receipt.fresh
        outputs.append(
            output.model_copy(update={"shards": shards, "counts": counts, "fresh": fresh})
        )
    stamps = identity(originals.stamps.values())
    images = StoredImages(pictures=pictures, paths=listed.shards[0], stamps=stamps)
    return record.model_copy(update={"outputs": outputs, "images": images})


def _list(store: Store, key: str, paths: list[bytes]) -> Receipt:
    return Receipt(shards=[store.write(key, pa.table({"path": pa.array(paths, pa.binary())}))])
