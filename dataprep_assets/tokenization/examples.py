"""The examples that layouts produce, and the one policy for which of their text is trained."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

from dataprep_assets.conversations.model import Conversation, ImageRef, Message
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.recipe.shared import Labelling, Train

Range = tuple[int, int]

# The kinds of span. A turn's BODY and its terminator (STOP) are trained. A prompt's FIELD and an
# ANSWER are what `share_fields` may truncate. A TYPE sets the token type from there on. An
# IMAGE is all that a processor writes for one.
BODY, STOP, FIELD, ANSWER, TYPE, IMAGE = range(6)


class Ending(IntEnum):
    """How an example's trained turns end, from best to worst."""

    CLOSED = 0
    SEVERAL_TOKENS = 1
    OPEN_LAST_TURN = 2
    NOT_IN_LAYOUT = 3
    """The layout's own pieces train no terminator."""
    MISSING = 4


@dataclass(slots=True)
class Example:
    """One training sequence as text with spans, before it is encoded. Positions count characters.

        Example("Q: Hi\\nA: Hello</s>", [9, 14, BODY, 14, 18, STOP], conversation)

    trains "Hello" and "</s>".
    """

    text: str
    spans: list[int]
    """Start, end and kind of each span, flat. Trained spans are in order and do not overlap."""
    conversation: Conversation
    ending: int = Ending.CLOSED
    breaks: Sequence[int] = ()
    """Where the text is split into chunks that are encoded on their own."""
    literal: Sequence[int] = ()
    """Where a special token is spelled that must be encoded as text."""
    fixed: dict[int, Sequence[int]] | None = None
    """The ids of chunks that are given rather than encoded, by the chunk's index."""
    least_tokens: int = 0
    """If it was too long to lay out: how many tokens at least precede what it trains."""
    images: Sequence[ImageRef] = ()
    """One for each `IMAGE` span."""


@dataclass(slots=True)
class MessageSpans:
    """Where one message stands in a rendered text: its body, and the terminator after it."""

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
    """Writes a conversation as text with trained spans: by a chat template, or piece by piece."""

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
    message_spans: list[MessageSpans | None],
    trained: list[bool],
    train: Train,
) -> tuple[list[int], Ending]:
    """The flat spans of a text of some size, and how its trained turns end."""
    last = max(index for index, wanted in enumerate(trained) if wanted)
    everything = train.turns == "everything"
    bodies, stops, masked, ending = [(0, size)] if everything else [], [], [], Ending.CLOSED
    for index, (message, found) in enumerate(zip(messages, message_spans, strict=True)):
        if found is None:
            continue
        on = message.train is not False if everything else trained[index]
        stop = {"turn": on, "all": True, "last": index == last, "none": False}[train.terminators]
        if not everything:
            bodies += found.always + found.body if on else found.always
        elif not on:
            masked += found.body
        if found.stop:
            masked.append(found.stop)
            stops += [found.stop] if stop else []
        if stop and trained[index]:
            ending = max(ending, found.ending)
        if message.untrained and on:
            if found.content is None:
                detail = f"the template changes message {index + 1}, which is only partly trained"
                raise Rejected(Reason.SPANS_UNKNOWN, detail)
            (start, end), origin = found.content, found.content[0] - found.trimmed
            holes = [(max(origin + a, start), min(origin + b, end)) for a, b in message.untrained]
            masked += [(left, right) for left, right in holes if left < right]
    spans = [(*body, BODY) for body in subtract(bodies, masked)] + [(*s, STOP) for s in stops]
    return [number for span in sorted(spans) for number in span], ending


def subtract(ranges: list[Range], holes: list[Range]) -> list[Range]:
    """[(0, 9)] less the hole (2, 4) is [(0, 2), (4, 9)]."""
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
