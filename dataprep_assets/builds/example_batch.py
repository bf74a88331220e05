"""Examples picked out of token shards, in any order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from dataprep_assets.cache.arrow import Ints, offsets_of, ragged, read_arrow
from dataprep_assets.images.stored import Pictures

_LISTS = ("input_ids", "trained", "token_type_ids")


class TokenShard:
    """A token shard, mapped into memory, with the values and offsets of its int32 lists."""

    def __init__(self, path: Path) -> None:
        self.table = read_arrow(path)
        # A memoryview is several times cheaper to index and to slice than a NumPy array.
        self.lists = {name: [part.data for part in ragged(self.table[name])] for name in _LISTS}

    @property
    def has_images(self) -> bool:
        return bool(self.table["images"].null_count < len(self.table))


@lru_cache(maxsize=1)
def open_shards(paths: tuple[Path, ...], build: str) -> list[TokenShard]:
    """Kept while one build is written, so that each page is mapped once."""
    return [TokenShard(path) for path in paths]


@dataclass(frozen=True)
class ExampleBatch:
    """Some examples, and the rows that they form.

    `shard=[0, 1, 0], index=[7, 2, 3], rows=[0, 2, 3]` is two rows. The first packs example 7 of
    shard 0 and example 2 of shard 1, and the second holds example 3 of shard 0.
    """

    shards: Sequence[TokenShard]
    template_arguments: Sequence[Any]
    """Those of each shard's source."""
    shard: Ints
    index: Ints
    """Each example's position in its shard."""
    rows: Ints
    """Where each row starts among the examples."""
    pictures: Pictures | None = None

    def gather(self, column: str) -> tuple[Ints, Ints]:
        """The examples' lists end to end, read-only, and where each starts."""
        lists = [shard.lists[column] for shard in self.shards]
        runs = []
        for shard, index in zip(self.shard.tolist(), self.index.tolist(), strict=True):
            values, offsets = lists[shard]
            runs.append(values[offsets[index] : offsets[index + 1]])
        lengths = np.fromiter(map(len, runs), np.int64, len(runs))
        return np.frombuffer(b"".join(runs), np.int32), offsets_of(lengths)
