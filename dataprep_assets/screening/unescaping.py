"""Reading text through JSON's escapes and East Asian spellings of ASCII."""

import re
from bisect import bisect_left
from functools import cached_property

from dataprep_assets.screening.model import Span

_WIDE, _OTHER = "０-９Ａ-Ｚａ-ｚ＠", "．＋＿－（）\xa0\u202f\u3000‐-–−ー"
DISGUISED = (
    r"\\u[013-9fF][0-9a-fA-F]{3}|\\/"  # Escaped quotation marks and emoji hide nothing.
    rf"|\d(?:\\u2...)+\d\d|[{_WIDE}]|[!-~][{_OTHER}]|[{_OTHER}][!-~]"
)
"""An RE2 pattern for texts whose plain form may match a hint that they do not match."""

# Several backslashes are one escape of JSON that is nested in JSON.
_ESCAPE = re.compile(r'\\(?<!\\\\)\\*+(?:u([0-9a-fA-F]{4})|[nrtbf"/])')
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "b": " ", "f": " ", '"': '"', "/": "/"}
_VARIANT = re.compile(f"[{_WIDE}{_OTHER}]")
_NARROW = dict.fromkeys("\xa0\u202f\u3000", " ") | dict.fromkeys("‐‑‒–−ー", "-")
_FULL_WIDTH_OFFSET = ord("Ａ") - ord("A")


class PlainText:
    """A text as a reader understands it, and the way back to where each character stands.

    The tool result `"to:\\nann\\u0040acme.org"` holds the address `ann@acme.org`, with no `n`
    before it, and `０３－１２３４` is `03-1234`. A span of `text` never maps to half of an escape.
    """

    def __init__(self, original: str) -> None:
        self._original = original
        self.unescaped = _ESCAPE.sub(_character, original) if "\\" in original else original

    @cached_property
    def text(self) -> str:
        text = self.unescaped
        return text if text.isascii() else _VARIANT.sub(_narrow, text)

    @property
    def spellings(self) -> str:
        """Each form that a detector may read."""
        return self.text if self.text == self.unescaped else f"{self.unescaped}\n{self.text}"

    def original_span(self, span: Span) -> Span:
        positions, shifts = self._escapes
        start, end = (at + shifts[bisect_left(positions, at)] for at in span)
        return start, end

    @cached_property
    def _escapes(self) -> tuple[list[int], list[int]]:
        """Where each escape stands in `text`, and how many characters were saved before it."""
        positions, shifts = [], [0]
        for escape in _ESCAPE.finditer(self._original):
            positions.append(escape.start() - shifts[-1])
            shifts.append(shifts[-1] + len(escape[0]) - 1)
        return positions, shifts


def _character(escape: re.Match[str]) -> str:
    if not escape[1]:
        return _LETTERS[escape[0][-1]]
    code = int(escape[1], 16)
    return " " if 0xD800 <= code <= 0xDFFF else chr(code)  # Half of an emoji is no character.


def _narrow(variant: re.Match[str]) -> str:
    return _NARROW.get(variant[0]) or chr(ord(variant[0]) - _FULL_WIDTH_OFFSET)
