"""Running screens over the texts of a shard."""

from collections.abc import Collection, Iterator

from dataprep_assets.screening import boilerplate, garbled_text, repetition, tool_schema
from dataprep_assets.screening.model import Screen
from dataprep_assets.screening.sensitive_values import SCREEN_OF, SENSITIVE, values_in
from dataprep_assets.screening.texts import Hit, Texts, candidates
from dataprep_assets.screening.unescaping import PlainText

DETECTORS = SENSITIVE | {
    Screen.GARBLED_TEXT: garbled_text.DETECTORS,
    Screen.BOILERPLATE: boilerplate.DETECTORS,
}
"""The screens that look for patterns in one text at a time."""
_SCANNERS = {Screen.REPETITION: repetition.scan, Screen.TOOL_SCHEMA: tool_schema.scan}


def scan(
    texts: Texts, screens: Collection[str], allowed: frozenset[str] = frozenset()
) -> Iterator[tuple[Screen, Hit]]:
    """What these screens find. A kind may be reported more than once for a text."""
    chosen = {screen: some for screen, some in DETECTORS.items() if screen in screens}
    owners = {detector.kind: screen for screen, some in chosen.items() for detector in some}
    for index, hinted in candidates(texts, chosen.values()).items():
        detectors = [detector for detector in hinted if texts.places[index] in detector.places]
        text = texts.values[index].as_py()
        plain = "" if all(d.literal for d in detectors) else PlainText(text).text
        # Together, so that a card's number is not also a phone's.
        for value in values_in(plain, (d for d in detectors if d.kind in SCREEN_OF), allowed):
            yield SCREEN_OF[value.kind], Hit(index, value.kind)
        for detector in detectors:
            if detector.kind not in SCREEN_OF and any(
                detector.find(text if detector.literal else plain)
            ):
                yield owners[detector.kind], Hit(index, detector.kind)
    for screen, scanner in _SCANNERS.items():
        if screen in screens:
            yield from ((screen, hit) for hit in scanner(texts))
