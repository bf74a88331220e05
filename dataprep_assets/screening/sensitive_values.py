"""Finding the secrets and personal data of one text, and hiding them wherever text is shown."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from dataprep_assets.screening import personal_data, secrets
from dataprep_assets.screening.exemptions import is_exempt
from dataprep_assets.screening.model import Detector, Screen, compiled, pattern_set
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


def values_in(plain: str, detectors: Iterable[Detector], allowed: frozenset[str]) -> list[Value]:
    """What some detectors find in a `PlainText.text`, in order and without overlaps."""
    found = [Value(*span, d.kind) for d in detectors for span in d.find(plain)]
    exempt = [v for v in found if is_exempt(plain[v.start : v.end], v.kind, allowed)]
    if not exempt:
        return disjoint(found)
    # A test card's number is no phone's either, but a key before `@example.com` is still a key.
    covered = {(at, SCREEN_OF[v.kind]) for v in exempt for at in range(v.start, v.end)}
    return disjoint(
        v
        for v in found
        if not all((at, SCREEN_OF[v.kind]) in covered for at in range(v.start, v.end))
    )


def disjoint(values: Iterable[Value]) -> list[Value]:
    """Values that overlap become one, of the kind of the first and longest."""
    merged: list[Value] = []
    for value in sorted(values, key=lambda value: (value.start, -value.end)):
        if merged and value.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, value.end))
        else:
            merged.append(value)
    return merged


def sensitive_spans(
    text: str, screens: Collection[str] = SENSITIVE, allowed: frozenset[str] = frozenset()
) -> list[Value]:
    """Where a text holds values of these screens."""
    plain, detectors = PlainText(text), detectors_of(screens)
    hinted = pattern_set(*(each.hint for each in detectors))(plain.text.encode(errors="replace"))
    found = values_in(plain.text, [detectors[n] for n in sorted(hinted or ())], allowed)
    return [Value(*plain.original_span((start, end)), kind) for start, end, kind in found]


def mask(text: str, screens: Collection[str] = SENSITIVE) -> str:
    """A text that is fit to be shown or logged: `use sk-…` becomes `use [API_KEY]`.

    Mask before shortening a text, since half a key is no longer recognized.
    """
    return mask_pieces([text], screens)[0]


def without_hashes(text: str) -> str:
    """`[PHONE_9f2c41d07be35a68]` becomes `[PHONE]`: a short value can be guessed from its hash."""
    return compiled(rf"(\[(?:{_KINDS}))_[0-9a-f]{{16}}\]").sub(r"\1]", text)


def unnumbered(text: str) -> str:
    """A redacted text as `mask` spells it: `[EMAIL_2]` becomes `[EMAIL]`."""
    return compiled(rf"(\[(?:{_KINDS}))_[0-9a-f]+\]").sub(r"\1]", text)


def mask_pieces(
    pieces: list[str], screens: Collection[str] = SENSITIVE, shown: frozenset[str] = frozenset()
) -> list[str]:
    """`mask` for a text in pieces, such as tokens. A value's first piece gets its placeholder."""
    text = "".join(pieces)
    values = sensitive_spans(text, screens, shown)[::-1]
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


def mask_all(
    value: Any, screens: Collection[str], shown: frozenset[str] = frozenset(), key: object = ""
) -> Any:
    """`mask` for every text in nested lists and mappings, such as a source's record.

    A `key` such as `api_key` or `phone` says what its value is.
    """
    if isinstance(value, dict):
        return {
            mask_all(k, screens, shown): mask_all(v, screens, shown, k) for k, v in value.items()
        }
    if isinstance(value, list | tuple):
        return [mask_all(item, screens, shown) for item in value]
    if not isinstance(value, str | int):
        return value
    masked = mask_pieces([f"{key}: " if key else "", str(value)], screens, shown)[1]
    return value if masked == str(value) else masked
