"""`UnreadValue`: the kind of one unread value, given its key's name and its row's conversation."""

from typing import Any, NamedTuple

from dataprep_assets.conversations.messages.roles import ROLES
from dataprep_assets.conversations.model import Kind
from dataprep_assets.conversations.unread.failure_marks import VOTES, marks_failure
from dataprep_assets.conversations.unread.key_names import CHAT_PARTS, Named, masks_when_true, named
from dataprep_assets.conversations.unread.model import KeyLevel
from dataprep_assets.conversations.unread.repeated_content import ChatText
from dataprep_assets.conversations.unread.value_kinds import (
    ValueKind,
    flag_in,
    has_several_words,
    scalar_kind,
    strings_in,
    structure_kind,
)

_IMITATED = (Kind.CHAT, Kind.TEXT, Kind.SEGMENTS)
"""Preference data is meant to hold bad answers, and a prompt holds none."""
_ORNAMENTS = ("avatar", "icon", "logo", "thumb")


class UnreadValue(NamedTuple):
    """What adds nothing to the conversation is a tag."""

    place: KeyLevel
    path: str
    value: Any
    role: str
    said: ChatText
    rows: Kind
    in_list: bool = False

    def kind_of_scalar(self) -> ValueKind:
        kind, name = scalar_kind(self.value), named(self.path)
        if self._marks_failure():
            return ValueKind.FAILED
        if name is Named.MASK and self._may_mask(kind):
            return ValueKind.MASK
        if name is Named.HELD_OUT and flag_in(self.value):
            return ValueKind.HELD_OUT
        if name is Named.CORRECTION and isinstance(self.value, str) and kind is not ValueKind.FLAG:
            return ValueKind.TAG if self.value.strip() == self.said.answer else ValueKind.PROSE
        if name is Named.CHOICES and self.said.chooses_among(26):  # As `option1` and `option2`.
            return ValueKind.TAG if self._is_repeated() else ValueKind.CHOICES
        of_a_call = self.role == "tool" or self.place is KeyLevel.CALL
        if of_a_call and self.value in self.said.parallel_call_ids:
            return ValueKind.CALL_ID
        match kind:
            case ValueKind.FLAG if name is Named.ID:
                return ValueKind.NUMBER
            case ValueKind.MEDIA if self.rows is Kind.TEXT or self._is_ornament():
                return ValueKind.TAG
            case ValueKind.PROSE if self.rows is Kind.TEXT and self.path == "title":
                return ValueKind.TAG
            case ValueKind.TAG if name in CHAT_PARTS and has_several_words(self.value):
                return kind if self._is_repeated() else ValueKind.PROSE
            case ValueKind.PROSE if self._is_repeated():
                return ValueKind.TAG
        return kind

    def kind_of_structure(self) -> ValueKind | None:
        """Of a list or an object; `None` if only its items can tell."""
        name = named(self.path)
        items = list(self.value.values()) if isinstance(self.value, dict) else self.value
        kind = structure_kind(self.value)
        if kind or name is Named.ID:
            return ValueKind.TAG if kind and self._is_repeated() else kind
        if self._is_table(name) and not self._is_repeated():
            return ValueKind.MESSAGES if "history" in self.path else ValueKind.PROSE
        if isinstance(self.value, list) and self._weighs_turns(name):
            return ValueKind.MASK if name is Named.MASK else ValueKind.FLAG_LIST
        if len(items) > 1 and all(isinstance(item, str) for item in items):
            by_answer = name is Named.UNKNOWN and self.said.chooses_among(len(items))
            if by_answer or name is Named.CHOICES:
                return ValueKind.TAG if self._is_repeated() else ValueKind.CHOICES
        return None

    def _is_table(self, name: Named) -> bool:
        """Rows of cells, or any structure that is given as context, say much in single words."""
        if isinstance(self.value, list) and set(map(type, self.value)) == {list}:
            return str in map(type, self.value[0])
        if name is not Named.CONTEXT or self.place is not KeyLevel.ROW:
            return False
        return ValueKind.PROSE not in map(scalar_kind, strings_in(self.value))

    def _marks_failure(self) -> bool:
        if self.rows not in _IMITATED or not (
            self.place is KeyLevel.ROW or self.role == "assistant"
        ):
            return False
        a_class = self.path in VOTES and self.said.answers_with(self.value)
        return marks_failure(self.path, self.value) and not a_class

    def _may_mask(self, kind: ValueKind) -> bool:
        if kind is ValueKind.FLAG:
            return flag_in(self.value) == masks_when_true(self.path)
        if kind is ValueKind.NUMBER:
            return not self.path.endswith("loss")  # A `loss` of 0.37 is a measurement.
        roles = {ROLES.get(role.strip().lower()) for role in str(self.value).split(",")}
        return not (masks_when_true(self.path) and roles <= {"user", "system", "tool"})

    def _weighs_turns(self, name: Named) -> bool:
        """Whether it is a list of flags or weights, one for each turn, that are not all set."""
        if name is not Named.MASK and (len(self.value) < 2 or self.place is not KeyLevel.ROW):
            return False
        flags = [flag_in(item) for item in self.value[:1000]]
        weights = (type(item) is float and abs(item) < 1 for item in self.value)
        if set(flags) in ({True}, {None}) or not all(
            f is not None or w for f, w in zip(flags, weights, strict=False)
        ):
            return False
        return name is Named.MASK or self.said.has_turns(len(self.value))

    def _is_ornament(self) -> bool:
        return any(word in self.path.lower() for word in _ORNAMENTS)

    def _is_repeated(self) -> bool:
        """A rejected answer matters even if the chat quotes it."""
        name = named(self.path)
        if name is Named.REJECTED:
            return False
        may_be_rendered = isinstance(self.value, str) and name not in (
            Named.ANSWER,
            Named.REASONING,
        )
        return self.said.repeats(self.value) or (
            may_be_rendered and self.said.is_rendered_as(self.value)
        )
