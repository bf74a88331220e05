"""Where in a shown text a row's findings stand. No build stores that, so it is looked up again."""

import re
from collections.abc import Collection, Iterator

from dataprep_assets.screening.scan import DETECTORS
from dataprep_assets.screening.sensitive_values import (
    SCREEN_OF,
    Value,
    disjoint,
    sensitive_spans,
)
from dataprep_assets.screening.unescaping import PlainText


def marked(text: str, kinds: Collection[str]) -> Iterator[tuple[str, str]]:
    """The text in pieces, each with the kind of finding that it is, or else with nothing."""
    at = 0
    for start, end, kind in disjoint(_found(text, kinds)) if kinds else ():
        yield from ((text[at:start], ""), (text[start:end], kind))
        at = end
    yield text[at:], ""


def _found(text: str, kinds: Collection[str]) -> Iterator[Value]:
    yield from (value for value in sensitive_spans(text) if value.kind in kinds)
    for kind in SCREEN_OF.keys() & kinds:  # A value that is hidden or redacted.
        placeholders = re.finditer(rf"\[{kind.upper()}(?:_[0-9a-f]+)?\]", text)
        yield from (Value(*match.span(), kind) for match in placeholders)
    plain = PlainText(text)
    for detector in (d for some in DETECTORS.values() for d in some):
        if detector.kind in kinds and detector.kind not in SCREEN_OF:
            spans = map(plain.original_span, detector.find(plain.text))
            for span in detector.find(text) if detector.literal else spans:
                yield Value(*span, detector.kind)
