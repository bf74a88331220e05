"""The collector of unread keys, which sees each row as it is read."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from dataprep_assets.conversations.model import Conversation, as_json
from dataprep_assets.conversations.unread.failure_marks import marks_failure, outcome_named
from dataprep_assets.conversations.unread.key_names import Named, holds_metadata, mentions, named
from dataprep_assets.conversations.unread.model import (
    PHRASES_KEPT,
    KeyLevel,
    Sighting,
    Unread,
    UnreadKey,
)
from dataprep_assets.conversations.unread.repeated_content import ChatText
from dataprep_assets.conversations.unread.value_kinds import (
    LONG,
    ValueKind,
    scalar_kind,
    structure_kind,
)
from dataprep_assets.conversations.values import filled, maybe_structured
from dataprep_assets.quoting import excerpt
from dataprep_assets.recipe.base import fold
from dataprep_assets.sources.model import Record

MAX_KEYS = 500
"""Past this many, as where ids serve as keys, new keys are gathered under the name `*`."""
MAX_DEPTH = 12
_TEXTS = (ValueKind.PHRASE, ValueKind.TEXT, ValueKind.LONG_TEXT)
_VALUES_KEPT = 256
_PLAIN_END = frozenset(".]}").isdisjoint


class Collector:
    """Parsers `note` what they leave unread, and a row that is kept is then `settle`d.

    `note(KeyLevel.MESSAGE, {"role": "user", "content": "Hi", "x": 0}, {"role", "content"})` ends as
    the key `x`, seen once as a flag that is not set.
    """

    def __init__(self, ignore: Iterable[str] = (), columns: Iterable[str] = ()) -> None:
        """`columns` are those that the recipe reads for other ends, such as filters."""
        self._pending: list[tuple[KeyLevel, str, Any, str, ValueKind | None]] = []
        self._keys: dict[tuple[KeyLevel, str], UnreadKey] = {}
        self.records: dict[tuple[KeyLevel, str], Record] = {}
        """For each key, a record in which it holds more than a tag."""
        self._ignore, self._columns = tuple(ignore), frozenset(columns)
        steps = [column.split(".") for column in self._columns]
        self._entered = {".".join(path[:n]) for path in steps for n in range(1, len(path))}
        self._skipped: dict[tuple[KeyLevel, str], bool] = {}
        self._metadata: set[tuple[KeyLevel, str]] = set()
        self._numbers: set[tuple[KeyLevel, str]] = set()
        self._objects: set[tuple[KeyLevel, str]] = set()
        self._tags: dict[tuple[KeyLevel, str], set[str]] = {}
        self._row, self._record = 0, Record()
        self._roles: list[str] = []

    def note(
        self, place: KeyLevel, mapping: Mapping[str, Any], read: Container[str], role: str = ""
    ) -> None:
        for key, value in mapping.items():
            if key in read or self._is_known(place, key, value) or key.strip().lower() in read:
                continue
            self._pending.append((place, key, value, role, None))

    def _is_known(self, place: KeyLevel, path: str, value: Any) -> bool:
        """Whether it can show nothing new. Ids and tags stand in every row, so this is quick."""
        kind = type(value)
        if kind is dict and path.count(".") < MAX_DEPTH and (place, path) in self._objects:
            return all(self._is_known(place, f"{path}.{key}", v) for key, v in value.items())
        if (place, path) in self._metadata:
            # What ends like a file's name or like JSON has to be looked at.
            short = kind is str and len(value) <= LONG and _PLAIN_END(value[-5:])
            return short or kind is int or kind is float or value is None
        if kind is str:
            return not value or value in self._tags.get((place, path), ())
        return value is None or (kind in (int, float) and (place, path) in self._numbers)

    def note_without_text(
        self, place: KeyLevel, mapping: Mapping[str, Any], read: set[str]
    ) -> None:
        """In a message or part that has no text, even one word may be that text."""
        for key, value in mapping.items():
            unread = read.isdisjoint((key, key.strip().lower()))
            if unread and isinstance(value, str) and filled(value) and named(key) is Named.UNKNOWN:
                self.suspect(place, key, value, ValueKind.TEXT)
                read.add(key)

    def suspect(self, place: KeyLevel, key: str, value: Any, kind: ValueKind) -> None:
        """Note a value whose kind only its parser can tell."""
        self._pending.append((place, key, value, "", kind))

    def forget(self) -> None:
        """Drop what was noted of a record that is about to be read another way."""
        self._pending.clear()

    def settle(self, row: int, record: Record, conversation: Conversation | None) -> None:
        """Of a row that is left out, only what casts doubt on the other rows is recorded."""
        if conversation:
            self._roles += [message.role for message in conversation.messages]
        if not self._pending:
            return
        self._row, self._record = row, record
        said = conversation and ChatText(conversation)
        for place, key, value, role, kind in self._pending:
            if kind and (said or kind is ValueKind.COUNTED_FROM_ONE):
                if not self._ignores(place, key):
                    self._see(place, key, value, kind)
            elif said:
                self._walk(place, key, value, role, said)
        self._pending.clear()

    def unread(self) -> Unread:
        return Unread(keys=list(self._keys.values()), messages=Counter(self._roles))

    def _ignores(self, place: KeyLevel, path: str) -> bool:
        path = fold(path)
        return any(
            fnmatchcase(path, pattern)
            or pattern in (path, path.rpartition(".")[2])
            or (place is not KeyLevel.ROW and pattern.endswith(f".{path}"))
            for pattern in self._ignore
        )

    def _skips(self, place: KeyLevel, path: str) -> bool:
        if (skipped := self._skipped.get((place, path))) is None:
            skipped = self._ignores(place, path) or (
                place is KeyLevel.ROW and fold(path) in self._columns
            )
            if len(self._skipped) < MAX_KEYS:
                self._skipped[place, path] = skipped
        return skipped

    def _walk(
        self, place: KeyLevel, path: str, value: Any, role: str, said: ChatText, depth: int = 0
    ) -> None:
        if self._skips(place, path) or self._is_known(place, path, value):
            return
        if not filled(value := maybe_structured(value)):
            return
        if not isinstance(value, list | dict):
            self._scalar(place, path, value, role, said)
            return
        name = path.rpartition(".")[2]
        entered = place is KeyLevel.ROW and fold(path) in self._entered
        if not entered and (kind := structure_kind(value) or _list_kind(name, value, said)):
            repeated = _may_repeat(place, name) and said.repeats(
                value, whole=kind is not ValueKind.CHOICES
            )
            self._see(place, path, value, None if repeated else kind)
            return
        if depth == MAX_DEPTH:
            self._see(place, path, "…", ValueKind.TEXT)
            return
        inside: Iterable[tuple[str, Any]]
        if isinstance(value, dict):
            if len(self._objects) < MAX_KEYS:
                self._objects.add((place, path))
            inside = ((f"{path}.{key}", item) for key, item in value.items())
        elif entered:
            inside = ((self._item_path(path, n, len(value)), v) for n, v in enumerate(value))
        else:  # Lists of metadata, such as log probabilities, are long and all alike.
            apart = any(map(holds_metadata, path.split("."))) or type(value[0]) in (int, float)
            apart = apart and not outcome_named(path)
            inside = ((path, item) for item in (value[:2] if apart else value))
        for inner, item in inside:
            self._walk(place, inner, item, role, said, depth + 1)

    def _item_path(self, path: str, index: int, size: int) -> str:
        from_end = f"{path}.{index - size}"
        counted_back = fold(from_end) in self._columns or fold(from_end) in self._entered
        return from_end if counted_back else f"{path}.{index}"

    def _scalar(self, place: KeyLevel, path: str, value: Any, role: str, said: ChatText) -> None:
        kind, name = scalar_kind(value), named(path.rpartition(".")[2])
        if name is Named.CHOICES and place is KeyLevel.ROW and said.chooses_among(26):
            kind = ValueKind.CHOICES  # One of several columns, such as `option1`.
        if (place, path) == (KeyLevel.ROW, "label") and said.answers_with(value):
            self._see(place, path, value, None)  # A class, such as `no`, that the answer names.
            return
        outcome = outcome_named(path) if place is KeyLevel.ROW or role == "assistant" else None
        if outcome and marks_failure(outcome, value):
            self._see(place, path, value, ValueKind.FAILED)
            if (key := self._keys.get((place, path))) and value not in key.failures:
                key.failures += [value][: PHRASES_KEPT - len(key.failures)]
        if isinstance(value, str) and kind not in (ValueKind.TRUE, ValueKind.FALSE):
            content = kind in _TEXTS or name not in (Named.UNKNOWN, Named.METADATA, Named.ROUTING)
            if content and _may_repeat(place, path.rpartition(".")[2]) and said.repeats(value):
                self._see(place, path, value, None)
                return
            if place is KeyLevel.MESSAGE and kind in _TEXTS and said.rephrases(value):
                self._see(place, path, value, None)
                return
            if (role == "tool" or place is KeyLevel.CALL) and value in said.call_ids:
                kind = ValueKind.CALL_ID
        self._see(place, path, value, kind)
        if (key := self._keys.get((place, path))) is None:
            return
        if kind in (ValueKind.TRUE, ValueKind.FALSE):
            key.flags[f"{role}:{kind is ValueKind.TRUE}"] += 1
        elif kind is ValueKind.PHRASE and len(key.phrases) < PHRASES_KEPT:
            key.phrases += {value} - set(key.phrases)
        if kind in _TEXTS:
            key.compare(said.hash_with(value), lambda: said.draws_on(value))
        if outcome_named(path):  # Any later value may mark a failure.
            return
        if name is Named.METADATA and kind is not ValueKind.ROLE and not _may_signal(path):
            self._metadata.add((place, path))
        elif kind is ValueKind.NUMBER and name is Named.UNKNOWN:
            self._numbers.add((place, path))
        elif kind is ValueKind.TAG and place is KeyLevel.ROW:
            tags = self._tags.setdefault((place, path), set())
            tags.update([value][: _VALUES_KEPT - len(tags)])

    def _see(self, place: KeyLevel, path: str, value: Any, kind: ValueKind | None) -> None:
        """Without a kind, the key is only listed."""
        if (key := self._keys.get((place, path))) is None:
            harmless = kind in (None, ValueKind.TAG, ValueKind.NUMBER)
            if len(self._keys) >= MAX_KEYS * (1 if harmless else 2):
                path = "*"
            key = self._keys.setdefault((place, path), UnreadKey(place=place, path=path))
        if kind is None:
            return
        if (sighting := key.seen.get(kind)) is None:
            shown = as_json(value) if isinstance(value, list | dict) else value
            sighting = key.seen[kind] = Sighting(row=self._row, sample=excerpt(shown))
            if kind is not ValueKind.NUMBER:
                self.records[place, path] = self._record
        sighting.count += 1


def _may_signal(path: str) -> bool:
    """Whether each value counts though the name is a tag's: `done_reason`, `training_mode`."""
    return "reason" in path.lower() or mentions(path, Named.LOSS)


def _may_repeat(place: KeyLevel, name: str) -> bool:
    """A rejected answer matters even if the chat quotes it. A tool would find its own text."""
    return place is not KeyLevel.TOOL and named(name) is not Named.REJECTED


def _list_kind(name: str, value: list[Any] | dict[str, Any], said: ChatText) -> ValueKind | None:
    items = list(value.values()) if isinstance(value, dict) else value
    pairs = (type(item) is list and list(map(type, item)) == [str, str] for item in items)
    if all(pairs) and named(name) is not Named.METADATA:
        return ValueKind.TEXT  # Perhaps the questions and answers of a history.
    if len(items) < 2 or not all(isinstance(item, str) for item in items):
        return None
    by_answer = named(name) is Named.UNKNOWN and said.chooses_among(len(items))
    return ValueKind.CHOICES if by_answer or named(name) is Named.CHOICES else None
