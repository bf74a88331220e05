"""Media that nothing reads. A row that has some cannot be trained without it."""

import re
from collections.abc import Container, Mapping
from functools import lru_cache
from typing import Any

from dataprep_assets.reasons import Reason, Rejected

_ALWAYS = frozenset({"images", "image", "videos", "video", "audios", "audio"})
_NAME = re.compile(r"(?i)image|(?<![a-z])(img|wav)|photo|picture|screenshot|video|audio|speech")
_PLACE = re.compile(r"(?i)(image|img|video|audio|wav)s?_?(path|url|uri|file|base64|b64|bytes)s?")
_FILE = re.compile(r"(?i)\.(jpe?g|png|gif|webp|bmp|tiff?|wav|mp3|flac|ogg|m4a|mp4|mov|webm)(\?|$)")


def is_media(value: Any) -> bool:
    """Whether it is binary data, a data URL, or the name of a media file."""
    if not isinstance(value, str):
        return isinstance(value, bytes)
    inline = value.startswith(("data:image/", "data:audio/", "data:video/"))
    return inline or (len(value) < 2000 and value.count(" ") < 3 and bool(_FILE.search(value)))


def refuse_media(
    mapping: Mapping[str, Any], ignored: Container[str], *, document: bool = False
) -> None:
    """A `document` of raw text may link to where it came from, as a transcript to its video."""
    for key in _media_keys(tuple(mapping)):
        if document and key.endswith(("url", "uri")):
            continue
        value = mapping[key]
        first = value[0] if isinstance(value, list) and value else value
        values = first.values() if isinstance(first, dict) else [first]
        certain = key in _ALWAYS or _PLACE.fullmatch(key)
        if value and (certain or any(map(is_media, values))) and key.lower() not in ignored:
            detail = f"`{key}` is not supported, only text and a chat's `columns.images`"
            raise Rejected(Reason.UNSUPPORTED_CONTENT, detail)


@lru_cache(maxsize=1024)
def _media_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(key for key in keys if _NAME.search(key))
