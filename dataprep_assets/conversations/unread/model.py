"""`UnreadKey`: the record of a key that nothing read."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from enum import StrEnum

from pydantic import BaseModel

from dataprep_assets.cache.files import digest
from dataprep_assets.conversations.unread.value_kinds import ValueKind
from dataprep_assets.screening.sensitive_values import mask, mask_pieces

PHRASES_KEPT = 8
TEXTS_COMPARED = 64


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
    phrases: list[str] = []
    """The first few different ones. Tags repeat, and what people say does not."""
    failures: list[bool | int | float | str] = []
    """The first few different values that mark an answer as failed."""
    drawn_on: dict[int, bool] = {}
    """For some texts, whether each holds what the answer says and the prompt does not.

    They are those with the least hashes, so the sample is the same however a file is divided.
    """
    mapping: str = ""
    """A line for the recipe that was seen to read the key."""

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def label(self) -> str:
        return self.path if self.place is KeyLevel.ROW else f"{self.path} (in {self.place})"

    @property
    def informs_answers(self) -> bool:
        return sum(self.drawn_on.values()) * 2 > len(self.drawn_on)

    def compare(self, rank: int, draws_on: Callable[[], bool]) -> None:
        """Take a text into the sample, if its hash is among the least so far."""
        sample = self.drawn_on
        if rank not in sample and (len(sample) < TEXTS_COMPARED or rank < max(sample)):
            sample[rank] = draws_on()
            if len(sample) > TEXTS_COMPARED:
                del sample[max(sample)]

    def add(self, later: "UnreadKey") -> None:
        for kind, sighting in later.seen.items():
            first = self.seen.setdefault(kind, sighting.model_copy(update={"count": 0}))
            first.count += sighting.count
        self.flags += later.flags
        self.phrases = list(dict.fromkeys(self.phrases + later.phrases))[:PHRASES_KEPT]
        self.failures = list(dict.fromkeys(self.failures + later.failures))[:PHRASES_KEPT]
        self.drawn_on = dict(sorted((later.drawn_on | self.drawn_on).items())[:TEXTS_COMPARED])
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
        moved = self.model_copy(deep=True)
        for sighting in (each for key in moved.keys for each in key.seen.values()):
            sighting.row += rows
        return moved

    def mask(self, screens: Collection[str]) -> None:
        """Hide sensitive values, before it is stored. Phrases only have to stay different."""
        for key in self.keys:
            for sighting in key.seen.values():
                sighting.sample = mask_pieces([f"{key.name}: ", sighting.sample], screens)[1]
            key.phrases = [digest(phrase)[:4] for phrase in key.phrases]
            if (path := mask(key.path, screens)) != key.path:
                key.path, key.mapping = path, ""

    def columns(self) -> set[str]:
        """The outermost keys, as the manifest lists them."""
        return {k.model_copy(update={"path": k.path.partition(".")[0]}).label for k in self.keys}
