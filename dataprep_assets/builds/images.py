"""A build's column `images`, and the settings under which it cannot be written."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dataprep_assets.builds.example_batch import ExampleBatch
from dataprep_assets.cache.arrow import Ints, flat, offsets_of, sums, to_numpy
from dataprep_assets.errors import RecipeError
from dataprep_assets.images.processor import LEAVE_OUT
from dataprep_assets.images.stored import Pictures
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.selection.example_pool import ExamplePool

_IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_FEATURES = {"images": {"feature": {"_type": "Image"}, "_type": "List"}}
_EXPORTS = ("parquet", "arrow")


def with_images_column(schema: pa.Schema) -> pa.Schema:
    """Its metadata makes `datasets` load the column as `List(Image())`."""
    metadata = {"huggingface": json.dumps({"info": {"features": _FEATURES}})}
    return schema.append(pa.field("images", pa.list_(_IMAGE))).with_metadata(metadata)


def require_room_for_images(recipe: Recipe) -> None:
    if recipe.packing:
        raise RecipeError(f"Rows with images cannot be packed. Remove `packing`. {LEAVE_OUT}")
    if unfit := [name for name in recipe.exports if name not in _EXPORTS]:
        raise RecipeError(
            f"The `{unfit[0]}` export cannot hold images, as {' and '.join(_EXPORTS)} can. "
            f"Remove it. {LEAVE_OUT}"
        )


def images_column(batch: ExampleBatch) -> pa.ListArray:
    """A file's name may tell as much as its metadata, so no path is given."""
    assert batch.pictures
    places = zip(batch.shard.tolist(), batch.index.tolist(), strict=True)
    shown = [batch.shards[shard].table["images"][index].as_py() or () for shard, index in places]
    files = [batch.pictures[image["id"]] for images in shown for image in images]
    parts = [
        pa.concat_arrays([pa.nulls(0, pa.binary()), *files]),
        pa.nulls(len(files), pa.string()),
    ]
    offsets = pa.array(offsets_of(list(map(len, shown))), pa.int32())
    return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(parts, fields=_IMAGE))


def image_bytes(pool: ExamplePool, pictures: Pictures) -> Ints:
    """For each example, the size of its images' files."""
    found: list[Sequence[int] | Ints] = []
    for number, group in enumerate(pool.groups):
        assert group.tokens
        lists = flat(pool.store.read(group.tokens)["images"]).take(pool.index[pool.span(number)])
        sizes = np.array(list(map(pictures.size, lists.flatten().field("id").to_pylist())), int)
        found.append(sums(sizes, offsets_of(to_numpy(lists.value_lengths().fill_null(0)))))
    return np.concatenate(found)
