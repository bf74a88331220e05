"""Truncating or rejecting an example that is too long, has no label or cannot be encoded."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dataprep_assets.causes import Cause
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.conversations.turn_order import INSTRUCTING
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.tokenization.checksums import UNPROVEN, checksum
from dataprep_assets.tokenization.examples import Range
from dataprep_assets.tokenization.token_batch import Tokens
from dataprep_assets.tokenization.truncation import TRUNCATIONS, around_images, keep_start, windows
from dataprep_assets.tokenization.vocabulary import Vocabulary


def too_long(length: int, limit: int) -> Cause:
    return Cause(
        "{length} tokens, over the limit of {note}", str(limit), length=length, key="max_length"
    )


@dataclass(frozen=True)
class OverlengthPolicy:
    """Applies `max_length`: a chat is truncated or rejected, and raw text is split into windows.

    Each method raises `Rejected` for what cannot fit. `text` is what the untruncated ids
    are known to spell, or `None` where it was normalized.
    """

    settings: Labelling
    limit: int
    vocabulary: Vocabulary
    encode: Callable[[Conversation], Tokens]

    def example(self, tokens: Tokens, text: str | None, conversation: Conversation) -> Tokens:
        """What is kept of an example."""
        kept = tokens
        self._require_room(len(tokens))
        if len(tokens) > self.limit and self.settings.truncate == "drop_turns":
            kept = self._without_old_turns(conversation, len(tokens))
        elif len(tokens) > self.limit:
            ranges = TRUNCATIONS[self.settings.truncate](tokens, self.limit, self.vocabulary)
            ranges = around_images(tokens, ranges)
            kept = self._kept(tokens, ranges, self._intact(tokens, ranges, text))
        self._require_labels(kept, len(tokens))
        return kept

    def document(self, tokens: Tokens, text: str | None) -> list[Tokens]:
        """The windows of raw text."""
        self._require_labels(tokens, len(tokens))
        ranges = windows(tokens, self.limit, self.settings.window_overlap, self.vocabulary)
        intact = self._intact(tokens, ranges, text) and _cover(ranges, len(tokens))
        return [self._kept(tokens, [window], intact) for window in ranges]

    def sides(self, sides: list[Tokens]) -> list[Tokens]:
        """Preference data is budgeted for its longer side, and cut as the trainer will cut it."""
        length = max(map(len, sides))
        self._require_room(length)
        kept = []
        for side in sides:
            ranges = keep_start(side, self.limit, self.vocabulary)
            whole = len(side) <= self.limit
            kept.append(
                side if whole else self._kept(side, ranges, self._intact(side, ranges, None))
            )
            self._require_labels(kept[-1], length)
        return kept

    def rejection(self, least_tokens: int) -> Rejected:
        """For an example that was not laid out, since its trained turn starts past the limit."""
        wording = "at least {least_length} tokens, over the limit of {note}"
        cause = Cause(wording, str(self.limit), least_length=least_tokens, key="max_length")
        if self.settings.overlength == "truncate":
            return _cut_away(cause)
        return Rejected(Reason.OVERLENGTH, cause)

    def _require_room(self, length: int) -> None:
        if length > self.limit and self.settings.overlength != "truncate":
            raise Rejected(Reason.OVERLENGTH, too_long(length, self.limit))

    def _require_labels(self, tokens: Tokens, length: int) -> None:
        if not tokens.has_labels():
            if length > self.limit:
                raise _cut_away(too_long(length, self.limit))
            raise Rejected(Reason.EMPTY_LABELS, "no token besides terminators is trained")

    def _without_old_turns(self, conversation: Conversation, length: int) -> Tokens:
        """Drop as few whole exchanges as possible. The system prompt stays."""
        messages = conversation.messages
        answered = max((i for i, m in enumerate(messages) if m.role != "user"), default=0)
        starts = [i for i, message in enumerate(messages[:answered]) if message.role == "user"]

        def from_exchange(start: int) -> Tokens:
            rest = [m for i, m in enumerate(messages) if i >= start or m.role in INSTRUCTING]
            return self.encode(replace(conversation, messages=rest))

        def fits(start: int) -> bool:
            try:
                return len(from_exchange(start)) <= self.limit
            except Rejected:  # Nothing trained is left, and shorter ones will have no more.
                return True

        first = bisect_left(starts, True, key=fits)
        if first == len(starts):
            wording = "{length} tokens, and its last exchange alone is over {note}"
            raise Rejected(
                Reason.OVERLENGTH, too_long(length, self.limit)._replace(wording=wording)
            )
        return from_exchange(starts[first])

    def _kept(self, tokens: Tokens, ranges: list[Range], intact: bool) -> Tokens:
        """Some ranges, with a checksum only if they were found intact."""
        ids = np.concatenate([tokens.ids[start:end] for start, end in ranges])
        return replace(tokens.keep(ranges), checksum=checksum(ids) if intact else UNPROVEN)

    def _intact(self, tokens: Tokens, ranges: list[Range], text: str | None) -> bool:
        """Whether each kept range spells whole characters that the text has, in that order."""
        if checksum(tokens.ids) != tokens.checksum:
            return False
        position = 0
        for start, end in ranges:
            try:
                spelled = self.vocabulary.spell(tokens.ids[start:end]).decode()
            except UnicodeDecodeError:
                return False
            if text is not None and (position := text.find(spelled, position)) < 0:
                return False
        return True


def _cut_away(cause: Cause) -> Rejected:
    wording = f"the answer is cut away: {cause.wording}"
    return Rejected(Reason.EMPTY_LABELS, cause._replace(wording=wording))


def _cover(ranges: list[Range], size: int) -> bool:
    """Whether some ordered ranges leave no token out."""
    starts, ends = zip(*ranges, strict=True)
    return all(start <= end for start, end in zip((*starts, size), (0, *ends), strict=True))
