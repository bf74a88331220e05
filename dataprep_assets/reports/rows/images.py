"""A row's images as a page shows them, and a record without the bytes of its own."""

import re
from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import Any, NamedTuple

from dataprep_assets.conversations.model import ImageRef
from dataprep_assets.images.cleaning import opened
from dataprep_assets.images.stored import open_pictures
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.pipeline.state import State
from dataprep_assets.recipe.model import Recipe

_LARGEST = (640, 640)
_BASE64 = re.compile(r"(?:data:image/[\w.+-]+;base64,|/9j/|_9j_|iVBOR|UklGR)[\w+/=-]{200,}")


class Thumbnail(NamedTuple):
    url: str
    size: str
    """That of the image itself."""


def thumbnail(data: bytes) -> Thumbnail:
    image = opened(data)
    size = f"{image.width}×{image.height}"
    image.thumbnail(_LARGEST)
    image.save(file := BytesIO(), "JPEG", quality=90)
    return Thumbnail(f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}", size)


def thumbnails(recipe: Recipe, source: str, images: Sequence[ImageRef]) -> dict[str, Thumbnail]:
    """By their ids: those that the cache still has."""
    state = State(recipe)
    record = CONVERSATIONS.of(source).stored(state) if images else None
    if not (record and record.images):
        return {}
    pictures = open_pictures(state.store, tuple(record.images.pictures), record.version)
    ids = {image["id"] for image in images}
    return {id: thumbnail(pictures[id][0].as_py()) for id in ids if id in pictures}


def without_image_data(value: Any) -> Any:
    """A text, or nested lists and mappings of them, with a word in place of each file's bytes."""
    if isinstance(value, dict):
        return {key: without_image_data(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(without_image_data, value))
    if isinstance(value, bytes):
        return f"[{len(value):,} bytes]"
    return _BASE64.sub("[an image in base64]", value) if isinstance(value, str) else value
