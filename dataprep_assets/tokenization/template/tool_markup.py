"""Tool use that a data set has written into its text, where the template writes it too.

Hermes' rows wrap each result in `<tool_response>`, and list the tools in their system text as well
as beside it. Qwen's template does both again, so there each has to be taken out once. Under a
template that does neither, the same rows are right as they are.
"""

from collections import Counter
from dataclasses import replace

from dataprep_assets.conversations.messages.calls_in_text import (
    bare_calls,
    tagged_calls,
    tagged_results,
)
from dataprep_assets.conversations.model import Conversation, Message, Tool
from dataprep_assets.conversations.turn_order import INSTRUCTING
from dataprep_assets.conversations.unread.collector import Collector
from dataprep_assets.reasons import Repair
from dataprep_assets.tokenization.template.message_dialect import Dialect


def without_doubled_markup(
    conversation: Conversation, dialect: Dialect, repairs: Counter[str]
) -> Conversation:
    """The same object where there is nothing to change."""
    tools, at = conversation.tools, conversation.answer_at
    if tools and _lists(conversation.messages[0], tools):
        repairs[Repair.TOOLS_IN_SYSTEM_TEXT] += 1
        conversation, tools = replace(conversation, tools=None), None
    # A template that is given the tools asks for calls in its own form.
    names = [tool["function"]["name"] for tool in tools or ()] if dialect.writes_calls else []

    def rewritten(messages: list[Message]) -> list[Message]:
        # Markup has a tag, or is an answer that is JSON. Most rows have neither, and end here.
        if not any(
            "<tool_" in m.content or (m.role == "assistant" and "{" in m.content) for m in messages
        ):
            return messages
        return [new for message in messages for new in _rewritten(message, names, dialect, repairs)]

    before, answer = rewritten(conversation.messages[:at]), []
    if at is not None:
        answer = rewritten(conversation.messages[at:])
    rejected = conversation.rejected and rewritten(conversation.rejected)
    if before + answer == conversation.messages and rejected == conversation.rejected:
        return conversation
    at = None if at is None else len(before)
    return replace(conversation, messages=before + answer, answer_at=at, rejected=rejected)


def _lists(first: Message, tools: list[Tool]) -> bool:
    """Whether the system text holds the definitions, in `<tools>` or as one list."""
    names = [tool["function"]["name"] for tool in tools]
    if first.role not in INSTRUCTING or not all(name in first.content for name in names):
        return False
    text = first.content.replace("'", '"').replace('": ', '":')
    defined = "parameters" in text or "<tools>" in text
    return defined and all(f'"name":"{name}"' in text for name in names)


def _rewritten(
    message: Message, tools: list[str], dialect: Dialect, repairs: Counter[str]
) -> list[Message]:
    if message.untrained:
        return [message]
    if message.role == "tool" and dialect.tags_results:
        if results := tagged_results(message.content):
            repairs[Repair.RESULT_TAGS_REMOVED] += 1
            return [replace(message, content=result) for result in results]
    elif message.role == "assistant" and tools and not message.tool_calls:
        tagged = None if dialect.tags_calls else tagged_calls(message.content, Collector())
        remark, calls = tagged or ("", bare_calls(message.content, tools))
        if calls:
            repairs[Repair.CALLS_FROM_TEXT] += 1
            return [replace(message, content=remark, tool_calls=calls)]
    return [message]
