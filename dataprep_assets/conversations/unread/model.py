"""`UnreadKey`: the record of a key that nothing read."""

from collections import Counter
from collections.abc import Collection, Iterable
from enum import StrEnum
from typing import Any

from pydantic import BaseModel

from dataprep_assets.conversations.unread.value_kinds import ValueKind
from dataprep_assets.screening.sensitive_values import mask, mask_pieces

_MARKS_LISTED = 8
Mark = bool | int | float | str


class KeyLevel(StrEnum):
    """What a key stands in."""

    ROW = "rows"
    MESSAGE = "messages"
    PART = "parts"
    CALL = "calls"
    TOOL = "tools"


class Sighting(BaseModel):
    """The first value of some kind under a key, and how many there are."""

    row: int
    sample: str
    count: int = 0


class UnreadKey(BaseModel):
    place: KeyLevel
    path: str
    """The key, after the keys of the objects around it: `metadata.user.id`."""
    seen: dict[ValueKind, Sighting] = {}
    flags: Counter[str] = Counter()
    """How often it is a flag, by role and value: `assistant:False`."""
    marks: list[Mark] | None = []
    """The values that mark a row as not to be trained; `None` if no filter can list them."""
    mapping: dict[str, Any] = {}
    """Settings of the source that were seen to read the key."""

    @property
    def label(self) -> str:
        return self.path if self.place is KeyLevel.ROW else f"{self.path} (in {self.place})"

    @property
    def where(self) -> str:
        return "" if self.place is KeyLevel.ROW else f" in {self.place}"

    def count(self, *kinds: ValueKind) -> int:
        return sum(self.seen[kind].count for kind in kinds if kind in self.seen)

    def mark(self, values: list[Mark] | None) -> None:
        """Many numbers are filtered by a bound, so a few stand for all."""
        if self.marks is None or values is None:
            self.marks = None
            return
        marks = list(dict.fromkeys(self.marks + values))
        if len(marks) > _MARKS_LISTED:
            numbers = [mark for mark in marks if type(mark) in (int, float)]
            marks = [mark for mark in marks if mark not in numbers[2:]]
        self.marks = marks if len(marks) <= _MARKS_LISTED else None

    def add(self, later: "UnreadKey") -> None:
        for kind, sighting in later.seen.items():
            first = self.seen.setdefault(kind, sighting.model_copy(update={"count": 0}))
            first.count += sighting.count
        self.flags += later.flags
        self.mark(later.marks)
        self.mapping = self.mapping or later.mapping


class Unread(BaseModel):
    """The unread keys of some rows of one file."""

    keys: list[UnreadKey] = []
    messages: Counter[str] = Counter()
    """How many messages each role has. A flag that only some of them carry varies too."""

    @classmethod
    def merged(cls, chunks: Iterable["Unread"]) -> "Unread":
        keys: dict[tuple[KeyLevel, str], UnreadKey] = {}
        messages = Counter[str]()
        for chunk in chunks:
            messages += chunk.messages
            for key in chunk.keys:
                blank = UnreadKey(place=key.place, path=key.path)
                keys.setdefault((key.place, key.path), blank).add(key)
        return cls(keys=list(keys.values()), messages=messages)

    def shifted(self, rows: int) -> "Unread":
        """The same, so many rows further down in the file."""
        if not rows:
            return self
        moved = self.model_copy(deep=True)
        for sighting in (each for key in moved.keys for each in key.seen.values()):
            sighting.row += rows
        return moved

    def mask(self, screens: Collection[str]) -> None:
        """Hide sensitive values, before it is stored."""
        for key in self.keys:
            for sighting in key.seen.values():
                sighting.sample = mask_pieces([f"{key.path}: ", sighting.sample], screens)[1]
            if any(mask(str(mark), screens) != str(mark) for mark in key.marks or ()):
                key.marks = None
            if (path := mask(key.path, screens)) != key.path:
                key.path, key.mapping = path, {}

    def columns(self) -> set[str]:
        """The outermost keys, as the manifest lists them."""
        return {k.model_copy(update={"path": k.path.partition(".")[0]}).label for k in self.keys}
