"""The layout that writes each message as a list of pieces. Prompt styles are data for it."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any

from dataprep_assets.conversations.model import Conversation, Kind, Message, as_json
from dataprep_assets.conversations.turn_order import with_system
from dataprep_assets.errors import RecipeError
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.recipe.layouts import COLUMN_PREFIX, Piece, PiecewiseSettings
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.tokenization.examples import (
    ANSWER,
    FIELD,
    TYPE,
    Example,
    MessageSpans,
    literal_tokens,
    trained_spans,
    trained_turns,
)
from dataprep_assets.tokenization.template.reasoning_form import inline_reasoning
from dataprep_assets.tokenization.vocabulary import Vocabulary

OWN_LAYOUTS = {Kind.TEXT: PiecewiseSettings(), Kind.SEGMENTS: PiecewiseSettings(bos=False)}
"""Raw and ready-made text is laid out the same way whatever a recipe's layout is."""


class PiecewiseLayout:
    """Writes each message by filling in its role's pieces, with no chat template.

        user: "Q: {content}\\n", assistant: [{text: "A: ", train: false}, "{content}{eos}"]

    writes `Q: Hi\\nA: Hello</s>` and trains `Hello</s>`. Each piece is encoded on its own, unless
    it is `joined` to the one before.
    """

    def __init__(
        self, layout: PiecewiseSettings, settings: Labelling, vocabulary: Vocabulary
    ) -> None:
        self.stop_words: Sequence[str] = layout.stop_words
        self._layout, self._settings, self._vocabulary = layout, settings, vocabulary
        by_role = {
            "system": layout.system,
            "developer": layout.system,
            "user": layout.user,
            "assistant": layout.assistant,
            "text": (Piece(text="{content}{eos}"),),
            "segment": (Piece(text="{content}"),),
        }
        self._pieces = {
            role: [(p, p.placeholders()) for p in pieces] for role, pieces in by_role.items()
        }
        largest = max((i for pieces in by_role.values() for p in pieces for i in p.ids), default=0)
        if largest >= vocabulary.info.vocab_size:
            raise RecipeError(f"The layout uses the id {largest}, which the tokenizer lacks.")

    def examples(self, conversation: Conversation, repairs: Counter[str]) -> list[Example]:
        messages = conversation.messages
        trained_turns(messages, self._settings.train, Counter())  # No answer is the first fault.
        if conversation.tools or any(message.tool_calls for message in messages):
            raise Rejected(Reason.CONTENT_DROPPED, "a piecewise layout cannot write tools or calls")
        messages = with_system(conversation, self._layout.default_system).messages
        trained = trained_turns(messages, self._settings.train, repairs)
        control = self._vocabulary.control.pattern
        if messages[0].role == "segment" and not any(
            control.sub("", message.content).strip() for message in compress(messages, trained)
        ):
            raise Rejected(Reason.EMPTY_LABELS, "no token besides terminators is trained")
        builder = _TextBuilder(self._vocabulary)
        if self._layout.bos and self._vocabulary.info.start_ids:
            builder.add_ids(self._vocabulary.info.start_ids)
        # A row's own columns belong to its last exchange, not to the history before it.
        last_question = max(
            (index for index, m in enumerate(messages) if m.role == "user"), default=0
        )
        message_spans: list[MessageSpans | None] = []
        for index, message in enumerate(messages):
            fields = (
                conversation.fields if index >= last_question or message.role == "system" else None
            )
            message_spans.append(self._write(builder, message, fields or {}, repairs))
        spans, ending = trained_spans(
            builder.size, messages, message_spans, trained, self._settings.train
        )
        literal = literal_tokens(builder.spelled_tokens, self._settings, repairs)
        text, spans = "".join(builder.fragments), spans + builder.other_spans
        return [Example(text, spans, conversation, ending, builder.breaks, literal, builder.fixed)]

    def _write(
        self,
        builder: "_TextBuilder",
        message: Message,
        fields: dict[str, Any],
        repairs: Counter[str],
    ) -> MessageSpans:
        values = {name: column_text(value) for name, value in fields.items()}
        content = inline_reasoning(message)
        repairs[Repair.REASONING_INLINED] += bool(
            message.reasoning and message.think_opening is None
        )
        spans, written = MessageSpans([]), []
        for piece, placeholders in self._pieces.get(message.role, ()):
            if not piece.applies(values):
                continue
            start = builder.size
            if piece.ids:
                builder.add_ids(piece.ids)
            elif not piece.joined:
                builder.start_chunk()
            for literal, name in placeholders:
                builder.add(literal)
                if name in ("eos", "bos"):
                    added = builder.add(self._vocabulary.token(f"{name}_token"))
                    spans.stop = added if name == "eos" and piece.train is not False else spans.stop
                elif name is not None:
                    value = content if name == "content" else _column(values, name)
                    written.append(value)
                    value = value.strip() if piece.strip else value
                    is_answer = message.role == "assistant" if piece.train is None else piece.train
                    added = builder.add_value(
                        value, ANSWER if is_answer else FIELD, message.role == "segment"
                    )
                    if name == "content" and value == message.content:
                        spans.content = added
            if piece.text and all(name is None for _, name in placeholders):
                builder.other_spans += (start, builder.size, TYPE)
            if piece.train is None or (piece.train and message.role == "assistant"):
                spans.body.append((start, builder.size))
            elif piece.train:
                spans.always.append((start, builder.size))
        if content not in written:
            _require_written(message.role, content, written)
        return spans


class _TextBuilder:
    """A text being written piece by piece."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.fragments: list[str] = []
        self.size = 0
        self.breaks: list[int] = []
        self.fixed: dict[int, Sequence[int]] = {}
        self.other_spans: list[int] = []
        self.spelled_tokens: list[tuple[int, str]] = []

    def start_chunk(self) -> None:
        if self.size > (self.breaks[-1] if self.breaks else 0):
            self.breaks.append(self.size)

    def add(self, text: str) -> tuple[int, int]:
        self.fragments.append(text)
        self.size += len(text)
        return self.size - len(text), self.size

    def add_value(self, text: str, kind: int, ready_made: bool) -> tuple[int, int]:
        start, end = self.add(text)
        self.other_spans += (start, end, kind)
        if not ready_made and self._vocabulary.control.occurs_in(text):
            matches = self._vocabulary.control.pattern.finditer(text)
            self.spelled_tokens += [(start + match.start(), match[0]) for match in matches]
        return start, end

    def add_ids(self, ids: Sequence[int]) -> None:
        self.start_chunk()
        self.fixed[len(self.breaks)] = ids
        self.add(self._vocabulary.spell(ids).decode(errors="replace") or " ")
        self.start_chunk()


def _require_written(role: str, content: str, values: list[str]) -> None:
    """Written column by column, a message leaves only the separator that joined them."""
    rest = content
    for value in sorted(values, key=len, reverse=True):  # A short one may occur in a long one.
        rest = rest.replace(value, "", 1)
    if rest.strip() and (rest == content or any(map(str.isalnum, rest))):
        detail = f"the layout does not write the {role} text {excerpt(rest.strip())}"
        raise Rejected(Reason.CONTENT_DROPPED, detail)


def _column(values: dict[str, str], placeholder: str) -> str:
    if (name := placeholder.removeprefix(COLUMN_PREFIX)) not in values:
        raise Rejected(Reason.MISSING_FIELD, f"the layout needs the column `{name}`")
    return values[name]


def column_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else as_json(value)
