"""Users' text in a message: brief, without its secrets, and with nothing that a terminal obeys."""

import re
from itertools import pairwise

from dataprep_assets.screening.sensitive_values import mask, mask_pieces, sensitive_spans

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def excerpt(value: object, limit: int = 60) -> str:
    """Quote a user's value briefly, with control characters escaped and sensitive values hidden.

    It is never cut within one of those, since nothing would recognize the half.
    """
    text = repr(value)
    if len(text) <= limit:
        return mask(text)
    # A long secret has no space in it.
    window = text[: limit + 40] + text[limit + 40 : limit + 4000].partition(" ")[0]
    for start, end, kind in sensitive_spans(window):
        if start < limit - 1 < end:
            return f"{mask(text[:start])}[{kind.upper()}]…"
    return mask(text[: limit - 1]) + "…"


def excerpt_around(text: str, at: int) -> str:
    """Quote what stands near a position, without any part of a secret or of personal data."""
    edges = [max(at + offset, 0) for offset in (-500, -20, 20, 500)]
    return excerpt(mask_pieces([text[a:b] for a, b in pairwise(edges)])[1])


def printable(name: str) -> str:
    """A name on one line, with an escape for whatever a terminal would obey rather than show."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], name)


def visible(text: str) -> str:
    """As `printable`, for a text that keeps its line breaks and tabs."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)
