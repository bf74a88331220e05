"""Anthropic's Messages API, where calls and results are blocks of a message's content."""

from dataprep_assets.conversations.apis.chat import Api, Chat, Turn
from dataprep_assets.conversations.apis.fields import Fields, Json, blocks_of, keys, peek
from dataprep_assets.conversations.apis.outcomes import (
    on_server,
    server_tool,
    unsupported,
)
from dataprep_assets.conversations.messages.images import PART_TYPES
from dataprep_assets.conversations.values import as_list

_SETTINGS = keys(
    """model max_tokens temperature top_p top_k stop_sequences stream thinking thread metadata
    cache_control container context_management diagnostics inference_geo service_tier speed betas
    anthropic_version anthropic_beta user_profile_id workspace_id timeout extra_headers"""
)
_RESPONSE = keys("id type role model usage stop_sequence stop_details container diagnostics")
_BLOCK = keys("cache_control citations signature caller parsed_output")
_TOOL = keys("cache_control defer_loading allowed_callers eager_input_streaming")
_OWN_BLOCKS = ("tool_result", "redacted_thinking", "server_tool_use", "mcp_tool_use")


def _read(chat: Chat, request: Fields, response: Fields | None) -> None:
    chat.instruct(_turn(chat, "system", request.blocks("system")))
    for message in request.children("messages"):
        turn = _turn(chat, message.text("role"), message.blocks("content"))
        turn.rest |= message.rest()
        chat.add(turn)
    for tool in request.children("tools"):
        read_tool(chat, tool)
    if request.take("mcp_servers"):
        chat.offer_built_in("mcp_servers")
    output = request.child("output_config")
    chat.note_response_format(output.take("format") or request.take("output_format"))
    chat.note_tool_choice(peek(request.take("tool_choice"), "type"))
    chat.carry(output.rest(keys("effort task_budget")))
    if response:
        chat.add(_turn(chat, "assistant", response.blocks("content")), continues=True)


def read_tool(chat: Chat, tool: Fields) -> None:
    """A definition of Anthropic's, or one of OpenAI's, which wrappers put in the same place."""
    kind = tool.text("type")
    if tool.has("function"):
        chat.tools.append({"type": "function"} | tool.rest(_TOOL))
    elif kind in ("", "custom", "function"):
        chat.define(tool, tool.take("input_schema", "parameters"), _TOOL)
    else:
        chat.offer_built_in(tool.text("name") or kind)


def _turn(chat: Chat, role: str, blocks: list[Fields]) -> Turn:
    turn = Turn(role)
    for block in blocks:
        read_block(chat, turn, block.kind(), block)
    return turn


def read_block(chat: Chat, turn: Turn, kind: str, block: Fields) -> None:
    if kind == "text":
        turn.say(block.text("text"), block.rest(_BLOCK))
    elif kind == "search_result":
        turn.say(search_result(block), block.rest(_BLOCK))
    elif kind in PART_TYPES:
        turn.show(block.rest(_BLOCK))
    elif turn.role == "tool":
        raise unsupported(kind)
    elif kind in ("thinking", "redacted_thinking"):
        block.take("data")
        if not (thought := block.text("thinking")):
            chat.note_hidden_reasoning()
        turn.think(thought, block.rest(_BLOCK))
    elif kind == "tool_use":
        turn.call(block.take("name"), block.take("input"), block.take("id"), block.rest(_BLOCK))
    elif kind == "tool_result":
        status = block.take("status")
        chat.note_error_flag(block.take("is_error") or status == "failed")
        output = _turn(chat, "tool", block.blocks("content"))
        turn.result(output, block.take("tool_use_id"), None, block.rest(_BLOCK))
    elif kind == "compaction":
        raise on_server(kind)
    elif kind.endswith(("_tool_use", "_tool_result")) or kind.startswith("server_tool"):
        raise server_tool(kind)
    else:
        raise unsupported(kind)


def search_result(found: Fields) -> str:
    """A passage that the caller found, as lines of text. Bedrock has the same keys."""
    lines = [found.text("title"), found.text("source")]
    lines += [part.text("text") for part in found.blocks("content")]
    return "".join(f"{line}\n" for line in lines if line)


def _is_request(body: Json) -> bool:
    return (blocks := blocks_of(body)) is not None and (
        any(peek(block, "type") == "text" for block in as_list(body.get("system")))
        or any(peek(tool, "input_schema") is not None for tool in as_list(body.get("tools")))
        or any(peek(block, "type") in _OWN_BLOCKS for block in blocks)
    )


def _is_response(body: Json) -> bool:
    is_message = body.get("type") == "message" or "stop_reason" in body
    return is_message and isinstance(body.get("content"), list)


API = Api(_is_request, _is_response, _read, _SETTINGS, _RESPONSE)
