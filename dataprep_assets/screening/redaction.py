"""Replacing the sensitive values of one conversation by placeholders."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import xxhash

from dataprep_assets.screening import exemptions
from dataprep_assets.screening.model import Detector, compiled
from dataprep_assets.screening.sensitive_values import Value, disjoint, values_in
from dataprep_assets.screening.unescaping import PlainText

_DISTINCTIVE = 6
"""A shorter value, such as the password `test`, is replaced only where it is found."""


class Edit(NamedTuple):
    start: int
    end: int
    kind: str
    replacement: str


class Redactor:
    """Gives each value of some texts one placeholder, wherever it stands in them.

    In "Call me on 450 0840" and "I have noted 450 0840", only the first text says that the number
    is a phone's. It becomes `[PHONE_1]` in both.
    """

    def __init__(self, texts: Mapping[str, Iterable[Detector]], allowed: frozenset[str]) -> None:
        """Each text comes with the detectors that may find something in it."""
        self._plain = {text: PlainText(text) for text in texts}
        self._found = {
            text: values_in(p.text, texts[text], allowed) for text, p in self._plain.items()
        }
        self._kinds = {
            self._plain[text].text[value.start : value.end]: value.kind
            for text, values in self._found.items()
            for value in values
            if value.end - value.start >= _DISTINCTIVE
        }
        self.found_any = any(self._found.values())
        self._placeholders: dict[str, str] = {}
        self._as_keys: dict[str, str] = {}
        self._numbers: Counter[str] = Counter()

    def edits(self, text: str, across_rows: bool = False) -> list[Edit]:
        """What to replace in one of the texts, in order.

        Placeholders are numbered within the conversation. With `across_rows` they hold a hash of
        the value instead, so that rows can still be grouped by it.
        """
        plain, edits = self._plain[text], []
        for start, end, kind in disjoint([*self._found[text], *self._repeats(plain.text)]):
            identity = exemptions.identity(plain.text[start:end], kind)
            if compiled(r'[^"]{0,200}"\s?:').match(plain.text, end):
                # Two spellings of one value as keys of an object have to stay two keys.
                spelling = plain.text[start:end]
                if self._as_keys.setdefault(identity, spelling) != spelling:
                    identity = f"{identity} as {spelling}"
            if across_rows:
                placeholder = f"[{kind.upper()}_{xxhash.xxh3_64_hexdigest(identity.encode())}]"
            else:
                placeholder = self._numbered(identity, kind)
            edits.append(Edit(*plain.original_span((start, end)), kind, placeholder))
        return _valid_as_json(text, edits)

    def _repeats(self, text: str) -> Iterable[Value]:
        for value, kind in self._kinds.items():
            start = text.find(value)
            while start >= 0:
                end = start + len(value)
                starts_word = compiled(r"(?<![A-Za-z0-9])(?<!\d\.)").match(text, start)
                goes_on = compiled(r"[A-Za-z0-9]|\.\d").match(text, end)
                is_json_key = value.isalpha() and text.startswith('":', end)
                if starts_word and not goes_on and not is_json_key:
                    yield Value(start, end, kind)
                start = text.find(value, end)

    def _numbered(self, identity: str, kind: str) -> str:
        while identity not in self._placeholders:
            self._numbers[kind] += 1
            placeholder = f"[{kind.upper()}_{self._numbers[kind]}]"
            # The row may have been through a redaction before.
            if not any(placeholder in text for text in self._plain):
                self._placeholders[identity] = placeholder
        return self._placeholders[identity]


def _valid_as_json(text: str, edits: list[Edit]) -> list[Edit]:
    """Put quotes around a placeholder that takes the place of a JSON number."""
    numbers = [i for i, edit in enumerate(edits) if text[edit.start : edit.end].isdigit()]
    is_json = bool(numbers) and text.lstrip().startswith(("{", "[", '"')) and _parses(text)
    quotes = counted = 0
    for index in numbers:
        start, end, kind, placeholder = edits[index]
        # JSON may also stand in prose, or in a string of other JSON with its quotes escaped.
        key = compiled(r'(\\*")\s?:(?:\s|\\+n|[\[\d,])*$').search(text[max(start - 200, 0) : start])
        quote = key[1] if key and compiled(r"(?:\s|\\+n)*[,}\]]").match(text, end) else ""
        if is_json:
            quotes += re.sub(r"\\.", "", text[counted:start]).count('"')
            counted = start
            if quotes % 2 == 0:
                quote, start = '"', start - (text[start - 1] == "-")
            elif quote == '"':
                quote = ""
        edits[index] = Edit(start, end, kind, f"{quote}{placeholder}{quote}")
    return edits


def _parses(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def edited(text: str, edits: list[Edit]) -> str:
    parts, at = [], 0
    for edit in edits:
        parts += [text[at : edit.start], edit.replacement]
        at = edit.end
    return "".join([*parts, text[at:]])


def moved(span: list[int], edits: list[Edit]) -> list[int]:
    """Where a range of a text stands after some edits. It grows to hold a value that it cuts."""
    start, end = span
    for edit in edits:
        start = edit.start if edit.start < start < edit.end else start
        end = edit.end if edit.start < end < edit.end else end
    return [
        at + sum(len(e.replacement) - (e.end - e.start) for e in edits if e.end <= at)
        for at in (start, end)
    ]
