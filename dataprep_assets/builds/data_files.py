"""Writing splits in the layout of `DatasetDict.save_to_disk`, one file per task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dataprep_assets.builds.example_batch import ExampleBatch, open_shards
from dataprep_assets.builds.images import image_bytes
from dataprep_assets.builds.kinds.base import BuildKind
from dataprep_assets.cache.arrow import Ints, offsets_of, sums
from dataprep_assets.cache.files import digest
from dataprep_assets.cache.saved_dataset import write_split_names, write_split_state
from dataprep_assets.cache.store import ArrowFile, Shard, Store
from dataprep_assets.execution.tasks import Runner
from dataprep_assets.images.stored import Pictures, open_pictures
from dataprep_assets.selection.arrangement import Arrangement
from dataprep_assets.selection.example_pool import ExamplePool

FILE_TOKENS = 8 << 20
BATCH_TOKENS = 1 << 18
_TOKEN_BYTES = 9
"""An id, a label and a mask. Images count against those two budgets by their bytes."""


@dataclass(frozen=True)
class WritePlan:
    """What each task that writes a data file needs: where to, in which columns, and from what."""

    folder: Path
    kind: BuildKind
    schema: pa.Schema
    shards: tuple[Path, ...]
    template_arguments: Sequence[Any]
    store: Store
    image_shards: tuple[Shard, ...]

    def pictures(self) -> Pictures | None:
        shards = self.image_shards
        return open_pictures(self.store, shards, self.folder.name) if shards else None


def _cuts(sizes: Ints, budget: int) -> list[int]:
    """Bounds that divide some rows into runs of about one budget each."""
    starts = offsets_of(sizes)[:-1] // budget
    return [*np.flatnonzero(np.diff(starts, prepend=-1)).tolist(), len(sizes)]


def write_split(
    plan: WritePlan, name: str, pool: ExamplePool, arranged: Arrangement, runner: Runner
) -> list[ArrowFile]:
    weights = pool.tokens
    if pictures := plan.pictures():
        weights = weights + image_bytes(pool, pictures) // _TOKEN_BYTES
    sizes = sums(weights[arranged.examples], arranged.rows)
    cuts = _cuts(sizes, FILE_TOKENS)
    (plan.folder / name).mkdir()
    calls = []
    for number, (start, end) in enumerate(pairwise(cuts)):
        rows = arranged.rows[start : end + 1]
        examples = arranged.examples[rows[0] : rows[-1]]
        file = f"{name}/data-{number:05}-of-{len(cuts) - 1:05}.arrow"
        content = (pool.group[examples], pool.index[examples], rows - rows[0], sizes[start:end])
        calls.append((file, _write_file, (plan, file, *content)))
    return runner.each(f"training set: writing {name}", calls)


def _write_file(
    plan: WritePlan, name: str, shard: Ints, index: Ints, rows: Ints, sizes: Ints
) -> ArrowFile:
    shards, pictures = open_shards(plan.shards, plan.folder.name), plan.pictures()

    def batch(start: int, end: int) -> pa.RecordBatch:
        own = slice(rows[start], rows[end])
        starts = rows[start : end + 1] - rows[start]
        examples = ExampleBatch(
            shards, plan.template_arguments, shard[own], index[own], starts, pictures
        )
        return pa.record_batch(plan.kind.columns(examples, plan.schema), schema=plan.schema)

    batches = (batch(start, end) for start, end in pairwise(_cuts(sizes, BATCH_TOKENS)))
    return write_stream(plan.folder, name, plan.schema, batches)


def write_stream(
    folder: Path, name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> ArrowFile:
    rows = 0
    with pa.ipc.new_stream(str(folder / name), schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            rows += batch.num_rows
    return ArrowFile.of(folder / name, name, schema, rows)


def describe_splits(folder: Path, splits: dict[str, list[ArrowFile]]) -> None:
    """Write what `load_from_disk` needs. `datasets` itself would copy every row to do it."""
    write_split_names(folder, list(splits))
    for name, files in splits.items():
        fingerprint = digest([file.checksum for file in files])[:16]
        write_split_state(folder / name, [Path(file.name).name for file in files], fingerprint)
