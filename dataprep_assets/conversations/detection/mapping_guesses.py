"""Settings that might read some rows, likeliest first. `trials` tries them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from dataprep_assets.conversations.detection.setting_lines import Guess
from dataprep_assets.conversations.messages.roles import ROLES, SPEAKER_KEYS
from dataprep_assets.conversations.messages.transcripts import is_transcript
from dataprep_assets.conversations.unread.failure_marks import VOTES, OutcomeKind, outcome_named
from dataprep_assets.conversations.unread.findings import Finding
from dataprep_assets.conversations.unread.key_names import (
    CHAT_PARTS,
    Named,
    masks_when_true,
    named,
    stem,
)
from dataprep_assets.conversations.unread.model import KeyLevel
from dataprep_assets.conversations.unread.value_kinds import ValueKind, scalar_kind, structure_kind
from dataprep_assets.conversations.values import filled, maybe_structured
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.source import MessageKeys, Shape
from dataprep_assets.sources.model import Record

Columns = dict[str, list[Any]]
"""The sampled values under each dotted path."""

_MAX_DEPTH, _MAX_PATHS = 4, 200
_CLASS_NAME = 30
_DOCUMENT = 200
"""The characters from which a text beside tags is a document, and not what they classify."""
_ASKERS = ("customer", "client", "caller", "visitor", "guest", "patient", "student", "buyer")
_ANSWERERS = ("agent", "support", "operator", "tutor", "teacher", "doctor")


def _values(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Everything that a dotted path can name. Of a list, only the first item is entered."""
    if not filled(value := maybe_structured(value)):
        return
    yield path, value
    if (
        isinstance(value, list | dict)
        and not structure_kind(value)
        and path.count(".") < _MAX_DEPTH
    ):
        for key, item in value.items() if isinstance(value, dict) else [(0, value[0])]:
            yield from _values(item, f"{path}.{fold(str(key))}")


def _first(part: str, paths: list[str]) -> dict[str, str]:
    return {part: paths[0]} if paths else {}


def guesses(sample: Sequence[Record]) -> Iterator[Guess]:
    columns: Columns = defaultdict(list)
    for record in sample:
        for path, value in (found for name in record for found in _values(record[name], name)):
            if path in columns or len(columns) < _MAX_PATHS:
                columns[path].append(value)
    # The first of several items is no more the row's own than the others are.
    several = tuple(
        f"{path}."
        for path, values in columns.items()
        if any(type(v) is list and v[1:] for v in values)
    )
    columns = {path: values for path, values in columns.items() if not path.startswith(several)}
    leaves = [p for p in columns if not any(other.startswith(f"{p}.") for other in columns)]
    rivals = rival_columns(leaves)
    for guess in (*_chat_guesses(columns), *_text_guesses(columns), *_prompt_guesses(columns)):
        if guess.get("columns", {}).get("answer") not in rivals:
            yield guess


def rival_columns(paths: list[str]) -> list[str]:
    """Several that are named as answers, or else alike: `response1` and `response2`."""
    answers = [path for path in paths if named(path) is Named.ANSWER]
    stems = Counter(stem(path) for path in paths if named(path) is Named.UNKNOWN)
    alike = [path for path in paths if stem(path) and stems[stem(path)] > 1]
    return answers if answers[1:] else [] if answers else alike


def _chat_guesses(columns: Columns) -> Iterator[Guess]:
    firsts = {path: values[0] for path, values in columns.items()}
    kinds = {p: structure_kind(v) for p, v in firsts.items() if isinstance(v, list | dict)}
    beside = _first("tools", [path for path, kind in kinds.items() if kind is ValueKind.TOOLS])
    texts = [path for path, value in firsts.items() if isinstance(value, str)]
    beside |= _first("system", [p for p in texts if named(p) is Named.SYSTEM and p != "system"])
    said = [path for path, kind in kinds.items() if kind is ValueKind.MESSAGES]
    if len(said) == 2 and (named(said[1]) is Named.REJECTED or "bad" in said[1]):
        yield {"columns": {"chosen": said[0], "rejected": said[1]} | beside}
    lists = [p for p, v in firsts.items() if isinstance(v, list) and kinds[p] is None]
    if [named(path) for path in lists[:2]] == [Named.CONTEXT, Named.ANSWER]:
        yield {"columns": {"prompt": lists[0], "answer": lists[1]} | beside}
    lists = [path for path in lists if named(path) is Named.UNKNOWN or "history" in path]
    transcripts = [path for path in texts if is_transcript(firsts[path])]
    for path in (*said, *transcripts, *lists):
        speakers = _speaker_settings(columns[path]) if isinstance(firsts[path], list) else {}
        answers = [p for p in (*said, *texts) if p in said or named(p) is Named.ANSWER]
        for answer in ({}, *({"answer": p} for p in answers if not p.startswith(path))):
            if path not in lists or speakers or _converse(firsts[path]):
                yield {"columns": {"messages": path} | answer | beside} | speakers


def _converse(items: list[Any]) -> bool:
    """Whether a list could be turns at all, and not tags."""
    return any(not isinstance(item, str) or scalar_kind(item) is ValueKind.PROSE for item in items)


def _speaker_settings(lists: list[Any]) -> Guess:
    """For messages with keys or roles of their own: the wordiest key is said, the rarest speaks."""
    messages = [m for some in lists if isinstance(some, list) for m in some if isinstance(m, dict)]
    texts: dict[str, list[str]] = defaultdict(list)
    for key, value in (item for message in messages for item in message.items()):
        texts[key] += [value] if isinstance(value, str) else []
    texts = {key: values for key, values in texts.items() if len(values) * 2 > len(messages)}
    if len(texts) < 2:
        return {}
    usual = MessageKeys()
    sizes = {key: sum(map(len, texts[key])) * (key not in SPEAKER_KEYS) for key in texts}
    content = max(texts, key=lambda key: (key in usual.content, sizes[key]))
    variety = Counter({key: len(set(values)) for key, values in texts.items() if key != content})
    role = min(variety, key=lambda key: (key not in SPEAKER_KEYS, variety[key] < 2, variety[key]))
    speakers = [name for name in dict.fromkeys(map(fold, texts[role])) if name != "system"]
    # Unless a name says otherwise, whoever speaks first asks.
    speakers.sort(
        key=lambda name: (
            (name in _ANSWERERS or ROLES.get(name) == "assistant")
            - (name in _ASKERS or ROLES.get(name) == "user")
        )
    )
    roles = dict(zip(speakers, ("user", "assistant"), strict=False)) if len(speakers) == 2 else {}
    keys = {"role": role, "content": content}
    settings = {
        "message_keys": {
            part: key for part, key in keys.items() if key not in getattr(usual, part)
        },
        "roles": {speaker: meant for speaker, meant in roles.items() if speaker not in ROLES},
    }
    return {key: value for key, value in settings.items() if value}


def _is_judged(columns: Columns) -> bool:
    """A class or a score may be what such rows teach, or may say that an answer is bad."""
    return any(named(path) is Named.CLASS or outcome_named(path) for path in columns)


def _text_guesses(columns: Columns) -> Iterator[Guess]:
    texts = {p: values for p, values in columns.items() if set(map(type, values)) == {str}}
    system = _first("system", [path for path in texts if named(path) is Named.SYSTEM])
    given = [path for path in texts if named(path) is Named.CONTEXT]
    others = [path for path, values in texts.items() if _says_something(path, values)]
    prose = [path for path in others if _mostly_prose(texts[path])]
    if answer := next((path for path in texts if named(path) is Named.ANSWER), None):
        wordiest = max(others, key=lambda path: sum(map(len, texts[path])), default=None)
        before = [path for path in prose if list(texts).index(path) < list(texts).index(answer)]
        for more in ([], [wordiest], [wordiest, *before]):
            if prompt := [path for path in texts if path in given or path in more]:
                yield {"columns": {"prompt": prompt, "answer": answer} | system}
    if _is_judged(columns) or any(named(path) is Named.ANSWER for path in columns):
        return
    for path in () if given else prose:
        if len(columns) == 1 or median(map(len, texts[path])) > _DOCUMENT:
            yield {"columns": {"text": path}}
    # An answer that no name marks is guessed only where one column is left for it.
    for unnamed in (prose, others):
        if len(unnamed) == (1 if given else 2):
            yield {"columns": {"prompt": given or unnamed[0], "answer": unnamed[-1]} | system}


def _prompt_guesses(columns: Columns) -> Iterator[Guess]:
    """Not beside what may be an answer, if only in a list."""
    tops = {path: values[0] for path, values in columns.items() if "." not in path}
    lists = any(type(value) is list and not structure_kind(value) for value in tops.values())
    if not (lists or _is_judged(columns) or Named.ANSWER in map(named, tops)):
        yield {"format": "prompt"}


def _says_something(path: str, values: list[str]) -> bool:
    """Whether a column of unknown meaning holds words, and no codes or classes."""
    if named(path) is not Named.UNKNOWN:
        return named(path) is Named.ID and _mostly_prose(values)
    coded = all(" " not in value and not value.isalpha() for value in values)
    a_class = len(set(values)) * 2 <= len(values) and median(map(len, values)) < _CLASS_NAME
    return _mostly_prose(values) or not (coded or a_class)


def _mostly_prose(values: list[str]) -> bool:
    return sum(scalar_kind(value) is ValueKind.PROSE for value in values) * 2 >= len(values)


def guesses_for_key(finding: Finding, prompt: list[str], shape: Shape) -> Iterator[Guess]:
    """What might read one unread key. `prompt` has the columns that make the prompt now."""
    key, kind = finding.key, finding.kind
    name, path = named(key.path), key.path
    if key.place is not KeyLevel.ROW:
        marks = kind in (ValueKind.MASK, ValueKind.FAILED)
        is_flag = key.flags or (marks and not key.count(ValueKind.NUMBER, ValueKind.TAG))
        masks = masks_when_true(path) or outcome_named(path) is OutcomeKind.FAILURE
        part = ("mask" if masks else "train") if is_flag else "reasoning"
        written = part in shape.message_keys.model_fields_set
        if is_flag or kind is ValueKind.PROSE:
            yield {"message_keys": {part: [path, *getattr(shape.message_keys, part) * written]}}
    elif kind is ValueKind.FAILED and path in VOTES:
        yield {"format": "labelled_completion"}
    elif kind is ValueKind.BESIDE_TEXT and name is not Named.CLASS:
        yield {"columns": {"prompt": "text", "answer": path}}
    elif name in _PART_NAMED and kind in (ValueKind.PROSE, ValueKind.MESSAGES):
        yield {"columns": {_PART_NAMED[name]: path}}
    elif kind is ValueKind.MESSAGES:
        yield {"columns": {"answer" if name is Named.ANSWER else "history": path}}
    elif kind in _PART_HOLDING and (path == "mask" or not masks_when_true(path)):
        yield {"columns": {_PART_HOLDING[kind]: path}}
    elif kind is ValueKind.PROSE and name not in CHAT_PARTS - {Named.CONTEXT}:
        yield {"columns": {"prompt": [path, *prompt]} if prompt else {"system": path}}


_PART_NAMED = {Named.REJECTED: "rejected", Named.SYSTEM: "system", Named.REASONING: "reasoning"}
_PART_HOLDING = {
    ValueKind.TOOLS: "tools",
    ValueKind.CHOICES: "choices",
    ValueKind.TRANSCRIPT: "messages",
    ValueKind.FLAG_LIST: "train",
    ValueKind.MASK: "train",
}
