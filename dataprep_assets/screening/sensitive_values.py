"""Finding the secrets and personal data of one text, and hiding them wherever text is shown."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from dataprep_assets.screening import personal_data, secrets
from dataprep_assets.screening.model import Detector, Screen, compiled
from dataprep_assets.screening.unescaping import PlainText

SENSITIVE = {Screen.SECRETS: secrets.DETECTORS, Screen.PERSONAL_DATA: personal_data.DETECTORS}
"""The screens whose findings are values that can be replaced."""
SCREEN_OF = {detector.kind: screen for screen, some in SENSITIVE.items() for detector in some}
_KINDS = "|".join(SCREEN_OF).upper()
PLACEHOLDER = rf"\[(?:{_KINDS})(?:_[0-9a-f]+)?\]"


class Value(NamedTuple):
    start: int
    end: int
    kind: str


def detectors_of(screens: Collection[str]) -> list[Detector]:
    return [d for screen, detectors in SENSITIVE.items() if screen in screens for d in detectors]


def values_in(plain: str, detectors: Iterable[Detector]) -> list[Value]:
    """What some detectors find in a `PlainText.text`, in order and without overlaps."""
    return disjoint(Value(*span, d.kind) for d in detectors for span in d.find(plain))


def disjoint(values: Iterable[Value]) -> list[Value]:
    """Values that overlap become one, of the kind of the first and longest."""
    merged: list[Value] = []
    for value in sorted(values, key=lambda value: (value.start, -value.end)):
        if merged and value.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, value.end))
        else:
            merged.append(value)
    return merged


def sensitive_spans(text: str, screens: Collection[str] = (Screen.SECRETS,)) -> list[Value]:
    """Where a text holds values of these screens."""
    plain = PlainText(text)
    if not compiled(secrets.ANY_SECRET).search(plain.text):
        screens = [screen for screen in screens if screen != Screen.SECRETS]
    detectors = [d for d in detectors_of(screens) if compiled(d.hint).search(plain.text)]
    found = values_in(plain.text, detectors)
    return [Value(*plain.original_span((start, end)), kind) for start, end, kind in found]


def mask(text: str, screens: Collection[str] = (Screen.SECRETS,)) -> str:
    """A text that is fit to be shown or logged: `use sk-…` becomes `use [API_KEY]`.

    Mask before shortening a text, since half a key is no longer recognized.
    """
    return mask_pieces([text], screens)[0]


def unnumbered(text: str) -> str:
    """A redacted text as `mask` spells it: `[EMAIL_2]` becomes `[EMAIL]`."""
    return compiled(rf"(\[(?:{_KINDS}))_[0-9a-f]+\]").sub(r"\1]", text)


def mask_pieces(pieces: list[str], screens: Collection[str] = (Screen.SECRETS,)) -> list[str]:
    """`mask` for a text in pieces, such as tokens. A value's first piece gets its placeholder."""
    text = "".join(pieces)
    values = sensitive_spans(text, screens)[::-1]
    if not values:
        return pieces
    masked, start = [], 0
    for piece in pieces:
        at, end, kept = start, start + len(piece), ""
        while values and values[-1].start < end:
            value = values[-1]
            if value.start >= at:
                kept += f"{text[at : value.start]}[{value.kind.upper()}]"
            at = min(value.end, end)
            if value.end > end:
                break
            values.pop()
        masked.append(kept + text[at:end])
        start = end
    return masked


def mask_all(value: Any, screens: Collection[str] = (Screen.SECRETS,)) -> Any:
    """`mask` for every text in nested lists and mappings, such as a source's record."""
    if isinstance(value, dict):
        return {mask_all(k, screens): _mask_named(k, v, screens) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [mask_all(item, screens) for item in value]
    return _mask_named("", value, screens)


def _mask_named(key: object, value: Any, screens: Collection[str]) -> Any:
    """A key such as `api_key` or `phone` says what its value is."""
    if isinstance(value, dict | list | tuple):
        return mask_all(value, screens)
    if not isinstance(value, str | int):
        return value
    masked = mask_pieces([f"{key}: " if key else "", str(value)], screens)[1]
    return value if masked == str(value) else masked
