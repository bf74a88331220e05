"""Text that no template lays out: whole documents, or segments that are trained or masked."""

from typing import Any

from dataprep_assets.conversations.formats.row_parser import MESSAGE_LISTS, Format, RowParser
from dataprep_assets.conversations.messages.roles import ROLES, SPEAKER_KEYS
from dataprep_assets.conversations.messages.transcripts import is_transcript
from dataprep_assets.conversations.model import Conversation, Kind, Message
from dataprep_assets.conversations.unread.key_names import Named, named
from dataprep_assets.conversations.unread.model import KeyLevel
from dataprep_assets.conversations.unread.value_kinds import ValueKind
from dataprep_assets.conversations.values import filled, maybe_structured, pick, structured, truth
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.base import fold
from dataprep_assets.sources.model import Record

_TAUGHT = ("code", "labels", "class", "sentiment", "intent", "emotion")
"""Beside `text`, these are what its row teaches, and no tags."""


def _text(parse: RowParser, record: Record) -> Conversation:
    text = parse.messages.text(parse.require(record, "text"), "the text")
    if parse.shape.format == "auto" and not parse.shape.columns.text:
        if is_transcript(text) and not text.lstrip().startswith("<"):  # Else `already_templated`.
            parse.unread.suspect(KeyLevel.ROW, "text", text, ValueKind.TRANSCRIPT)
        for key, value in record.items():
            answers = (named(key) is Named.ANSWER or key in _TAUGHT) and filled(value)
            # A corpus may give `human` or `ai` as the author.
            if answers or (key in SPEAKER_KEYS and key != "author" and fold(str(value)) in ROLES):
                parse.unread.suspect(KeyLevel.ROW, key, value, ValueKind.BESIDE_TEXT)
    return Conversation([Message("text", text, train=True)])


def _document_in(listed: Any) -> tuple[dict[str, Any], str] | None:
    """The only message of a list, and the key of its text, if it answers nothing."""
    listed = maybe_structured(listed)
    if not isinstance(listed, list) or len(listed) != 1 or not isinstance(only := listed[0], dict):
        return None
    role = fold(str(pick(only, SPEAKER_KEYS) or ""))
    if role:
        alone = role == "pretrain" or ROLES.get(role) == "assistant"
    else:
        alone = not any(filled(value) for key, value in only.items() if key != "output")
    key = next(
        (k for k in ("content", "value", "text", "output") if type(only.get(k)) is str), None
    )
    return (only, key) if alone and key else None


def _document_message(parse: RowParser, record: Record) -> Conversation:
    if not (found := _document_in(parse.require(record, "messages"))):
        detail = "it is a chat, among rows that are each one document. Give each sort its own file"
        raise Rejected(Reason.WRONG_TYPE, detail)
    message, key = found
    parse.unread.note(KeyLevel.MESSAGE, message, (*SPEAKER_KEYS, key))
    return Conversation([Message("text", message[key], train=True)])


def _segments(parse: RowParser, record: Record) -> Conversation:
    segments = structured(parse.require(record, "segments"))
    messages = []
    for segment in segments if isinstance(segments, list) else [segments]:
        has_text = isinstance(segment, dict) and "text" in segment
        if not has_text or (train := truth(segment.get("label"))) is None:
            detail = f"a segment needs `text` and a boolean `label`: {excerpt(segment)}"
            raise Rejected(Reason.WRONG_TYPE, detail)
        text = parse.messages.text(segment["text"], "a segment")
        parse.unread.note(KeyLevel.PART, segment, ("label", "text"))
        messages.append(Message("segment", text, train=train))
    return Conversation(messages)


TEXT = Format(_text, Kind.TEXT, {"text": ("text",)}, {})
DOCUMENT_MESSAGE = Format(
    _document_message,
    Kind.TEXT,
    {"messages": MESSAGE_LISTS},
    {},
    recognizes=lambda record: bool(_document_in(pick(record, MESSAGE_LISTS))),
)
"""Raw text in the shape of a chat, as XTuner and ms-swift write it."""
INPUT_OUTPUT = Format(_segments, Kind.SEGMENTS, {"segments": ("segments",)}, {})
