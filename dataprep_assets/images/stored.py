"""The decoded images in the cache, by their ids."""

from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.cache.arrow import flat
from dataprep_assets.cache.store import Shard, Store

PICTURES = pa.schema(
    {
        "id": pa.string(),
        "width": pa.int32(),
        "height": pa.int32(),
        "data": pa.binary(),
        "repairs": pa.list_(pa.string()),
        "fault": pa.string(),  # An image that has one has nothing else.
    }
)


class Pictures:
    """Of two files with the same pixels, the first one's bytes stand for both."""

    def __init__(self, store: Store, shards: tuple[Shard, ...]) -> None:
        self._places: dict[str, tuple[Shard, int, int]] = {}
        for shard in shards:
            table = store.read(shard)
            sizes = pc.binary_length(table["data"]).to_pylist()
            for index, id in enumerate(table["id"].to_pylist()):
                self._places.setdefault(id, (shard, index, sizes[index]))
        self._data = lru_cache(maxsize=1024)(lambda shard: store.read_verified(shard)["data"])

    def __contains__(self, id: str) -> bool:
        return id in self._places

    def __getitem__(self, id: str) -> pa.BinaryArray:
        """An image's file as the one value of an array, which is mapped into memory."""
        shard, index, _ = self._places[id]
        return flat(self._data(shard).slice(index, 1))

    def size(self, id: str) -> int:
        return self._places[id][2]


@lru_cache(maxsize=1)
def open_pictures(store: Store, shards: tuple[Shard, ...], build: str) -> Pictures:
    """Kept while one build is written, so that each shard is indexed and verified once."""
    return Pictures(store, shards)
