"""The piecewise layout's settings, and the prompt styles that are only data for it."""

from collections.abc import Sequence
from string import Formatter
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, NonNegativeInt, model_validator

from dataprep_assets.recipe.base import Column, OneOrMore, Settings, fold, or_just

OWN_PLACEHOLDERS = frozenset({"content", "eos", "bos"})
COLUMN_PREFIX = "row."
"""Marks a column whose name is one of those: `{row.content}`."""


class Piece(Settings):
    """A stretch of text that is encoded on its own."""

    text: str = ""
    """Text with `{content}`, `{eos}`, `{bos}` and `{column}` placeholders."""
    ids: tuple[NonNegativeInt, ...] = ()
    """Token ids to insert in place of text."""
    train: bool | None = None
    """Whether the piece is trained. By default it follows its message."""
    joined: bool = False
    """Encode it together with the piece before."""
    strip: bool = False
    """Remove the whitespace around each value."""
    when: Column | None = None
    """Use the piece only where this column is filled."""
    unless: Column | None = None
    """Use the piece only where this column is blank."""

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        if self.text and self.ids:
            raise ValueError("a piece has `text` or `ids`, not both")
        self.placeholders()
        return self

    def placeholders(self) -> list[tuple[str, str | None]]:
        """Each literal with the placeholder that follows it."""
        pairs = []
        for literal, name, spec, conversion in Formatter().parse(self.text):
            if name == "" or spec or conversion:
                raise ValueError("a placeholder is a bare name; write a literal brace as {{ or }}")
            pairs.append((literal, name and fold(name)))
        return pairs

    def applies(self, columns: dict[str, str]) -> bool:
        """Whether `when` and `unless` let it be written."""
        if self.when and not columns.get(self.when, "").strip():
            return False
        return not (self.unless and columns.get(self.unless, "").strip())


Pieces = OneOrMore[Annotated[Piece, or_just("text")]]


class PiecewiseSettings(Settings):
    """The pieces that each kind of message is written as."""

    system: Pieces = ()
    """The pieces of a system message. Without them, rows that have one are rejected."""
    user: Pieces = ()
    """The pieces of a user message."""
    assistant: Pieces = ()
    """The pieces of an assistant message."""
    default_system: str | None = None
    """The system text of rows that have none."""
    bos: bool = True
    """Start with the tokens that the tokenizer itself puts first, if any."""
    token_types: Literal["coarse", "fine"] | None = None
    """Add `token_type_ids`: the first id of the latest constant piece, or added token."""
    stop_words: tuple[str, ...] = ()
    """Words that end generation. The manifest records them with their ids."""

    def columns(self) -> set[str]:
        """The row's columns that the pieces read."""
        return columns_of((*self.system, *self.user, *self.assistant))


def columns_of(pieces: Sequence[Piece]) -> set[str]:
    names = {name for piece in pieces for _, name in piece.placeholders()}
    columns = {name.removeprefix(COLUMN_PREFIX) for name in names - OWN_PLACEHOLDERS if name}
    return columns | {name for piece in pieces for name in (piece.when, piece.unless) if name}


_ALPACA_TASK = "Below is an instruction that describes a task"
_ALPACA_ASK = "Write a response that appropriately completes the request.\n\n### Instruction:\n"

PRESETS: dict[str, dict[str, Any]] = {
    "plain": {
        "system": "{content}\n\n",
        "user": {"text": "{content}", "joined": True},
        "assistant": {"text": "{content}{eos}", "joined": True},
    },
    "alpaca": {
        "system": "{content}\n\n",
        "user": [
            {
                "text": f"{_ALPACA_TASK}, paired with an input that provides further context. "
                f"{_ALPACA_ASK}{{instruction}}\n\n### Input:\n{{input}}\n\n### Response:\n",
                "when": "input",
                "joined": True,
            },
            {
                "text": f"{_ALPACA_TASK}. {_ALPACA_ASK}{{content}}\n\n### Response:\n",
                "unless": "input",
                "joined": True,
            },
        ],
        "assistant": "{content}{eos}",
    },
    "vicuna": {
        "default_system": "A chat between a curious user and an artificial intelligence "
        "assistant. The assistant gives helpful, detailed, and polite answers to the user's "
        "questions.",
        "system": "{content} ",
        "user": {"text": "USER: {content} ", "joined": True},
        "assistant": [
            {"text": "ASSISTANT:", "train": False, "joined": True},
            {"text": " {content}{eos}", "joined": True},
        ],
    },
}


def _preset(value: Any) -> Any:
    if value == "chat_template":
        return None
    if isinstance(value, str) and value not in PRESETS:
        raise ValueError(f"choose chat_template, {', '.join(PRESETS)}, or a mapping of pieces")
    return PRESETS[value] if isinstance(value, str) else value


LayoutChoice = Annotated[PiecewiseSettings | None, BeforeValidator(_preset)]
