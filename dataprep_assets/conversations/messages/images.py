"""The ways to spell an image, and to say where in a chat it stands. Nothing is decoded here."""

import binascii
import re
from base64 import b64decode
from collections import Counter
from dataclasses import replace
from typing import Any

from dataprep_assets.conversations.messages.media import is_media
from dataprep_assets.conversations.model import IMAGE_MARK, ImageRef, Message
from dataprep_assets.conversations.values import filled
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected, Repair

COLUMNS = ("images", "image", "image_paths", "image_path")
PART_TYPES = ("image", "image_url", "input_image")
PLACEHOLDER = "<image>"
_ENCODED = ("bytes", "data", "base64")
_NESTED = ("image_url", "image", "source", "url", "path", "file_uri", "fileUri", "value")
PART_KEYS = frozenset({*_ENCODED, *_NESTED, "type", "index", "detail", "mime_type", "source_type"})
"""What is read of a part that is an image, or is known to leave it as it is."""
_TAG = r"<(?P<tag>img|image|audio|video)>(?P<name>[^<>]{1,2000})</(?P=tag)>"
_TAGS = re.compile(_TAG)
# The line break that LLaVA puts between a placeholder and the text is a template's to write.
_PLACES = re.compile(rf"{IMAGE_MARK}|{_TAG}\n?|{PLACEHOLDER}(?:\r?\n)?|\r?\n{PLACEHOLDER}\Z")


def invalid(detail: str) -> Rejected:
    return Rejected(Reason.INVALID_IMAGE, detail)


def image_of(value: Any) -> ImageRef:
    """A path, an address, bytes, or any API's object around one. A part may have none of these."""
    while isinstance(value, dict):
        if data := next(filter(None, map(value.get, _ENCODED)), None):
            return {"data": _decoded(data)}
        if value.get("file_id"):
            raise invalid("an image is kept by the provider, and is not fetched")
        if not (inner := next(filter(None, map(value.get, _NESTED)), None)):
            return {"index": value["index"]} if type(value.get("index")) is int else {}
        value = inner
    if isinstance(value, bytes):
        return {"data": value}
    if not isinstance(value, str):
        raise invalid(f"an image should be a path or its bytes, not {excerpt(value)}")
    if value.startswith("data:"):
        return {"data": _decoded(value)}
    return {"name": value.strip()}


def _decoded(data: Any) -> bytes:
    """Base64 in either alphabet, bare or as a `data:` URL."""
    if isinstance(data, bytes):
        return data
    text = "".join(str(data).rpartition("base64,")[2].split()).rstrip("=")
    try:
        return b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
    except (binascii.Error, ValueError):
        raise invalid("an image is not valid base64") from None


def require_shown(role: str) -> None:
    """Images are what a model is shown. It writes none, and templates drop a system message's."""
    if role not in ("user", "tool"):
        where = "an answer" if role == "assistant" else f"a {role} message"
        raise invalid(f"an image stands in {where}. Only a user or a tool can show one")


def with_images(messages: list[Message], column: list[Any], repairs: Counter[str]) -> list[Message]:
    """With the images of a row's column in their placeholders, and those that its texts name.

    `<image>\\nWhat is it?` and `["a.jpg"]` give the content `IMAGE_MARK + "What is it?"` and the
    images `[{"name": "a.jpg"}]`. Without a placeholder, they go before the row's one question.
    """
    listed = [image_of(item) for item in column if filled(item)]
    slots: list[int] = []

    def filling(image: ImageRef) -> ImageRef:
        if "name" in image or "data" in image:
            return image
        slots.append(index := image.get("index", len(slots)))
        return listed[index] if 0 <= index < len(listed) else {}

    def placed(message: Message) -> Message:
        parts, images = iter(message.images or ()), list[ImageRef]()

        def mark(found: re.Match[str]) -> str:
            if found["tag"]:
                image = None if message.role == "assistant" else _tagged(found)
            else:
                image = next(parts, None) if found[0] == IMAGE_MARK else {} if listed else None
            if image is None:
                return found[0]
            require_shown(message.role)
            images.append(filling(image))
            return IMAGE_MARK

        content = _PLACES.sub(mark, message.content)
        return replace(message, content=content, images=images) if images else message

    messages = list(map(placed, messages))
    questions = [n for n, message in enumerate(messages) if message.role == "user"]
    if listed and len(questions) == 1 and not any(message.images for message in messages):
        question = messages[questions[0]]
        content = IMAGE_MARK * len(listed) + question.content
        messages[questions[0]] = replace(question, content=content, images=listed)
        repairs[Repair.IMAGE_PLACED_FIRST] += 1
    elif set(slots) != set(range(len(listed))):
        raise mismatch(len(slots), len(listed))
    if not all(image for message in messages for image in message.images or ()):
        raise invalid("an image has neither a path nor bytes")
    return messages


def mismatch(placeholders: int, images: int) -> Rejected:
    return invalid(f"its placeholders number {placeholders}, and its images {images}")


def names_media(text: str) -> bool:
    """Qwen-VL's files name an image in the text: `<img>1.jpg</img>`."""
    return "<" in text and "</" in text and _TAGS.search(text) is not None


def _tagged(found: re.Match[str]) -> ImageRef | None:
    """`None` for markup that only looks like it."""
    if not (is_media(found["name"]) or found["name"].startswith(("http://", "https://"))):
        return None
    if found["tag"] in ("audio", "video"):
        detail = f"`<{found['tag']}>` is not supported, only text and images"
        raise Rejected(Reason.UNSUPPORTED_CONTENT, detail)
    return image_of(found["name"])
