"""Content that a template drops from a conversation: on purpose, or at the cost of the row."""

from dataprep_assets.conversations.model import Message
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.tokenization.template.content_offsets import ContentOffsets, TextId
from dataprep_assets.tokenization.template.message_dialect import Dialect, mentions_closing_tag
from dataprep_assets.tokenization.template.reasoning_form import opens_once


def rewrites_history(missing: list[TextId], messages: list[Message], trained: list[bool]) -> bool:
    """Whether a trained turn lost something that it may keep when it is the last one."""
    return any(
        text_id.message < len(messages) - 1
        and trained[text_id.message]
        and is_rewritable(text_id, messages)
        for text_id in missing
    )


def reject_dropped_content(
    missing: list[TextId], messages: list[Message], trained: list[bool], dialect: Dialect
) -> None:
    """Only an untrained turn may lose anything, and only what it would lose at inference."""
    for text_id in missing:
        if trained[text_id.message] or not is_rewritable(text_id, messages):
            raise Rejected(
                Reason.CONTENT_DROPPED, f"the template drops {_named(text_id, messages)}"
            )
    if dialect.drops_arguments:
        for number, message in enumerate(messages, 1):
            if any(call["arguments"] for call in message.tool_calls or ()):
                detail = f"the template drops the arguments of the tool call of message {number}"
                raise Rejected(Reason.CONTENT_DROPPED, detail)


def reject_broken_reasoning(
    offsets: ContentOffsets, messages: list[Message], dialect: Dialect
) -> None:
    """What a template does with think tags can depend on the row, which no probe shows."""
    for number, message in enumerate(messages, 1) if dialect.splits_answers else ():
        if mentions_closing_tag(message) and message.content.strip() not in offsets.text:
            detail = f"the template cuts message {number} at the `</think>` that it mentions"
            raise Rejected(Reason.CONTENT_DROPPED, detail)
    for text_id, (start, _) in offsets.extents.items() if dialect.reasoning.opened else ():
        if text_id.kind == "reasoning" and not opens_once(offsets.text[:start]):
            detail = f"the template does not open {_named(text_id, messages)} exactly once"
            raise Rejected(Reason.TEMPLATE_ERROR, detail)


def is_rewritable(text_id: TextId, messages: list[Message]) -> bool:
    """What templates strip from history on purpose: reasoning, and remarks beside a call."""
    beside_call = text_id.kind == "content" and bool(messages[text_id.message].tool_calls)
    return text_id.kind == "reasoning" or beside_call


def _named(text_id: TextId, messages: list[Message]) -> str:
    if text_id.kind == "tool":
        return "the tool definitions"
    what = {"content": "text", "reasoning": "reasoning", "call": "tool call"}[text_id.kind]
    return f"the {what} of message {text_id.message + 1} ({messages[text_id.message].role})"
