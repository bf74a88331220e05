"""The collector of unread keys, which sees each row as it is read."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from dataprep_assets.conversations.model import Conversation, Kind, as_json
from dataprep_assets.conversations.unread.failure_marks import outcome_named
from dataprep_assets.conversations.unread.findings import HARMLESS
from dataprep_assets.conversations.unread.key_names import CHAT_PARTS, Named, named
from dataprep_assets.conversations.unread.model import KeyLevel, Sighting, Unread, UnreadKey
from dataprep_assets.conversations.unread.repeated_content import ChatText
from dataprep_assets.conversations.unread.unread_value import UnreadValue
from dataprep_assets.conversations.unread.value_kinds import ValueKind, flag_in, scalar_kind
from dataprep_assets.conversations.values import filled, maybe_structured, opens_json
from dataprep_assets.quoting import excerpt
from dataprep_assets.recipe.base import fold
from dataprep_assets.sources.model import Record

MAX_KEYS = 500
"""Past this many, as where ids serve as keys, new keys are gathered under the name `*`."""
MAX_DEPTH = 12
_ITEMS_SEEN = 8
"""Lists such as log probabilities are long and all alike."""
_RECORDS_KEPT = 20
_MARKS = (ValueKind.FAILED, ValueKind.HELD_OUT, ValueKind.MASK, ValueKind.COUNTED_FROM_ONE)
_PLAIN = frozenset({ValueKind.TAG, ValueKind.NUMBER, ValueKind.FLAG})
_WATCHED = CHAT_PARTS | {Named.MASK, Named.HELD_OUT}
"""Under these names, even a tag or a number may matter."""


class Collector:
    """Parsers `note` what they leave unread, and a row that is kept is then `settle`d.

    `note(KeyLevel.MESSAGE, {"role": "user", "content": "Hi", "x": 0}, {"role", "content"})` ends as
    the key `x`, seen once as a flag that is not set.
    """

    def __init__(
        self, ignore: Iterable[str] = (), columns: Iterable[str] = (), kind: Kind = Kind.CHAT
    ) -> None:
        """`columns` are those that the recipe reads for other ends, or has turned down."""
        self._pending: list[tuple[KeyLevel, str, Any, str, ValueKind | None]] = []
        self._keys: dict[tuple[KeyLevel, str], UnreadKey] = {}
        self.records: dict[tuple[KeyLevel, str], list[Record]] = defaultdict(list)
        """For each key, the first records in which it may matter."""
        self._ignore, self._columns, self._kind = tuple(ignore), frozenset(columns), kind
        steps = [column.split(".") for column in self._columns]
        self._entered = {".".join(path[:n]) for path in steps for n in range(1, len(path))}
        self._skipped: dict[tuple[KeyLevel, str], bool] = {}
        self._tags: set[tuple[KeyLevel, str]] = set()
        self._objects: set[tuple[KeyLevel, str]] = set()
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
        if type(value) is dict and (place, path) in self._objects:
            return all(self._is_known(place, f"{path}.{key}", v) for key, v in value.items())
        if value is None or (place, path) not in self._tags:
            return value is None
        if type(value) is str:
            return scalar_kind(value) in _PLAIN and not opens_json(value)
        return isinstance(value, int | float)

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
                if not self._skips(place, key):
                    self._see(place, key, value, kind)
            elif said:
                self._walk(UnreadValue(place, key, value, role, said, self._kind))
        self._pending.clear()

    def unread(self) -> Unread:
        return Unread(keys=list(self._keys.values()), messages=Counter(self._roles))

    def _skips(self, place: KeyLevel, path: str) -> bool:
        if (skipped := self._skipped.get((place, path))) is None:
            name, in_row = fold(path), place is KeyLevel.ROW
            skipped = (in_row and name in self._columns) or any(
                fnmatchcase(name, pattern)
                or pattern in (name, name.rpartition(".")[2])
                or (not in_row and pattern.endswith(f".{name}"))
                for pattern in self._ignore
            )
            if len(self._skipped) < MAX_KEYS:
                self._skipped[place, path] = skipped
        return skipped

    def _walk(self, unread: UnreadValue, depth: int = 0) -> None:
        place, path, value = unread[:3]
        if self._skips(place, path) or self._is_known(place, path, value):
            return
        if not filled(value := maybe_structured(value)):
            return
        unread = unread._replace(value=value)
        entered = place is KeyLevel.ROW and fold(path) in self._entered
        if depth == MAX_DEPTH:
            self._see(place, path, "…", ValueKind.PROSE)
        elif not isinstance(value, list | dict):
            self._scalar(unread)
        elif not entered and (kind := unread.kind_of_structure()):
            self._see(place, path, value, kind)
        elif isinstance(value, dict):
            if len(self._objects) < MAX_KEYS:
                self._objects.add((place, path))
            for key, item in value.items():
                self._walk(unread._replace(path=f"{path}.{key}", value=item), depth + 1)
        elif entered:
            for index, item in enumerate(value):
                inner = self._item_path(path, index, len(value))
                self._walk(unread._replace(path=inner, value=item), depth + 1)
        else:
            self._see(place, path, value, ValueKind.LIST)
            for item in value if outcome_named(path) else value[:_ITEMS_SEEN]:
                self._walk(unread._replace(value=item, in_list=True), depth + 1)

    def _item_path(self, path: str, index: int, size: int) -> str:
        from_end = f"{path}.{index - size}"
        counted_back = fold(from_end) in self._columns or fold(from_end) in self._entered
        return from_end if counted_back else f"{path}.{index}"

    def _scalar(self, unread: UnreadValue) -> None:
        place, path, value, role = unread[:4]
        key = self._see(place, path, value, kind := unread.kind_of_scalar(), unread.in_list)
        if kind is ValueKind.FLAG and place is not KeyLevel.ROW:
            key.flags[f"{role}:{flag_in(value)}"] += 1
        elif kind in _PLAIN and key.path == path and named(path) not in _WATCHED:
            may_be_call_id = role == "tool" or place is KeyLevel.CALL
            if not outcome_named(path) and not may_be_call_id:
                self._tags.add((place, path))

    def _see(
        self, place: KeyLevel, path: str, value: Any, kind: ValueKind, in_list: bool = False
    ) -> UnreadKey:
        if (key := self._keys.get((place, path))) is None:
            if len(self._keys) >= MAX_KEYS * (1 if kind in HARMLESS else 2):
                path = "*"
            key = self._keys.setdefault((place, path), UnreadKey(place=place, path=path))
        if (sighting := key.seen.get(kind)) is None:
            shown = as_json(value) if isinstance(value, list | dict) else value
            sighting = key.seen[kind] = Sighting(row=self._row, sample=excerpt(shown))
        sighting.count += 1
        if kind not in HARMLESS and sighting.count <= _RECORDS_KEPT:
            self.records[place, path].append(self._record)
        if kind in _MARKS:
            simple = isinstance(value, int | float | str) and len(str(value)) < 40
            simple &= kind is not ValueKind.MASK or flag_in(value) is not None
            key.mark([value] if simple and place is KeyLevel.ROW and not in_list else None)
        return key
