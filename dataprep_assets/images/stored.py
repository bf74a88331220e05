"""The decoded images in the cache, by their ids."""

from collections.abc import Sequence
from functools import lru_cache

import pyarrow as pa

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

    def __init__(self, store: Store, shards: Sequence[Shard]) -> None:
        self._places: dict[str, tuple[Shard, int]] = {}
        for shard in shards:
            for index, id in enumerate(store.read(shard)["id"].to_pylist()):
                self._places.setdefault(id, (shard, index))
        self._data = lru_cache(maxsize=1024)(lambda shard: store.read_verified(shard)["data"])

    def __getitem__(self, id: str) -> pa.Buffer:
        """An image's file, mapped into memory."""
        shard, index = self._places[id]
        return self._data(shard)[index].as_buffer()
