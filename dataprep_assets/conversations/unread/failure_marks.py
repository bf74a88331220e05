"""Failure marks: the values by which a column such as `reward` says that an answer failed."""

import re
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from dataprep_assets.conversations.unread.key_names import words_of
from dataprep_assets.conversations.unread.value_kinds import flag_in


class OutcomeKind(Enum):
    """What a column's name says that it records."""

    SUCCESS = auto()
    """False, or a number that is not above zero, marks a failure."""
    FAILURE = auto()
    """True marks one, and so does any text under `error`."""
    VERDICT = auto()
    """False or 0 marks one, unless the column holds other numbers too."""
    STATUS = auto()
    """Only a word marks one, such as `failed`."""


_NAMES = {
    OutcomeKind.SUCCESS: """reward rewards correct correctness success successful succeeded pass
        passed passes resolved solved valid ok accuracy acc accepted approved good desirable
        helpful liked thumbs""",
    OutcomeKind.FAILURE: """fail failed failure incorrect wrong bad invalid undesirable disliked
        error errored hallucinated unsuccessful unsolved unresolved deleted rejected truncated
        thumbsdown""",
    OutcomeKind.VERDICT: """score grade verdict outcome result judgement judgment feedback eval
        rating vote""",
    OutcomeKind.STATUS: "status state finish stop done",
}
_OUTCOMES = {word: outcome for outcome, words in _NAMES.items() for word in words.split()}
_AFTER_A_NAME = ("value", "flag", "label", "reason", "up", "test", "tests", "answer")
_RUN_TOGETHER = re.compile(
    "(?:is|was|has|did|all|answer|response|tests?|task|total|final|eval)*"
    f"({'|'.join(_OUTCOMES)})({'|'.join(_AFTER_A_NAME)}|score)?"
)
"""A column's name is in lower case by now, so `isCorrect` is one word."""
_COUNTS = ("n", "num", "number", "count", "max", "min")
_LOOKALIKES = (["correct", "answer"], ["is", "resolved"])
"""A question's key, and the state of a help desk's ticket."""
_FAILED = re.compile(
    r"(?i)fail(ed|ure)?|error(ed)?|incorrect|wrong([ _]answer)?|bad|rejected|invalid|timed?[ _]?out"
    r"|un(successful|r?e?solved)|(thumbs[ _]?)?down|downvote|dislike|negative"
    r"|length|max_(output_)?tokens|content_filter"
)
_ERROR_TEXT = re.compile(r"(?<!no_)error([_.]?(message|msg|type|code))?$")
_NO_ERROR = ("none", "null", "nan", "n/a", "ok", "-")
VOTES = ("label", "kto_tag")
"""The columns by which `labelled_completion` tells good answers from bad ones."""


@lru_cache(maxsize=4096)
def outcome_named(path: str) -> OutcomeKind | None:
    """The last word that says something decides: `is_correct`, `reward.value`, `tests_passed`."""
    if path in (*VOTES, "labels"):
        return OutcomeKind.VERDICT
    if _ERROR_TEXT.search(path):
        return OutcomeKind.FAILURE
    words, name = _words(path), _words(path.rpartition(".")[2])
    if name[0] in _COUNTS or name[-2:] in _LOOKALIKES:
        return None
    while len(words) > 1 and words[-1] in _AFTER_A_NAME:
        words.pop()
    outcome = _OUTCOMES.get(words[-1])
    if words[-1] == "score" and len(name) > 1:  # A `toxicity_score` of 0 is no failure.
        before = _OUTCOMES.get(words[-2])
        return before if before in (OutcomeKind.SUCCESS, OutcomeKind.VERDICT) else None
    if outcome in (OutcomeKind.SUCCESS, OutcomeKind.FAILURE) and {"no", "not"} & {*name}:
        return OutcomeKind.FAILURE if outcome is OutcomeKind.SUCCESS else OutcomeKind.SUCCESS
    return outcome


def _words(name: str) -> list[str]:
    words: list[str] = []
    for word in " ".join(words_of(name)).replace("thumbs down", "thumbsdown").split(" "):
        parts = _RUN_TOGETHER.fullmatch(word)
        words += filter(None, parts.groups()) if parts else [word]
    return words


def marks_failure(path: str, value: Any) -> bool:
    if not (outcome := outcome_named(path)):
        return False
    flag, text = flag_in(value), str(value).strip()
    if _FAILED.fullmatch(text):
        return True
    if outcome is OutcomeKind.FAILURE:
        says = _ERROR_TEXT.search(path) and flag is None and isinstance(value, str)
        return bool(flag or (says and text.lower() not in _NO_ERROR))
    if outcome is OutcomeKind.SUCCESS and flag is None:
        with suppress(ValueError):
            return float(text) <= 0
    return flag is False and outcome is not OutcomeKind.STATUS
