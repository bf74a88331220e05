"""Judging an unread key over a whole file: could it change what is trained?

A key is *serious* only on evidence that the set would be wrong without it, since that blocks the
build. Where it merely might be, it is *doubtful*. Ids, times, counts and tags are neither.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from dataprep_assets.conversations.model import Kind
from dataprep_assets.conversations.unread.failure_marks import OutcomeKind, outcome_named
from dataprep_assets.conversations.unread.key_names import (
    Named,
    holds_metadata,
    mentions,
    named,
    path_named,
    qualifies,
    states_a_fact,
)
from dataprep_assets.conversations.unread.model import (
    PHRASES_KEPT,
    KeyLevel,
    Sighting,
    Unread,
    UnreadKey,
)
from dataprep_assets.conversations.unread.value_kinds import ValueKind


class Concern(IntEnum):
    NONE = 0
    DOUBTFUL = 1
    SERIOUS = 2


@dataclass(frozen=True)
class ReadAs:
    """How a file was read."""

    kind: Kind
    chosen: bool = False
    """Whether the recipe names the format or the columns, and so chose among the row's answers."""
    own_prompt: bool = False
    """Whether it names the prompt's columns, and so may have left some context out on purpose."""
    passed_over: frozenset[str] = frozenset()
    """Columns that the format would read, had the recipe not named others in their place."""
    declined: frozenset[str] = frozenset()
    """Columns that the recipe has switched off, and answers that it has chosen against."""
    prompts: tuple[str, ...] = ()
    """What its prompt is called. `evol_instruction` may be another version of `instruction`."""

    def declines(self, key: UnreadKey) -> bool:
        return key.place is KeyLevel.ROW and key.path.partition(".")[0] in self.declined


@dataclass(frozen=True)
class Judgement:
    key: UnreadKey
    concern: Concern
    holds: str
    sighting: Sighting

    def __str__(self) -> str:
        where = "" if self.key.place is KeyLevel.ROW else f" in {self.key.place}"
        return f"`{self.key.path}`{where} holds {self.holds}: {self.sighting.sample}"

    @property
    def marks_failed_rows(self) -> bool:
        return self.holds == ValueKind.FAILED and self.key.place is KeyLevel.ROW

    @property
    def advice(self) -> str:
        """How to read the key, if a way was found."""
        mapping = self.key.mapping
        either = "{train:" in mapping and named(self.key.name) is not Named.LOSS
        unsure = " (or `mask` for `train`, if true means untrained)" if either else ""
        return mapping and f"`{mapping}` reads `{self.key.path}`{unsure}."


_FLAGS = (ValueKind.FALSE, ValueKind.TRUE)
_TEXTS = (ValueKind.TEXT, ValueKind.LONG_TEXT)
_CONTENT = (Named.SYSTEM, Named.CONTEXT, Named.CHOICES, Named.REJECTED, Named.REASONING)


def judgements(unread: Unread, reading: ReadAs) -> list[Judgement]:
    """The worst that can be said of each key that is not harmless, serious ones first."""
    found = [
        max(weighed, key=lambda finding: finding.concern)
        for key in unread.keys
        if not reading.declines(key) and (weighed := list(_weighed(key, unread.messages, reading)))
    ]
    return sorted(found, key=lambda finding: -finding.concern)


def _weighed(key: UnreadKey, messages: Counter[str], reading: ReadAs) -> Iterator[Judgement]:
    name = path_named(key.path)
    if _marks_failures(key, reading):
        yield Judgement(key, Concern.SERIOUS, ValueKind.FAILED, key.seen[ValueKind.FAILED])
    set_apart = any(map(holds_metadata, key.path.split(".")[:-1]))
    for kind in sorted(
        (k for k in key.seen if k is not ValueKind.FAILED), key=ValueKind.TRUE.__eq__
    ):
        holds: str = kind
        if set_apart and name in (Named.UNKNOWN, Named.METADATA, Named.REMARK, Named.GOOD):
            structure = kind in (ValueKind.MESSAGES, ValueKind.CALLS, ValueKind.TOOLS)
            concern = Concern(structure)
        elif kind in _FLAGS:
            concern = _flag(key, name, messages, reading)
            varies = key.place is KeyLevel.MESSAGE and concern is Concern.SERIOUS
            holds = "a flag that varies" if varies else "a flag"
        elif kind in (ValueKind.TAG, ValueKind.NUMBER, ValueKind.PHRASE, *_TEXTS):
            concern = _words(key, kind, name, reading)
        else:
            concern = _structure(key, kind, name, reading)
        if (set_apart and name is not Named.LOSS) or key.path in reading.passed_over:
            concern = min(concern, Concern.DOUBTFUL)
        if concern:
            yield Judgement(key, concern, holds, key.seen[kind])


def _marks_failures(key: UnreadKey, reading: ReadAs) -> bool:
    """Preference data is meant to hold bad answers, and a prompt holds none."""
    if not key.failures or reading.kind not in (Kind.CHAT, Kind.TEXT, Kind.SEGMENTS):
        return False
    on_a_scale = outcome_named(key.path) is OutcomeKind.VERDICT and ValueKind.NUMBER in key.seen
    return not on_a_scale


def _flag(key: UnreadKey, name: Named, messages: Counter[str], reading: ReadAs) -> Concern:
    """0 and 1 are flags only where no other number stands beside them."""
    off, on = (kind in key.seen for kind in _FLAGS)
    if key.place is KeyLevel.MESSAGE and name is Named.METADATA and mentions(key.name, Named.LOSS):
        name = Named.UNKNOWN
    if key.place is KeyLevel.ROW and key.name.endswith("feedback"):  # As a flag, it is a vote.
        name = Named.GOOD
    if name in (Named.METADATA, Named.REMARK) or key.place is KeyLevel.TOOL:
        return Concern.NONE
    if name is not Named.LOSS and key.seen.keys() & {ValueKind.NUMBER, ValueKind.TAG}:
        return Concern.NONE
    if name in (Named.SYSTEM, Named.REASONING):  # It contradicts its name, or is a switch.
        return Concern.DOUBTFUL
    if key.place is KeyLevel.ROW:
        if key.path in ("label", "kto_tag") and off and reading.kind is Kind.CHAT:
            return Concern.DOUBTFUL if reading.chosen else Concern.SERIOUS
        if name in (Named.GOOD, Named.BAD, Named.REJECTED):
            return Concern(off if name is Named.GOOD else on)
        if name is Named.LOSS:
            return Concern(off or "mask" in key.name)
        return Concern(off and on and name is Named.UNKNOWN and not states_a_fact(key.name))
    if key.place is not KeyLevel.MESSAGE:  # Parts and calls are not counted.
        return Concern.SERIOUS if (off and on) or name is Named.LOSS else Concern.DOUBTFUL
    # It varies if one role has it both ways, or on only some of its messages.
    if any(count < messages[flag.partition(":")[0]] for flag, count in key.flags.items()):
        return Concern.SERIOUS
    return Concern(on or name is not Named.UNKNOWN)


def _words(key: UnreadKey, kind: ValueKind, name: Named, reading: ReadAs) -> Concern:
    """A number, a tag, a phrase or a text."""
    if name is Named.METADATA:
        # A `source` may be the passage and a `task` the instruction, though both are often tags.
        needed = key.informs_answers or key.name == "task"
        return Concern(kind is ValueKind.LONG_TEXT or (kind is ValueKind.TEXT and needed))
    if name is Named.LOSS and key.place is not KeyLevel.TOOL and kind not in _TEXTS:
        scales = key.place is not KeyLevel.ROW and key.name != "loss"
        return Concern.SERIOUS if scales else Concern.DOUBTFUL
    if kind is ValueKind.NUMBER:
        return Concern(name is Named.REJECTED)
    if kind is ValueKind.TAG:
        routes = name is Named.ROUTING and key.place is not KeyLevel.ROW
        answers = _lost_answer(name, reading) and not key.name.endswith("code")
        return Concern(name in _CONTENT or routes or answers)
    if kind is ValueKind.PHRASE and name not in _CONTENT and not _lost_answer(name, reading):
        differ = len(key.phrases) >= min(key.seen[kind].count, PHRASES_KEPT)
        return Concern(differ and name is not Named.REMARK)
    if name is Named.REMARK or key.place is KeyLevel.TOOL:  # A template is given all of a tool.
        return Concern.DOUBTFUL
    if key.place is not KeyLevel.ROW or _lost_answer(name, reading):
        return Concern.SERIOUS
    if name is Named.REJECTED:
        needed = not reading.chosen
    elif name is Named.UNKNOWN or (name is Named.CONTEXT and _may_be_spare(key, reading)):
        needed = key.informs_answers
    else:
        needed = name in (Named.SYSTEM, Named.CONTEXT, Named.CHOICES)
    return Concern.SERIOUS if needed and reading.kind is not Kind.TEXT else Concern.DOUBTFUL


def _may_be_spare(key: UnreadKey, reading: ReadAs) -> bool:
    """Whether the prompt may well be whole without this context."""
    return reading.own_prompt or any(qualifies(key.name, name) for name in reading.prompts)


def _lost_answer(name: Named, reading: ReadAs) -> bool:
    """Beside an answer, `text` is probably its prompt and no document."""
    return name is Named.ANSWER and reading.kind is Kind.TEXT and not reading.chosen


def _structure(key: UnreadKey, kind: ValueKind, name: Named, reading: ReadAs) -> Concern:
    if kind is ValueKind.ROLE:
        lone_message = reading.kind is Kind.TEXT and not reading.chosen
        speaks = key.path in ("role", "from", "speaker", "sender")
        if lone_message and key.path == "author":  # A corpus may say `human` or `ai` there.
            return Concern.DOUBTFUL
        return Concern.SERIOUS if lone_message and speaks else Concern.NONE
    if kind is ValueKind.CUT_OFF:
        return Concern("reason" in key.name.lower())
    if kind is ValueKind.MEDIA and any(w in key.name for w in ("avatar", "icon", "logo", "thumb")):
        return Concern.NONE
    alternative = reading.chosen and name in (Named.REJECTED, Named.ANSWER, Named.UNKNOWN)
    if (
        kind in (ValueKind.CALL_ID, ValueKind.TRANSCRIPT)
        or name is Named.REMARK
        or (key.place is KeyLevel.TOOL and kind is not ValueKind.SCHEMA)
        or (kind is ValueKind.MESSAGES and alternative)
        or (kind is ValueKind.MEDIA and (reading.kind is Kind.TEXT or "source" in key.name))
    ):
        return Concern.DOUBTFUL
    return Concern.SERIOUS
