"""Hints from an unread key's name. They only add to what its values show."""

import re
from enum import Enum, auto
from functools import lru_cache


class Named(Enum):
    UNKNOWN = auto()
    METADATA = auto()
    """An id, a time, a count, a score or a tag."""
    REMARK = auto()
    """Text about the row, such as a reviewer's note, or another version of its text."""
    LOSS = auto()
    GOOD = auto()
    """A flag that is false on rows that should not be imitated."""
    BAD = auto()
    """A flag that is true on those rows."""
    REJECTED = auto()
    SYSTEM = auto()
    REASONING = auto()
    CHOICES = auto()
    ANSWER = auto()
    CONTEXT = auto()
    ROUTING = auto()
    """Whom a message is meant for."""


_CONTAINERS = """meta metadata info extra extras usage logprobs stats statistics metrics annotations
citations headers labels tags emojis detoxify moderation attributes properties config params
settings debug trace"""
_METADATA = f"""{_CONTAINERS} id ids uid uuid guid key hash checksum fingerprint signature index idx
number num no n count counts total length len size tokens words chars turn turns round step position
order offset start end time timestamp date datetime at created updated duration latency ms seconds
year score scores rating ratings rank ranking reward quality difficulty confidence probability stars
votes likes cost price tag category categories class type kind topic subject domain genre task
source origin dataset subset split version lang language locale country region state city model
generator provider author annotator name username title url uri link path file filename license
email phone ip agent status level priority tier format style method mode reason keywords control
avatar icon logo thumbnail temperature seed toxic redacted edited cached synthetic error
eot ipython product plan team department customer company brand intent sentiment resolution
outcome hit stream streaming"""
_WORDS = {
    Named.REMARK: """note notes comment comments remark remarks feedback critique review description
        summary justification original raw seed reference gold expected draft judge judgement
        template orig translated english en zh de fr es pt ru ja ko""",
    Named.LOSS: "train trained trainable training loss mask masked weight weights learn supervise",
    Named.REJECTED: "rejected dispreferred negative worse loser losing",
    Named.GOOD: "label kto good correct desirable accepted approved preferred thumbs liked helpful",
    Named.BAD: "bad wrong incorrect undesirable deleted skip exclude excluded ignore ignored",
    Named.SYSTEM: "system sys developer preamble",
    Named.REASONING: """reasoning thinking think thought thoughts cot rationale explanation analysis
        scratchpad solution""",
    Named.CHOICES: "choices choice options option candidates endings alternatives distractor",
    Named.ANSWER: """answer answers response responses output outputs completion completions reply
        target chosen code sql translation generation generations prediction predictions""",
    Named.CONTEXT: """context contexts passage passages paragraph paragraphs document documents docs
        article story background evidence facts premise hypothesis schema table input inputs prompt
        instruction instructions question query history""",
    Named.ROUTING: "channel recipient",
    Named.METADATA: _METADATA,
}
_VOCABULARY = {named: frozenset(words.split()) for named, words in _WORDS.items()}
_HOLD_METADATA = frozenset(_CONTAINERS.split())
_TRAINED_UNITS = ("turn", "turns", "step", "tokens")


def words_of(key: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key)
    return re.findall(r"[^\W\d_]+", spaced.lower()) or [""]


@lru_cache(maxsize=4096)
def named(key: str) -> Named:
    """The last word says what a thing is: `prompt_id` is an id, and `id_prompt` a prompt."""
    words = words_of(key)
    if words[0] in ("train", "trainable", "loss", "mask") and words[-1] in _TRAINED_UNITS:
        return Named.LOSS
    if key == "tool_choice":  # A setting of the request, and no choice of a question.
        return Named.METADATA
    if words[-1] in _VOCABULARY[Named.METADATA] or words[0] in ("num", "n", "score", "rating"):
        return Named.METADATA
    found = (kind for kind, vocabulary in _VOCABULARY.items() if not vocabulary.isdisjoint(words))
    return next(found, Named.UNKNOWN)


def path_named(path: str) -> Named:
    """A last step that says nothing, as in `documents.text`, takes the name before it."""
    names = (named(step) for step in reversed(path.split(".")) if not holds_metadata(step))
    last = named(path.rpartition(".")[2])
    known = (name for name in names if name not in (Named.UNKNOWN, Named.METADATA))
    return next(known, last) if last is Named.UNKNOWN else last


@lru_cache(maxsize=4096)
def holds_metadata(key: str) -> bool:
    """Whether its author set what is inside apart, as `metadata` or `usage` does."""
    return words_of(key)[-1] in _HOLD_METADATA


def mentions(key: str, name: Named) -> bool:
    """Whether any of its words suggests this, as `training_mode` does a loss flag."""
    return not _VOCABULARY[name].isdisjoint(words_of(key))


def qualifies(key: str, name: str) -> bool:
    """Whether it is that name with more words, as `rewritten_question` and `prompt_v2` are."""
    return key != name and name in words_of(key)


def states_a_fact(key: str) -> bool:
    """Whether a flag reads as a tag: `is_synthetic`, `has_code`, `verified`."""
    words = words_of(key)
    return words[0] in ("is", "has", "was", "contains") or words[-1].endswith("ed")
