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
    chosen = {
        each: screen for screen in DETECTORS if screen in screens for each in DETECTORS[screen]
    }
    for index, hinted in candidates(texts, list(chosen)).items():
        place, text = int(texts.places[index]), texts.values[index].as_py()
        detectors = [detector for detector in hinted if place in detector.places]
        plain = "" if all(d.literal for d in detectors) else PlainText(text).text
        # Together, so that a card's number is not also a phone's.
        for value in values_in(plain, (d for d in detectors if d.kind in SCREEN_OF), allowed):
            yield SCREEN_OF[value.kind], Hit(index, value.kind)
        for detector in detectors:
            if detector.kind not in SCREEN_OF and any(
                detector.find(text if detector.literal else plain)
            ):
                yield chosen[detector], Hit(index, detector.kind)
    for screen, scanner in _SCANNERS.items():
        if screen in screens:
            yield from ((screen, hit) for hit in scanner(texts))
