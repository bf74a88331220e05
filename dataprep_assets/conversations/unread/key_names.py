"""What an unread key's name says that it holds."""

import re
from enum import Enum, auto
from functools import lru_cache


class Named(Enum):
    UNKNOWN = auto()
    ID = auto()
    """An id, a name, a position or a count, whose 0 and 1 are no flags."""
    MASK = auto()
    SPLIT = auto()
    HELD_OUT = auto()
    """A flag that is true on the rows of a held-out split."""
    CLASS = auto()
    """A class or a score, which may be what the row teaches or may judge its answer."""
    REJECTED = auto()
    CORRECTION = auto()
    """Another version of the answer, which is meant to take its place."""
    SYSTEM = auto()
    REASONING = auto()
    CHOICES = auto()
    ANSWER = auto()
    CONTEXT = auto()


_PARTS = {
    Named.REJECTED: "rejected dispreferred negative worse loser losing",
    Named.CORRECTION: "correction",
    Named.SYSTEM: "system sys developer preamble",
    Named.REASONING: """reasoning thinking think thought thoughts cot rationale explanation analysis
        scratchpad solution""",
    Named.CHOICES: "choices options option candidates endings alternatives distractor",
    Named.ANSWER: """answer answers response responses output outputs completion completions reply
        replies target tgt chosen sql translation generation generations prediction predictions
        summary""",
    Named.CONTEXT: """context contexts passage passages paragraph paragraphs document documents docs
        article story background evidence facts premise hypothesis schema table input inputs prompt
        prompts instruction instructions question questions query history src""",
}
CHAT_PARTS = frozenset(_PARTS)
_OTHERS = {
    Named.ID: """id ids index idx indices number num no n count counts total length len size
        tokens words chars turn round step position order seq sequence offset start end depth
        version ms seconds latency duration time timestamp date headers name title author url
        source times costs retries likes""",
    Named.SPLIT: "split subset set fold partition phase",
    Named.CLASS: """label labels class sentiment score scores rating ratings rank ranking preference
        winner helpfulness quality stars votes category intent emotion""",
}
_LAST_WORDS = {word: name for name, some in (_PARTS | _OTHERS).items() for word in some.split()}
_CORRECTED = ("corrected", "edited", "revised", "rewritten", "improved", "fixed", "ideal")
_FILLERS = frozenset({"text", "txt", "content", "message", "msg", "value", "v", "a", "b", "c", "d"})
_MASK = re.compile(
    r"(is|should|(do_?)?(not?|nt)?|(used?|not|skip|excluded?)_?(for|in|from)?)_?"
    r"(train(ed|able|ing)?|supervised?)|(is_?)?(skip(ped)?|excluded?|ignored?)"
    r"|(\w+_|is|compute|calc|label|loss|train|turn)?(loss|mask(ed|s)?)"
    r"|(sample|example|row|turn|message|loss|train)?_?weights?"
    r"|(train(ed|able)?|loss|mask(ed)?)_?"
    r"(on(_\w+)?|(turn|scale|flag|prompt|input|role|message|span)s?|history|indices|last\w*)"
)
_HELD_OUT = re.compile(r"(is|in|for)?_?(test|val|validation|eval|hold_?out|held_?out)(_?set)?")


def words_of(key: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key)
    return re.findall(r"[^\W\d_]+", spaced.lower()) or [""]


@lru_cache(maxsize=4096)
def named(path: str) -> Named:
    """The last word says what a thing is: `prompt_id` is an id, and `sql_context` a context.

    A last step that says nothing, as in `documents.0.text`, takes the name before it.
    """
    above, _, key = path.rpartition(".")
    words = words_of(key)
    if _MASK.fullmatch("_".join(words)):
        return Named.MASK
    if _HELD_OUT.fullmatch("_".join(words)):
        return Named.HELD_OUT
    if words[0] in ("num", "n"):
        return Named.ID
    if not (words := [word for word in words if word and word not in _FILLERS]):
        return named(above) if above else Named.UNKNOWN
    name = _LAST_WORDS.get(words[-1], Named.UNKNOWN)
    if name in CHAT_PARTS:  # `system_prompt` is no context, and `rejected_response` no answer.
        first = _LAST_WORDS.get(words[0], name)
        if name is Named.ANSWER and words[0] in _CORRECTED:
            return Named.CORRECTION
        return first if first in (Named.SYSTEM, Named.REJECTED) else name
    return name


def stem(path: str) -> str:
    """What the names of rival columns share: `response1`, `response_b` and `response`."""
    return " ".join(word for word in words_of(path) if len(word) > 1)


def masks_when_true(path: str) -> bool:
    """Whether a flag is named for what is left out, as `masked` and `no_loss` are."""
    words = words_of(path.rpartition(".")[2])
    left_out = words[0] == "mask" or any(re.match("masked|skip|exclude|ignore", w) for w in words)
    return left_out == {"no", "not", "dont"}.isdisjoint(words)
