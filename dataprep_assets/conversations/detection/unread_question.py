"""The question that `unread_data` and `init` ask about unread keys: use them, or ignore them?"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dataprep_assets.conversations.detection.format_fit import known_columns
from dataprep_assets.conversations.detection.setting_lines import (
    Guess,
    as_setting,
    list_line,
    setting_lines,
)
from dataprep_assets.conversations.unread.findings import Finding
from dataprep_assets.conversations.unread.model import KeyLevel, UnreadKey
from dataprep_assets.conversations.unread.value_kinds import ValueKind
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.ranges import number_in
from dataprep_assets.recipe.source import Source

_NAMES_SHOWN = 3
_JOINED = ("prompt", "train", "mask")
"""The parts for which several keys can be named at once."""


@dataclass
class Question:
    sentences: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    """The settings in them, in YAML."""

    def offer(self, condition: str, *lines: str) -> None:
        self.sentences.append(f"{condition}, give the source `{'` and `'.join(lines)}`.")
        self.lines += lines

    def __str__(self) -> str:
        return " ".join(self.sentences)


def question_about(found: Sequence[Finding], source: Source) -> Question:
    """It presumes neither answer. `found` may have a key once for each file."""
    question, settings = Question(), Guess()
    mapped = [f.key for f in found if f.key.mapping and _merge(settings, f.key.mapping)]
    if mapped:
        question.offer(_condition(mapped, settings), *setting_lines(settings, source))
    unlisted = {f.key.label for f in found if f.key.marks is None}
    marking = [f for f in found if f.key.marks and f.key.label not in unlisted]
    if marked := [f.key for f in marking]:
        from_one = any(f.kind is ValueKind.COUNTED_FROM_ONE for f in marking)
        condition = "If it counts from 0, to leave out the rows past the last choice"
        condition = condition if from_one else f"To leave out the rows that {names(marked)} marks"
        question.offer(condition, _filter_line(marked, source))
    settled = {key.label for key in mapped + marked}
    rest = [
        f.key for f in found if f.key.label not in settled or f.kind is ValueKind.COUNTED_FROM_ONE
    ]
    if rest:
        question.sentences.append(
            f"No mapping that was tried uses {names(rest)}: name a part under `columns`, or "
            "reshape the rows with a `transform`."
        )
    if any(f.kind is ValueKind.TRANSCRIPT for f in found):
        question.offer("If raw text is meant", "format: text")
    elif keys := [f.key for f in found if f.kind is not ValueKind.COUNTED_FROM_ONE]:
        question.offer(f"To train without regard to {names(keys)}", ignore_line(keys, source))
    return question


def names(keys: Iterable[UnreadKey]) -> str:
    labels = list(dict.fromkeys(f"`{key.path}`{key.where}" for key in keys))
    more = len(labels) - _NAMES_SHOWN
    return ", ".join(labels[:_NAMES_SHOWN]) + f" and {more} more" * (more > 0)


def ignore_line(keys: Iterable[UnreadKey], source: Source) -> str:
    """It keeps what is ignored already, and hides no column that only shares a key's name."""
    read = known_columns(source)
    paths = [
        f"{key.place}.{key.path}"
        if key.place is not KeyLevel.ROW and key.path in read
        else key.path
        for key in keys
    ]
    # A key that is itself a sensitive value is known only by its placeholder.
    return list_line("ignore", [*source.ignore, *(re.sub(r"\[[A-Z_]+]", "*", p) for p in paths)])


def _merge(settings: Guess, more: Guess) -> bool:
    """Add what does not take the place of another key's mapping."""
    for setting, value in more.items():
        if not isinstance(value, dict):
            return bool(settings.setdefault(setting, value) == value)
        for part, keys in value.items():
            present = settings.setdefault(setting, {}).setdefault(part, keys)
            if present != keys and not (part in _JOINED and isinstance(keys, list)):
                return False
            if present != keys:
                settings[setting][part] = [*(k for k in keys if k not in present), *present]
    return True


def _condition(mapped: list[UnreadKey], settings: Guess) -> str:
    parts = {*settings.get("message_keys", ()), *settings.get("columns", ())}
    if settings.get("format") == "labelled_completion":
        return (
            f"If {names(mapped)} tells good answers from bad ones, and both are to be learned from"
        )
    if "train" in parts:
        return f"If {names(mapped)} is true on what is trained"
    if "mask" in parts:
        return f"If {names(mapped)} is true on what is masked"
    return f"To put {names(mapped)} into the conversation"


def _filter_line(keys: Sequence[UnreadKey], source: Source) -> str:
    """The source's `filters`, with what leaves out the rows that these keys mark."""
    filters = source.filters.model_dump(mode="json", exclude_defaults=True)
    for key in keys:
        marks = key.marks or []
        below = {number for mark in marks if (number := number_in(mark) or 0) < 0}
        # Of many numbers only a few are kept. A lone -1 is a flag, as beside 1.
        if below - {-1} or (below and ValueKind.NUMBER in key.seen):
            filters.setdefault("where", {})[fold(key.path)] = {"min": 0.001}
        else:
            listed = filters.setdefault("exclude", {}).setdefault(fold(key.path), [])
            listed += [mark for mark in marks if mark not in listed]
    return f"filters: {as_setting(filters)}"
