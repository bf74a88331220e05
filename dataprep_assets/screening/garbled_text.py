"""The `garbled_text` screen: text that some program damaged on its way here."""

from collections.abc import Iterator

from dataprep_assets.screening.model import (
    SEEN_BY_MODEL,
    Detector,
    Span,
    TextPlace,
    compiled,
    matches,
)
from dataprep_assets.screening.unescaping import PlainText

_HIGH = r"\x80-¿€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ"
"""What UTF-8's continuation bytes look like in Latin-1 and Windows-1252."""
_WESTERN = (
    rf"[Â-ô][{_HIGH}]|[ÂÃ] |[À-ÿ‚ƒ][{_HIGH}À-ÿ]{{3}}|[^\x00-\x7f]€"
    r"|вЂ|[РС][°-¿Ђ-Џђ-џ][РС]|‚Ä|√[©®†∂º§±≥]"
)
_EASTERN = {"cp932": "[縺繧繝]", "gb18030": "[锛銆鐨鈥涓浣鏄]"}
"""What the commonest characters of UTF-8 turn into when it is read in these encodings."""
_REPLACED_TWICE = "锟斤拷"

_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"
_ESCAPED_CONTROL = r"\\(?:u00[01]|[bf])"
_STORED_AS_JSON = frozenset({TextPlace.CALLS, TextPlace.TOOLS})
_NULLS = r"None|nan|NaN|null|NULL|undefined|<NA>|NaT|#N/A|#REF!|#VALUE!|#NAME\?|\[object Object\]"
_NULL_MESSAGE = rf"^\s*(?:{_NULLS})\s*$|\n\nnan$"
"""The second is an empty `input` column that pandas wrote, joined to its instruction."""
_THINK_TAG = r"</?think(?:ing)?>"


def _mojibake(text: str) -> Iterator[Span]:
    from ftfy.badness import is_bad

    text = PlainText(text).unescaped
    for match in compiled(_WESTERN).finditer(text):
        if is_bad(text[max(match.start() - 3, 0) : match.end() + 6]):
            yield match.span()
    for encoding, pattern in _EASTERN.items():
        for match in compiled(pattern).finditer(text):
            if _was_utf8(text[match.start() : match.start() + 6], encoding):
                yield match.span()
    yield from matches(_REPLACED_TWICE)(text)


def _was_utf8(text: str, encoding: str) -> bool:
    """Whether writing it in `encoding` gives UTF-8 back: `縺薙ｓ縺ｫ` is `こんに`."""
    restored = text.encode(encoding, "replace").decode(errors="replace")
    return bool(compiled(r"[、-ヿ一-鿿！-～]{3}|[、-ヿ一-鿿]{2}$|[‘-”][a-z]").match(restored))


def _terminal_controls(text: str) -> Iterator[Span]:
    """A tool may well return a terminal's colours."""
    return iter(matches(rf"(?!\x1b\[){_CONTROL}")(text))


def _unbalanced_think_tags(text: str) -> Iterator[Span]:
    """Tags that do not open and close in turn. One in quotes or backticks is only mentioned."""
    opened = None
    for tag in compiled(rf"(?<![`\"'「]){_THINK_TAG}|{_THINK_TAG}(?![`\"'」])").finditer(text):
        if tag[0].startswith("</") == (opened is None):
            yield tag.span()
        opened = None if tag[0].startswith("</") else tag
    if opened:
        yield opened.span()


DETECTORS = (
    Detector(
        "mojibake",
        "|".join([_WESTERN, *_EASTERN.values(), _REPLACED_TWICE]),
        _mojibake,
        literal=True,
    ),
    Detector("replacement_character", "\ufffd", matches("\ufffd")),
    Detector(
        "control_character",
        _CONTROL,
        matches(_CONTROL),
        SEEN_BY_MODEL - {TextPlace.RESULT},
        literal=True,
    ),
    Detector(
        "control_character",
        _CONTROL,
        _terminal_controls,
        frozenset({TextPlace.RESULT}),
        literal=True,
    ),
    Detector(
        "control_character",
        _ESCAPED_CONTROL,
        matches(rf"(?<!\\)(?:\\\\)*+{_ESCAPED_CONTROL}"),
        _STORED_AS_JSON,
        literal=True,
    ),
    Detector(
        "null_text",
        _NULL_MESSAGE,
        matches(_NULL_MESSAGE),
        SEEN_BY_MODEL - {TextPlace.RESULT, TextPlace.SETTING},  # A function may return None.
        literal=True,
    ),
    Detector(
        "think_tag",
        _THINK_TAG,
        _unbalanced_think_tags,
        frozenset({TextPlace.ANSWER, TextPlace.REASONING}),
        literal=True,
    ),
)
