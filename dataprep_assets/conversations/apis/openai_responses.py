"""OpenAI's Responses API, whose turn is a run of items: reasoning, messages and calls."""

from itertools import groupby
from typing import Any

from dataprep_assets.conversations.apis import openai_chat
from dataprep_assets.conversations.apis.chat import Api, Chat, Turn
from dataprep_assets.conversations.apis.fields import Fields, Json, keys, peek
from dataprep_assets.conversations.apis.outcomes import (
    on_server,
    server_tool,
    unsupported,
)
from dataprep_assets.conversations.values import as_list

_SETTINGS = openai_chat.SETTINGS | keys(
    """background background_options context_management include max_output_tokens max_tool_calls
    reasoning truncation access_programs storage_routing"""
)
_RESPONSE = _SETTINGS | keys(
    """id object status created_at completed_at usage tool_usage total_tokens billing output_text
    text instructions tools tool_choice prompt_cache_diagnostics content_filters"""
)
_ITEM = keys("id status phase caller parsed_arguments")
_PART = keys("annotations logprobs parsed prompt_cache_breakpoint")
_TOOL = keys("defer_loading allowed_callers")
_OWN_ITEMS = ("reasoning", "function_call", "function_call_output")


def _read(chat: Chat, request: Fields, response: Fields | None) -> None:
    # A response repeats its request's settings, also those that a log left out of the request.
    bodies = [request, response] if response else [request]
    system = Turn("system")
    _parts(system, next((b.blocks("instructions") for b in bodies if b.has("instructions")), []))
    chat.instruct(system)
    for tool in next((body.children("tools") for body in bodies if body.has("tools")), []):
        _tool(chat, tool)
    chat.note_tool_choice(request.take("tool_choice"))
    chat.note_response_format(peek(request.take("text"), "format", "type"))
    if effort := peek(request.take("reasoning"), "effort"):
        chat.carry({"reasoning_effort": effort})  # Some templates write it.
    asked = as_list(request.take("input"))
    _items(chat, [{"role": "user", "content": i} if isinstance(i, str) else i for i in asked])
    silent = [{"role": "assistant"}] if response else []
    _items(chat, as_list(bodies[-1].take("output")) or silent)


def _tool(chat: Chat, tool: Fields) -> None:
    if (kind := tool.text("type")) in ("custom", "namespace"):
        raise unsupported(f"{kind} tool")
    if kind in ("function", ""):
        chat.define(tool, tool.take("parameters"), _TOOL)
    else:
        chat.offer_built_in(f"{kind} tool")


def _is_answer(item: Any) -> bool:
    return peek(item, "role") == "assistant" or peek(item, "type") in _OWN_ITEMS[:2]


def _items(chat: Chat, items: list[Any]) -> None:
    for answering, run in groupby(items, _is_answer):
        turns = [_item(chat, Fields(item, "an item")) for item in run]
        while answering and len(turns) > 1:
            turns[0].absorb(turns.pop(1), apart=True)
        for turn in turns:
            chat.add(turn)


def _item(chat: Chat, item: Fields) -> Turn:
    kind = item.text("type") or ("message" if item.has("role") else "item_reference")
    turn = Turn(item.text("role") or ("tool" if kind == "function_call_output" else "assistant"))
    if kind == "message":
        _parts(turn, item.blocks("content"))
        turn.rest = item.rest(_ITEM)
    elif kind == "reasoning":
        read_reasoning(chat, turn, item)
    elif kind == "function_call":
        turn.call(item.take("name"), item.take("arguments"), item.take("call_id"), item.rest(_ITEM))
    elif kind == "function_call_output":
        _parts(output := Turn("tool"), item.blocks("output"))
        turn.result(output, item.take("call_id"), item.take("name"), item.rest(_ITEM))
    elif kind in ("item_reference", "compaction"):
        raise on_server(kind)
    elif kind.startswith("mcp_") or ("_call" in kind and not kind.startswith("custom_")):
        raise server_tool(kind)
    else:
        raise unsupported(kind)
    return turn


def read_reasoning(chat: Chat, turn: Turn, item: Fields) -> None:
    """The reasoning itself where the item has it, or else its summary."""
    full, summary = item.blocks("content"), item.blocks("summary")
    for part in full or summary:
        turn.think(part.text("text"), part.rest(keys("type index")))
    if item.take("encrypted_content") and not (full or summary):
        chat.note_hidden_reasoning()
    turn.rest |= item.rest(_ITEM)


def _parts(turn: Turn, parts: list[Fields]) -> None:
    for part in parts:
        if (kind := part.kind()) == "input_image":
            turn.show(part.rest(_PART))
        elif kind in ("text", "input_text", "output_text", "refusal"):
            turn.say(part.text("text", "refusal"), part.rest(_PART))
        else:
            raise unsupported(kind)


def _is_request(body: Json) -> bool:
    items = [*as_list(body.get("input")), *as_list(body.get("output"))]
    return "input" in body and any(peek(item, "type") in _OWN_ITEMS for item in items)


def _is_response(body: Json) -> bool:
    output = body.get("output")
    return body.get("object") == "response" or (
        isinstance(output, list)
        and any(peek(i, "type") in ("message", *_OWN_ITEMS) for i in output)
    )


API = Api(_is_request, _is_response, _read, _SETTINGS, _RESPONSE)
