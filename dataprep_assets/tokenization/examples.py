"""What every layout produces, and the one policy that says which of its text is trained."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

from dataprep_assets.conversations.model import Conversation, Message
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.recipe.shared import Labelling, Train

Range = tuple[int, int]

# The kinds of span. BODY and STOP are trained; the others guide cutting and token types.
BODY, STOP, FIELD, ANSWER, TYPE = range(5)


class Ending(IntEnum):
    """How an example's trained turns end, from best to worst."""

    CLOSED = 0
    SEVERAL_TOKENS = 1
    OPEN_LAST_TURN = 2
    MISSING = 3


@dataclass(slots=True)
class Example:
    """Text with spans, before it is encoded. Positions count characters."""

    text: str
    spans: list[int]
    """Start, end and kind of each span, flat. Trained spans are in order and do not overlap."""
    conversation: Conversation
    ending: int = Ending.CLOSED
    breaks: Sequence[int] = ()
    """Where the text is cut into pieces that are encoded on their own."""
    literal: Sequence[int] = ()
    """Where a special token is spelled that must be encoded as text."""
    fixed: dict[int, Sequence[int]] | None = None
    """The ids of pieces that are given rather than encoded, by the piece's index."""


@dataclass(slots=True)
class Place:
    """Where one message stands in a text."""

    body: list[Range]
    stop: Range | None = None
    content: Range | None = None
    """Where its content stands, if it is there character for character or only trimmed."""
    ending: Ending = Ending.CLOSED
    always: list[Range] = field(default_factory=list)
    """Text that is trained whether or not the message is."""
    trimmed: int = 0
    """How many characters were trimmed from the start of the content."""


class Layout(Protocol):
    stop_words: Sequence[str]

    def examples(self, conversation: Conversation, repairs: Counter[str]) -> list[Example]:
        """One example, or one per turn. Raises `Rejected` for what it cannot express."""


def trained_turns(messages: list[Message], train: Train, repairs: Counter[str]) -> list[bool]:
    """Which messages are trained. A message's own flag wins; a blank one never is."""
    chosen = [message.role in train.roles for message in messages]
    if train.turns == "last":
        last = max((index for index, wanted in enumerate(chosen) if wanted), default=None)
        chosen = [index == last for index in range(len(messages))]
    wanted = [c if m.train is None else m.train for c, m in zip(chosen, messages, strict=True)]
    trained = [w and not message.blank for w, message in zip(wanted, messages, strict=True)]
    if not any(trained):
        flagged = any(message.train is False and not message.blank for message in messages)
        detail = "every answer is flagged as untrained" if flagged and not any(wanted) else ""
        raise Rejected(Reason.EMPTY_LABELS, detail or "the answer is blank or missing")
    repairs[Repair.BLANK_TURN_MASKED] += sum(wanted) - sum(trained)
    return trained


def trained_spans(
    size: int,
    messages: list[Message],
    places: list[Place | None],
    trained: list[bool],
    train: Train,
) -> tuple[list[int], Ending]:
    """The flat spans of a text of some size, and how its trained turns end."""
    last = max(index for index, wanted in enumerate(trained) if wanted)
    everything = train.turns == "everything"
    bodies, stops, masked, ending = [(0, size)] if everything else [], [], [], Ending.CLOSED
    for index, (message, place) in enumerate(zip(messages, places, strict=True)):
        if place is None:
            continue
        on = message.train is not False if everything else trained[index]
        stop = {"turn": on, "all": True, "last": index == last, "none": False}[train.terminators]
        if not everything:
            bodies += place.always + place.body if on else place.always
        elif not on:
            masked += place.body
        if place.stop:
            masked.append(place.stop)
            stops += [place.stop] if stop else []
        if stop and trained[index]:
            ending = max(ending, place.ending)
        if message.untrained and on:
            if place.content is None:
                detail = f"the template changes message {index + 1}, which is only partly trained"
                raise Rejected(Reason.SPANS_UNKNOWN, detail)
            (start, end), origin = place.content, place.content[0] - place.trimmed
            holes = [(max(origin + a, start), min(origin + b, end)) for a, b in message.untrained]
            masked += [(left, right) for left, right in holes if left < right]
    spans = [(*body, BODY) for body in _without(bodies, masked)] + [(*s, STOP) for s in stops]
    return [number for span in sorted(spans) for number in span], ending


def _without(ranges: list[Range], holes: list[Range]) -> list[Range]:
    holes, rest, next_hole = sorted(holes), [], 0
    for start, end in sorted(ranges):
        while next_hole < len(holes) and holes[next_hole][0] < end:
            left, right = holes[next_hole]
            rest.append((start, left))
            start, next_hole = max(start, right), next_hole + 1
        rest.append((start, end))
    return [(start, end) for start, end in rest if start < end]


def literal_tokens(
    found: list[tuple[int, str]], settings: Labelling, repairs: Counter[str]
) -> list[int]:
    """Of the special tokens spelled in messages, the positions of those that must stay text."""
    if found and settings.special_tokens_in_text == "reject":
        raise Rejected(Reason.SPECIAL_TOKEN, f"a message spells the special token {found[0][1]}")
    keep = settings.special_tokens_in_text == "keep"
    repairs[Repair.SPECIAL_TOKEN_KEPT if keep else Repair.SPECIAL_TOKEN_AS_TEXT] += len(found)
    return [] if keep else [position for position, _ in found]
