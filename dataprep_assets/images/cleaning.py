"""One image, decoded whole, and made upright RGB without metadata. Pillow is imported on use."""

import warnings
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from xxhash import xxh3_128

from dataprep_assets.conversations.messages.images import invalid
from dataprep_assets.images.metadata import bare_jpeg, bare_png
from dataprep_assets.reasons import Rejected, Repair

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_BYTES = 64 << 20
MAX_PIXELS = 80_000_000
MAX_RATIO = 200
"""Several processors raise for a narrower image."""
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_BARE = {"JPEG": bare_jpeg, "MPO": bare_jpeg, "PNG": bare_png}
_TOO_MANY_PIXELS = f"has more than {MAX_PIXELS:,} pixels"


class Picture(NamedTuple):
    id: str
    width: int
    height: int
    data: bytes
    """A JPEG or a PNG."""
    repairs: list[str]


def clean(data: bytes) -> Picture:
    """Raises `Rejected`, with what is to follow the image's name."""
    from PIL import Image, UnidentifiedImageError

    try:
        with warnings.catch_warnings(action="ignore"):
            return _cleaned(data)
    except (Rejected, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise invalid(_TOO_MANY_PIXELS) from None
    except UnidentifiedImageError:
        raise invalid(f"is none of {', '.join(_FORMATS)}" if data else "is empty") from None
    except Exception as error:  # Each decoder raises its own kinds.
        raise invalid(f"is damaged: {error}") from None


def opened(data: bytes) -> "Image":
    """Only its header is read."""
    from PIL import Image

    return Image.open(BytesIO(data), formats=_FORMATS)


def pixel_id(image: "Image") -> str:
    """The same for one image in two files, unless one was compressed with a loss."""
    return xxh3_128(image.tobytes(), seed=image.width).hexdigest()


def _cleaned(data: bytes) -> Picture:
    from PIL import ExifTags, ImageOps

    image = opened(data)
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise invalid(_TOO_MANY_PIXELS)
    if max(image.size) > MAX_RATIO * min(image.size):
        raise invalid(f"is {width}×{height}: one side is over {MAX_RATIO} times the other")
    # A camera's MPO is one photo, with a preview or a depth map behind it.
    if getattr(image, "is_animated", False) and image.format != "MPO":
        raise invalid("has several frames, and only the first would be seen")
    turned = image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)
    repairs = [Repair.IMAGE_ROTATED] * turned + [
        Repair.IMAGE_FLATTENED
    ] * image.has_transparency_data
    bare = _BARE.get(image.format or "")
    if bare and image.mode == "RGB" and not repairs:
        image = opened(data := bare(data))
        return Picture(pixel_id(image), width, height, data, [])
    if not image.has_transparency_data and (image.mode != "RGB" or not bare):
        repairs.append(Repair.IMAGE_CONVERTED)
    ImageOps.exif_transpose(image, in_place=True)
    image = _in_rgb(image)
    image.save(file := BytesIO(), "PNG", compress_level=1)
    return Picture(pixel_id(image), *image.size, bare_png(file.getvalue()), [*repairs])


def _in_rgb(image: "Image") -> "Image":
    from PIL import Image

    if image.mode[0] in "IF":  # `convert` would make all but the darkest values white.
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            raise invalid("holds measurements with no known range. Save it with 8 or 16 bits")
        clear = values == image.info.get("transparency", -1)
        image = Image.fromarray(np.where(clear, 255, values >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
