"""A JPEG or a PNG with nothing but what its pixels are decoded from. They are not encoded again."""

import re

_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
"""The start of a JPEG's segment. The other pairs stand within compressed data, or have no body."""
_END, _COMMENT, _APPLICATIONS = 0xD9, 0xFE, range(0xE0, 0xF0)
_SCAN = 0xDA


def bare_jpeg(data: bytes) -> bytes:
    """Without EXIF, XMP, comments and thumbnails, or a second picture or a film after its end."""
    kept, at, scanning = [data[:2]], 2, False
    while found := _MARKER.search(data, at):
        start, kind = found.start(), found[0][1]
        kept += [data[at:start]] * scanning
        if kind == _END:
            return b"".join([*kept, found[0]])
        at = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        body, scanning = data[start + 4 : at], kind == _SCAN
        # These two say how the colours are coded.
        if kind == 0xE0 and body.startswith(b"JFIF\0") and len(body) >= 14:
            kept.append(b"\xff\xe0\x00\x10" + body[:12] + b"\0\0")
        elif kind == 0xEE and body.startswith(b"Adobe") and len(body) >= 12:
            kept.append(b"\xff\xee\x00\x0e" + body[:12])
        elif kind != _COMMENT and kind not in _APPLICATIONS:
            kept.append(data[start:at])
    return b"".join([*kept, data[at:]])


def bare_png(data: bytes) -> bytes:
    """Only for one in RGB without transparency, which needs no other chunk."""
    kept, at, kind = [data[:8]], 8, b""
    while at < len(data) and kind != b"IEND":
        kind, end = data[at + 4 : at + 8], at + 12 + int.from_bytes(data[at : at + 4])
        kept += [data[at:end]] * (kind in (b"IHDR", b"IDAT", b"IEND"))
        at = end
    return b"".join(kept)
