"""Each fault of an image's file: it is repaired, or it is named."""

import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, PngImagePlugin

from dataprep_assets.images.cleaning import clean
from dataprep_assets.reasons import Rejected
from dataprep_tests.images.drawing import noise, pixels, saved

JPEG, PNG = saved(noise(), "JPEG"), saved(noise())
SECRET = b"Harbour Street"


def exif(orientation=1):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = SECRET.decode()
    return tags


def claiming(width, height):
    """A PNG whose header alone is that large."""
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


def frames(format, **options):
    return saved(noise(), format, save_all=True, append_images=[noise(1)], **options)


def noted():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Location", SECRET.decode())
    return notes


BROKEN = {
    "empty": (b"", "is empty"),
    "html": (b"<html>Not found</html>", "is none of JPEG"),
    "postscript": (saved(noise(), "EPS"), "is none of JPEG"),
    "half a jpeg": (JPEG[: len(JPEG) * 2 // 3], "is damaged"),
    "half a png": (PNG[: len(PNG) // 2], "is damaged"),
    "gif": (frames("GIF"), "several frames"),
    "apng": (frames("PNG"), "several frames"),
    "pages": (frames("TIFF"), "several frames"),
    "narrow": (saved(noise(size=(201, 1))), "201×1"),
    "a bomb that Pillow warns of": (claiming(10_000, 10_000), "more than 80,000,000 pixels"),
    "a bomb that Pillow refuses": (claiming(50_000, 50_000), "more than 80,000,000 pixels"),
    "floats": (saved(Image.new("F", (8, 8), 0.5), "TIFF"), "no known range"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_image_is_named(name):
    data, detail = BROKEN[name]
    with pytest.raises(Rejected, match=detail):
        clean(data)


@pytest.mark.parametrize("data", [JPEG, PNG, saved(noise(), "JPEG", progressive=True)], ids=len)
def test_a_clean_file_keeps_its_bytes(data):
    assert clean(data)[1:] == (48, 32, data, [])


TELLING = {
    "jpeg": saved(noise(), "JPEG", exif=exif(), comment=SECRET, xmp=SECRET, icc_profile=SECRET),
    "progressive": saved(noise(), "JPEG", exif=exif(), progressive=True, restart_marker_rows=1),
    "rgb jpeg": saved(noise(), "JPEG", exif=exif(), keep_rgb=True),
    "motion photo": JPEG + SECRET,
    "mpo": frames("MPO", exif=exif()),
    "png": saved(noise(), exif=exif(), pnginfo=noted()) + SECRET,
    "webp": saved(noise(), "WEBP", exif=exif(), icc_profile=SECRET),
}


@pytest.mark.parametrize("name", TELLING)
def test_metadata_goes_and_no_pixel_changes(name):
    data = TELLING[name]
    picture = clean(data)
    assert SECRET in data
    assert SECRET not in picture.data
    assert np.array_equal(pixels(picture.data), pixels(data))
    assert picture.repairs == ["image_converted"] * (name == "webp")
    assert Image.open(BytesIO(picture.data)).info.keys().isdisjoint(("exif", "icc_profile", "mp"))


@pytest.mark.parametrize(
    ("format", "turns"), [("JPEG", -1), ("PNG", -1), ("TIFF", -1), ("JPEG", 2)]
)
def test_a_turned_photo_is_stored_upright(format, turns):
    picture = clean(saved(noise(), format, exif=exif({-1: 6, 2: 3}[turns])))
    upright = np.rot90(pixels(saved(noise(), format)), turns)
    assert np.array_equal(pixels(picture.data), upright)
    assert (picture.height, picture.width) == upright.shape[:2]
    assert "image_rotated" in picture.repairs
    assert not Image.open(BytesIO(picture.data)).getexif()


def drawing(mode):
    """One black pixel on a clear ground, whose hidden colour is black too."""
    image = Image.new(mode, (2, 1))
    image.putpixel((0, 0), {"RGBA": (0, 0, 0, 255), "LA": (0, 255), "P": 1}[mode])
    if mode == "P":
        image.putpalette([0] * 6)
    return saved(image, **{"transparency": 0} if mode == "P" else {})


BLACK, WHITE, RED = [0] * 3, [255] * 3, [255, 0, 0]
GRADIENT = Image.fromarray(np.array([[0, 0x4040, 0xFFFF]], np.uint16))


@pytest.mark.parametrize(
    ("data", "row", "repair"),
    [
        (saved(Image.new("CMYK", (1, 1), (0, 255, 255, 0)), "JPEG"), [RED], "image_converted"),
        (saved(Image.new("RGB", (1, 1), "red").quantize()), [RED], "image_converted"),
        (saved(Image.new("L", (1, 1), 7)), [[7] * 3], "image_converted"),
        (saved(GRADIENT), [BLACK, [0x40] * 3, WHITE], "image_converted"),
        *((drawing(mode), [BLACK, WHITE], "image_flattened") for mode in ("RGBA", "LA", "P")),
    ],
    ids=["cmyk", "palette", "grey", "16 bits", "alpha", "grey with alpha", "clear palette"],
)
def test_other_colours_become_rgb(data, row, repair):
    picture = clean(data)
    assert (pixels(picture.data).tolist(), picture.repairs) == ([row], [repair])


def test_an_image_is_known_by_its_pixels():
    assert clean(PNG).id == clean(saved(noise(), "BMP")).id != clean(JPEG).id
    wide, tall = (clean(saved(Image.new("RGB", size))).id for size in ((4, 2), (2, 4)))
    assert wide != tall


@settings(max_examples=150)
@given(st.sampled_from(sorted(TELLING)), st.integers(0, 900), st.binary(max_size=4))
def test_any_damage_gives_a_reject_or_an_image_that_a_trainer_can_load(name, at, damage):
    data = TELLING[name]
    try:
        picture = clean(data[:at] + damage + data[at + 2 :])
    except Rejected:
        return
    assert pixels(picture.data).shape == (picture.height, picture.width, 3)
