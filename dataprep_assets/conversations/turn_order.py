"""The order in which roles may speak."""

from collections import Counter
from dataclasses import replace
from itertools import groupby, pairwise
from operator import attrgetter

from dataprep_assets.conversations.messages.calls_in_text import looks_like_a_call
from dataprep_assets.conversations.model import Conversation, Message, ToolCall
from dataprep_assets.reasons import Reason, Rejected, Repair

INSTRUCTING = ("system", "developer")
_CALL_IN_TEXT = ToolCall(name="", arguments={})
_MERGE = "`merge_repeated_roles: true` joins them"
_UNMERGED = "their loss flags, reasoning or tool calls keep them from being joined"


def with_system(conversation: Conversation, prompt: str | None) -> Conversation:
    """With a system prompt put first, unless it has its own."""
    messages, at = conversation.messages, conversation.answer_at
    if not prompt or (messages and messages[0].role in INSTRUCTING):
        return conversation
    messages = [Message("system", prompt), *messages]
    return replace(conversation, messages=messages, answer_at=at and at + 1)


def merge_repeated(messages: list[Message], repairs: Counter[str]) -> list[Message]:
    """Join consecutive messages of one role with a blank line, where both are only text."""
    merged: list[Message] = []
    for message in messages:
        if merged and _can_join(before := merged[-1], message):
            before.content += f"\n\n{message.content}"
            before.tool_calls = message.tool_calls
            before.images = [*(before.images or ()), *(message.images or ())] or None
            repairs[Repair.ROLES_MERGED] += 1
        else:
            merged.append(message)
    return merged


def _can_join(before: Message, message: Message) -> bool:
    return (
        before.role == message.role != "tool"
        and before.train == message.train
        and not (before.tool_calls or message.reasoning is not None or message.untrained)
    )


def put_in_order(messages: list[Message], repairs: Counter[str]) -> None:
    """Reject turns that cannot be a conversation, mask a greeting, and sort tool results."""
    previous, asked, results = None, False, False
    for number, message in enumerate(messages, 1):
        role = message.role
        if role == "tool":
            results = True
        elif role == previous and role not in INSTRUCTING:
            detail = f"message {number} is a second {role} message in a row"
            repeated = ((a, b) for a, b in pairwise(messages) if a.role == b.role != "tool")
            joinable = all(_can_join(*pair) for pair in repeated)
            raise Rejected(Reason.ROLE_ORDER, f"{detail}; {_MERGE if joinable else _UNMERGED}")
        elif role != "assistant":
            asked = asked or bool(message.content.strip())
        elif previous is None:
            if not any(later.role == "user" for later in messages):
                raise Rejected(Reason.ROLE_ORDER, "message 1 is an answer to nothing")
            if message.train is None:
                message.train = False
                repairs[Repair.GREETING_MASKED] += 1
        previous = role
    if results:
        _sort_results(messages, repairs)
    if not asked and any(message.role == "assistant" and not message.blank for message in messages):
        raise Rejected(Reason.EMPTY_PROMPT, "the prompt is blank")


def _sort_results(messages: list[Message], repairs: Counter[str]) -> None:
    """Many templates write no ids, so only its position tells which call a result answers."""
    start = 0
    for role, group in groupby(list(messages), attrgetter("role")):
        results = list(group)
        end = start + len(results)
        if role == "tool":
            calls = _calls_of(messages[start - 1], len(results)) if start else []
            if len(calls) == len(results) == 1 and not results[0].tool_call_id:
                _answer(calls[0], results[0])  # The usual step of an agent leaves no choice.
                start = end
                continue
            by_id = all(result.tool_call_id for result in results)
            places = _places(results, calls, start + 1)
            skipped = [c for n, c in enumerate(calls) if n not in places and "id" in c]
            if by_id and skipped and end < len(messages):
                detail = f"the call `{skipped[0]['id']}` of message {start} has no result"
                raise Rejected(Reason.ROLE_ORDER, detail)
            if max(places) >= len(places) and end < len(messages):
                name = next(call["name"] for n, call in enumerate(calls) if n not in places)
                detail = f"the call of `{name}` in message {start} has no result"
                raise Rejected(Reason.ROLE_ORDER, detail)
            if places != sorted(places):
                messages[start:end] = [results[places.index(place)] for place in sorted(places)]
                repairs[Repair.RESULTS_REORDERED] += 1
        start = end


def _calls_of(message: Message, results: int) -> list[ToolCall]:
    if message.role != "assistant" or message.tool_calls:
        return message.tool_calls or []
    # Some data sets spell their calls in the text, as the model would.
    tagged = message.content.count("<tool_call>")
    return [_CALL_IN_TEXT] * (tagged or results * looks_like_a_call(message.content))


def _places(results: list[Message], calls: list[ToolCall], first: int) -> list[int]:
    """Which call each result answers. The result is given that call's name and id."""
    waiting, places = dict(enumerate(calls)), []
    for number, result in enumerate(results, first):
        wanted = result.tool_call_id
        fit = [n for n, call in waiting.items() if not wanted or call.get("id", wanted) == wanted]
        if not fit:
            raise Rejected(Reason.ROLE_ORDER, f"message {number} is a tool result without a call")
        places.append(next((n for n in fit if waiting[n]["name"] == result.name), fit[0]))
        _answer(waiting.pop(places[-1]), result)
    return places


def _answer(call: ToolCall, result: Message) -> None:
    result.name = result.name or call["name"] or None
    result.tool_call_id = result.tool_call_id or call.get("id")
