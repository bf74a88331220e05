"""LangChain's messages, as `messages_to_dict`, `dumpd` and `model_dump` write them."""

from typing import Any

from dataprep_assets.conversations.apis import anthropic, openai_chat, openai_responses
from dataprep_assets.conversations.apis.chat import Api, Chat, Turn
from dataprep_assets.conversations.apis.fields import Fields, Json, keys, peek
from dataprep_assets.conversations.apis.outcomes import REPORTS, judge, only_answer
from dataprep_assets.conversations.values import as_list
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "tool",
    "chat": "",
}
_MESSAGE = keys("id type usage_metadata example artifact tool_call_chunks chunk_position")
_PROVIDER = REPORTS | keys("parsed __gemini_function_call_thought_signatures__")
_BLOCK = keys("id index extras annotations phase")
_REPEATED_CALL = _BLOCK | keys("name args arguments input partial_json call_id caller status")
_CALL_BLOCKS = ("tool_call", "tool_use", "function_call")


def _read(chat: Chat, request: Fields, response: Fields | None) -> None:
    messages = batch_of_one(request.take("messages"))
    if response and response.has("generations"):
        answers = batch_of_one(response.take("generations"))
        generation = only_answer([Fields(answer, "a generation") for answer in answers])
        generation.flatten("kwargs")
        messages = [*messages, generation.take("message")]
    elif response:
        messages = [*messages, {key: response.take(key) for key in response.rest()}]
    for message in messages:
        _message(chat, message)
    for tool in request.children("tools"):
        anthropic.read_tool(chat, tool)
    chat.note_tool_choice(request.take("tool_choice"))


def batch_of_one(value: Any) -> list[Any]:
    """Callbacks and traces hold a list of prompts, and a list of answers for each."""
    items = as_list(value)
    return items[0] if len(items) == 1 and isinstance(items[0], list) else items


def _kind(raw: Any) -> str | None:
    """`ai` for an `AIMessage` in any spelling, and `None` for what is no message of LangChain."""
    name = [None, *as_list(peek(raw, "id"))][-1] if peek(raw, "lc") else peek(raw, "type")
    kind = str(name).lower().removesuffix("chunk").removesuffix("message")
    return kind if kind in _ROLES else None


def _message(chat: Chat, raw: Any) -> None:
    message, kind = Fields(raw, "a message"), _kind(raw)
    if kind is None and not message.has("role"):
        raise Rejected(Reason.UNKNOWN_ROLE, f"not a message of LangChain: {excerpt(raw)}")
    inner = message.child("data", "kwargs").rest()
    message = Fields(message.rest(keys("lc")) | inner, "a message")
    provider = message.child("additional_kwargs")
    # An earlier answer is trained too, so what was reported of it counts.
    judge([], [message.take("response_metadata"), provider.rest()])
    if broken := message.take("invalid_tool_calls"):
        detail = f"LangChain could not parse the call {excerpt(as_list(broken)[0])}"
        raise Rejected(Reason.INVALID_TOOL_CALL, detail)
    role = provider.text("__openai_role__") or message.text("role") or _ROLES[kind or "chat"]
    turn = Turn(role)
    _reasoning(chat, turn, provider)
    # One call may stand in three places. `tool_calls` is the one that LangChain itself uses.
    calls = as_list(message.take("tool_calls"))
    for block in message.blocks("content"):
        block_kind, fields = block.kind(), block.rest()
        own_id = fields.get("call_id", fields.get("id"))
        if block_kind in _CALL_BLOCKS and any(peek(call, "id") == own_id for call in calls):
            turn.rest |= block.rest(_REPEATED_CALL)
        else:
            _block(chat, turn, block_kind, block)
    for call in calls:
        _block(chat, turn, "tool_call", Fields(call, "a call"))
    spares = as_list(provider.take("tool_calls")), as_list(provider.take("function_call"))
    for spare in () if turn.calls else spares[0] or spares[1]:
        openai_chat.read_call(turn, spare)
    if role == "tool":
        chat.note_error_flag(message.take("status") == "error")
        output, turn = turn, Turn(role)
        turn.result(output, message.take("tool_call_id"), message.take("name"), {})
    turn.rest |= provider.rest(_PROVIDER) | message.rest(_MESSAGE)
    chat.add(turn)


def _reasoning(chat: Chat, turn: Turn, provider: Fields) -> None:
    turn.think(provider.text("reasoning_content"), {})
    if isinstance(reasoning := provider.take("reasoning"), str):
        turn.think("" if reasoning in turn.thoughts else reasoning, {})
    elif reasoning:
        _block(chat, turn, "reasoning", Fields(reasoning, "`reasoning`"))


def _block(chat: Chat, turn: Turn, kind: str, block: Fields) -> None:
    """One of LangChain's standard blocks, or a provider's own, which it passes through."""
    block.take("type")
    if kind in ("tool_call", "function_call"):
        known = block.take("name"), block.take("args", "arguments"), block.take("call_id", "id")
        turn.call(*known, block.rest(_BLOCK | {"status"}))
    elif kind == "reasoning" and block.has("reasoning"):
        turn.think(block.text("reasoning"), block.rest(_BLOCK))
    elif kind == "reasoning_content":  # Bedrock's.
        if not (text := block.child("reasoning_content").text("text")):
            chat.note_hidden_reasoning()
        turn.think(text, block.rest(_BLOCK))
    elif kind == "reasoning":
        openai_responses.read_reasoning(chat, turn, Fields(block.rest(_BLOCK), "a block"))
    else:
        harmless = _BLOCK - {"id"} if kind == "tool_use" else _BLOCK
        anthropic.read_block(chat, turn, kind, Fields(block.rest(harmless), "a block"))


def _is_message(raw: Any) -> bool:
    return (
        _kind(raw) is not None
        and any(key in raw for key in ("content", "data", "kwargs"))
        and ("additional_kwargs" in raw or raw.keys().isdisjoint(("role", "from")))
    )


def _is_request(body: Json) -> bool:
    return any(map(_is_message, batch_of_one(body.get("messages"))))


def _is_response(body: Json) -> bool:
    generations = batch_of_one(body.get("generations"))
    answers = [peek(g, "message") or peek(g, "kwargs", "message") for g in generations]
    return any(_is_message(one) and _kind(one) == "ai" for one in (body, *answers))


API = Api(_is_request, _is_response, _read, openai_chat.SETTINGS, keys("llm_output run type"))
