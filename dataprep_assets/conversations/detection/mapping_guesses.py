"""Settings that might read some rows, likeliest first. `advice` tries them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from dataprep_assets.conversations.messages.roles import ROLES
from dataprep_assets.conversations.messages.transcripts import is_transcript
from dataprep_assets.conversations.unread.key_names import Named, holds_metadata, path_named
from dataprep_assets.conversations.unread.model import KeyLevel, UnreadKey
from dataprep_assets.conversations.unread.value_kinds import ValueKind, scalar_kind, structure_kind
from dataprep_assets.conversations.values import filled, maybe_structured
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.source import MessageKeys, Shape
from dataprep_assets.sources.model import Record

Guess = dict[str, Any]
"""Keys of a source, as a recipe writes them."""

_MAX_DEPTH, _MAX_PATHS = 4, 200
_SPEAKERS = ("role", "from", "speaker", "who", "author", "sender")
_PROSE = (ValueKind.TEXT, ValueKind.LONG_TEXT)


def _values(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Everything that a dotted path can name. Of a list, only the first item is entered."""
    if not filled(value := maybe_structured(value)):
        return
    yield path, value
    if not isinstance(value, list | dict) or structure_kind(value):
        return
    if path.count(".") < _MAX_DEPTH and not holds_metadata(path):
        for key, item in value.items() if isinstance(value, dict) else [(0, value[0])]:
            yield from _values(item, f"{path}.{fold(str(key))}")


def _first(part: str, paths: list[str]) -> dict[str, str]:
    return {part: paths[0]} if paths else {}


def guesses(sample: Sequence[Record]) -> Iterator[Guess]:
    columns: dict[str, list[Any]] = defaultdict(list)
    for record in sample:
        for path, value in (found for name in record for found in _values(record[name], name)):
            if path in columns or len(columns) < _MAX_PATHS:
                columns[path].append(value)
    yield from _chat_guesses(columns)
    yield from _text_guesses(columns)


def _chat_guesses(columns: dict[str, list[Any]]) -> Iterator[Guess]:
    firsts = {path: values[0] for path, values in columns.items()}
    kinds = {p: structure_kind(v) for p, v in firsts.items() if isinstance(v, list | dict)}
    beside = _first("tools", [path for path, kind in kinds.items() if kind is ValueKind.TOOLS])
    texts = [path for path, value in firsts.items() if isinstance(value, str)]
    beside |= _first(
        "system", [p for p in texts if path_named(p) is Named.SYSTEM and p != "system"]
    )
    said = [path for path, kind in kinds.items() if kind is ValueKind.MESSAGES]
    if len(said) == 2 and path_named(said[1]) in (Named.REJECTED, Named.BAD):
        yield {"columns": {"chosen": said[0], "rejected": said[1]} | beside}
    lists = [p for p, v in firsts.items() if isinstance(v, list) and kinds[p] is None and v[1:]]
    transcripts = [path for path in texts if is_transcript(firsts[path])]
    for path in (*said, *transcripts, *lists):
        if path_named(path) in (Named.METADATA, Named.CHOICES) and path not in said:
            continue
        speakers = _speaker_settings(columns[path]) if isinstance(firsts[path], list) else {}
        answers = [p for p in (*said, *texts) if p in said or path_named(p) is Named.ANSWER]
        for answer in ({}, *({"answer": p} for p in answers if not p.startswith(path))):
            if path not in lists or speakers or _converse(firsts[path]):
                yield {"columns": {"messages": path} | answer | beside} | speakers


def _converse(items: list[Any]) -> bool:
    """Whether a list could be turns at all, and not tags."""
    return any(not isinstance(item, str) or scalar_kind(item) in _PROSE for item in items)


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
    sizes = {key: sum(map(len, texts[key])) * (key not in _SPEAKERS) for key in texts}
    content = max(texts, key=lambda key: (key in usual.content, sizes[key]))
    variety = Counter({key: len(set(values)) for key, values in texts.items() if key != content})
    role = min(variety, key=lambda key: (key not in _SPEAKERS, variety[key] < 2, variety[key]))
    speakers = [name for name in dict.fromkeys(map(fold, texts[role])) if name != "system"]
    roles = dict(zip(speakers, ("user", "assistant"), strict=False)) if len(speakers) == 2 else {}
    if speakers and speakers[0] in ("agent", "support", "operator", "tutor", "teacher"):
        roles = dict(zip(roles, ("assistant", "user"), strict=False))
    keys = {"role": role, "content": content}
    settings = {
        "message_keys": {
            part: key for part, key in keys.items() if key not in getattr(usual, part)
        },
        "roles": {speaker: meant for speaker, meant in roles.items() if speaker not in ROLES},
    }
    return {key: value for key, value in settings.items() if value}


def _text_guesses(columns: dict[str, list[Any]]) -> Iterator[Guess]:
    def says_something(path: str, values: list[Any]) -> bool:
        if not all(isinstance(value, str) for value in values) or len(set(values)) == 1 < len(
            values
        ):
            return False
        kinds = Counter(map(scalar_kind, values))
        if path_named(path) is Named.METADATA:
            return any(kinds[kind] for kind in _PROSE)
        coded = all(" " not in v and not v.isalpha() for v in values) and kinds[ValueKind.TAG]
        return path_named(path) is Named.ANSWER or not (
            coded or kinds[ValueKind.NUMBER] == len(values)
        )

    texts = [path for path, values in columns.items() if says_something(path, values)]
    system = _first("system", [path for path in texts if path_named(path) is Named.SYSTEM])
    texts = [path for path in texts if path not in system.values()]
    given = [path for path in texts if path_named(path) is Named.CONTEXT]
    answers = [path for path in texts if path_named(path) is Named.ANSWER]
    others = [path for path in texts if path not in given and path not in answers]
    if len(answers) > 1:  # They may be the sides of a pair, or a good and a bad model's.
        return
    if answer := answers[0] if answers else others[-1] if others and texts[1:] else None:
        rest = [path for path in others if path != answer]
        wordiest = max(rest, key=lambda path: sum(map(len, columns[path])), default=None)
        for prompt in (given, [p for p in texts if p in given or p == wordiest]):
            if prompt:
                yield {"columns": {"prompt": prompt, "answer": answer} | system}
    elif len(texts) == 1 and not given and scalar_kind(columns[texts[0]][0]) in _PROSE:
        yield {"columns": {"text": texts[0]}}


def guesses_for_key(key: UnreadKey, prompt: list[str], shape: Shape) -> Iterator[Guess]:
    """What might read one unread key. `prompt` has the columns that make the prompt now."""
    name, path = path_named(key.path), key.path
    if key.place is not KeyLevel.ROW:
        inverted = name is Named.BAD or "masked" in path or path == "mask"
        is_flag = key.flags and name is not Named.REASONING
        part = ("mask" if inverted else "train") if is_flag else "reasoning"
        written = part in shape.message_keys.model_fields_set
        yield {"message_keys": {part: [path, *getattr(shape.message_keys, part) * written]}}
    elif key.flags:
        if name is Named.GOOD:
            usual = path in ("label", "kto_tag")
            yield {"format": "labelled_completion"} if usual else {"columns": {"label": path}}
    elif ValueKind.TRANSCRIPT in key.seen:
        yield {"columns": {"messages": path}}
    elif parts := _parts_for(key, name):
        yield from ({"columns": {part: path}} for part in parts)
    elif name is Named.ANSWER:
        if not prompt:
            yield {"columns": {"prompt": "text", "answer": path}}
    elif name is not Named.REMARK and key.seen.keys() & {ValueKind.PHRASE, *_PROSE}:
        yield {"columns": {"prompt": [path, *prompt]} if prompt else {"system": path}}


def _parts_for(key: UnreadKey, name: Named) -> list[str]:
    by_name = {Named.REJECTED: "rejected", Named.SYSTEM: "system", Named.REASONING: "reasoning"}
    by_kind = {
        ValueKind.TOOLS: ["tools"],
        ValueKind.CHOICES: ["choices"],
        ValueKind.MESSAGES: ["answer"] if name is Named.ANSWER else ["history", "answer"],
    }
    if name in by_name:
        return [by_name[name]]
    return next((parts for kind, parts in by_kind.items() if kind in key.seen), [])
