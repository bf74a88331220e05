"""Text that no template lays out: whole documents, or segments that are trained or masked."""

from dataprep_assets.conversations.formats.row_parser import Format, RowParser
from dataprep_assets.conversations.messages.transcripts import is_transcript
from dataprep_assets.conversations.model import Conversation, Kind, Message
from dataprep_assets.conversations.unread.model import KeyLevel
from dataprep_assets.conversations.unread.value_kinds import ValueKind
from dataprep_assets.conversations.values import structured, truth
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.sources.model import Record


def _text(parse: RowParser, record: Record) -> Conversation:
    text = parse.messages.text(parse.require(record, "text"), "the text")
    if parse.shape.format == "auto" and not parse.shape.columns.text and is_transcript(text):
        parse.unread.suspect(KeyLevel.ROW, "text", text, ValueKind.TRANSCRIPT)
    return Conversation([Message("text", text, train=True)])


def _segments(parse: RowParser, record: Record) -> Conversation:
    segments = structured(parse.require(record, "segments"))
    messages = []
    for segment in segments if isinstance(segments, list) else [segments]:
        if not isinstance(segment, dict) or (train := truth(segment.get("label"))) is None:
            detail = f"a segment needs `text` and a boolean `label`: {excerpt(segment)}"
            raise Rejected(Reason.WRONG_TYPE, detail)
        text = parse.messages.text(segment.get("text"), "a segment")
        parse.unread.note(KeyLevel.PART, segment, ("label", "text"))
        messages.append(Message("segment", text, train=train))
    return Conversation(messages)


TEXT = Format(_text, Kind.TEXT, {"text": ("text",)}, {})
INPUT_OUTPUT = Format(_segments, Kind.SEGMENTS, {"segments": ("segments",)}, {})
