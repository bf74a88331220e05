"""Rows to which some chat template has been applied already.

Their markers would be trained as characters, or stand inside a second template. A marker that a
text only mentions is another matter: it stays text.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.cache.arrow import Flags, to_numpy
from dataprep_assets.conversations.model import Conversation, Message
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.recipe.layouts import PiecewiseSettings
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.tokenization.vocabulary import Vocabulary

_OPENS_CHAT = re.compile(
    r"\s*(?:(?:<[^<>\s]{1,40}>|\[gMASK])\s*){0,3}?(?:\[INST]|\[SYSTEM_PROMPT]"
    r"|<[|\uff5c](?i:system|user)(?:_TOKEN)?[|\uff5c]>|(?:<\|\w+\|?>|<start_of_turn>)(?:system|user))"
)
_ANSWER = (
    r"(?:\[/INST]|<[|\uff5c](?i:assistant|chatbot_token)[|\uff5c]>"
    r"|>(?:assistant|model)(?:<\|\w+\|>)?)"
)
_HAS_ANSWER = re.compile(_ANSWER)
_ASKS_FOR_ANSWER = re.compile(rf"{_ANSWER}\s*(?:</?think>\s*)*\Z")
_KEEP = "`special_tokens_in_text: keep`"
_FOREIGN = "they are not this tokenizer's, so remove them with a converter"


def may_be_templated(stripped: pa.StringArray) -> Flags:
    """For texts without whitespace around them. `checked` leaves a row alone that has none such."""
    opens = pc.or_(pc.starts_with(stripped, "<"), pc.starts_with(stripped, "["))
    return to_numpy(pc.or_(opens, pc.ends_with(stripped, ">")))


class TemplatedText:
    """Refuses such a row with the setting that reads it. Under that, no token is doubled."""

    def __init__(
        self,
        settings: Labelling,
        vocabulary: Vocabulary,
        piecewise: PiecewiseSettings | None,
        terminators: Sequence[str],
    ) -> None:
        """Without a piecewise layout, a chat template ends each turn with one of `terminators`."""
        if piecewise:
            ends = any("{eos}" in piece.text for piece in piecewise.assistant)
            terminators = [vocabulary.token("eos_token")] * (ends or not piecewise.assistant)
        self._keeps = settings.special_tokens_in_text == "keep"
        self._control, self._chat = vocabulary.control, not piecewise
        self._endings = tuple(word for word in terminators if word in vocabulary.info.control)
        start = vocabulary.info.start_ids if piecewise and piecewise.bos else []
        self._start = vocabulary.spell(start).decode(errors="replace") if start else ""

    def checked(self, conversation: Conversation, repairs: Counter[str]) -> Conversation:
        messages = conversation.messages
        first = messages[messages[0].role == "system" and len(messages) > 1] if messages else None
        # This runs for every row, and nearly all end here.
        if not first or not (
            first.content[:8].lstrip().startswith(("<", "["))
            or messages[-1].content[-8:].rstrip().endswith(">")
        ):
            return conversation
        if first.role == "segment":
            return conversation
        self._refuse_opening(first)
        stripped = [self._without_ending(message) for message in messages]
        if self._keeps and first is messages[0]:
            stripped[0] = replace(
                stripped[0], content=stripped[0].content.removeprefix(self._start)
            )
        if stripped == messages:
            return conversation
        repairs[Repair.DOUBLED_TOKEN_REMOVED] += 1
        return replace(conversation, messages=stripped)

    def _refuse_opening(self, first: Message) -> None:
        text = first.content
        opening, own_markers = _OPENS_CHAT.match(text), self._control.occurs_in(text)
        if first.role == "text":
            marker = self._control.pattern.match(text.lstrip())
            templated = bool(marker) and self._control.occurs_in(text.lstrip()[1:])
            if opening and _HAS_ANSWER.search(text, opening.end()):
                templated = True
                # A bare `[INST]` is plain text in its own model's vocabulary too.
                if not own_markers and not (self._keeps and "<" not in opening[0]):
                    detail = f"the text has a chat template's markers already; {_FOREIGN}"
                    raise Rejected(Reason.ALREADY_TEMPLATED, detail)
        else:
            templated = bool(opening and _ASKS_FOR_ANSWER.search(text[-80:]))
        if templated and self._chat:
            plain = f"`layout: plain` with {_KEEP} trains it as it is written"
            advice = plain if own_markers else _FOREIGN
            detail = f"the prompt has a chat template's markers already; {advice}"
            raise Rejected(Reason.ALREADY_TEMPLATED, detail)
        if templated and own_markers and not self._keeps:
            detail = f"the text has a template's markers already; {_KEEP} reads them as tokens"
            raise Rejected(Reason.ALREADY_TEMPLATED, detail)

    def _without_ending(self, message: Message) -> Message:
        text = message.content.rstrip()
        ending = next((word for word in self._endings if text.endswith(word)), None)
        if not ending or message.role not in ("assistant", "text") or message.untrained:
            return message
        rest = text.removesuffix(ending)
        if self._keeps:
            return replace(message, content=rest) if rest.strip() else message
        if not rest or rest.endswith(" "):  # `The token is <|im_end|>` only mentions it.
            return message
        detail = f"the text ends with {ending} already; {_KEEP} reads that as its one end token"
        raise Rejected(Reason.ALREADY_TEMPLATED, detail)
