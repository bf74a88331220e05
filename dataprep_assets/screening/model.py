"""The screens' names, the places that text stands in, and the `Detector` type."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum, StrEnum, auto
from functools import cache
from typing import cast

import re2

Span = tuple[int, int]


class Screen(StrEnum):
    SECRETS = "secrets"
    PERSONAL_DATA = "personal_data"
    GARBLED_TEXT = "garbled_text"
    REPETITION = "repetition"
    BOILERPLATE = "boilerplate"
    TOOL_SCHEMA = "tool_schema"


class TextPlace(IntEnum):
    """Where in a row a text stands. An apology is a finding in an answer, and none in a prompt."""

    SYSTEM = auto()
    PROMPT = auto()
    ANSWER = auto()
    REASONING = auto()
    CALLS = auto()
    RESULT = auto()
    TOOLS = auto()
    DOCUMENT = auto()
    BAD_ANSWER = auto()
    """What preference data teaches a model not to say. It may well loop or refuse."""
    COLUMN = auto()
    """A column that a layout writes."""
    SETTING = auto()
    """A speaker's name, a call's id or a row's template arguments."""
    KEPT = auto()
    """Columns that are only carried along, and never reach the model."""


SEEN_BY_MODEL = frozenset(TextPlace) - {TextPlace.KEPT}


@dataclass(frozen=True)
class Detector:
    """Finds one kind of defect in two steps: a quick hint, then a careful look.

    The hint `@\\w` picks "ask ann@acme.org" and "meet @noon" out of a whole column. Only those two
    are given to `find`, which returns (4, 16) for the first and nothing for the second.
    """

    kind: str
    hint: str
    """An RE2 pattern that matches every text in which `find` finds something. It has no boundary
    on its left, since it also has to match after the letter of an escape such as `\\n`."""
    find: Callable[[str], Iterable[Span]]
    places: frozenset[TextPlace] = SEEN_BY_MODEL
    literal: bool = False
    """Read the text as it stands, and not through its escapes: see `PlainText`."""


@cache
def pattern_set(*patterns: str) -> Callable[[bytes], list[int] | None]:
    """Says in one pass which of some RE2 patterns match a text. It grows faster with use."""
    options = re2.Options()
    options.max_mem = 64 << 20  # A state for each way in which they can be half matched at once.
    together = re2.Set.SearchSet(options)
    for pattern in patterns:
        together.Add(pattern)
    together.Compile()
    return cast(Callable[[bytes], list[int] | None], together.Match)


def described(kind: str, message: int | None) -> str:
    """A finding in words, without what was found."""
    return kind if message is None else f"{kind} in message {message + 1}"


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiled on first use. As in RE2, `\\b` is ASCII, so a value may touch Chinese text."""
    return re.compile(pattern, re.ASCII)


def matches(pattern: str) -> Callable[[str], Iterable[Span]]:
    """A `find` for defects that a pattern describes in full."""
    return lambda text: (match.span() for match in compiled(pattern).finditer(text))
