"""Amazon Bedrock's Converse API, whose blocks are objects with one key that names their type."""

from dataprep_assets.conversations.apis.anthropic import search_result
from dataprep_assets.conversations.apis.chat import Api, Chat, Turn
from dataprep_assets.conversations.apis.fields import Fields, Json, blocks_of, keys, peek
from dataprep_assets.conversations.apis.outcomes import (
    server_tool,
    unsupported,
)
from dataprep_assets.conversations.model import as_json
from dataprep_assets.conversations.values import as_list, structured

_SETTINGS = keys(
    """model_id schema_version inference_config guardrail_config performance_config service_tier
    request_metadata project_identifier additional_model_response_field_paths"""
)
_MODEL_SETTINGS = _SETTINGS | keys(
    """thinking reasoning_config reasoning_effort output_config top_k anthropic_beta
    anthropic_version"""
)
_RESPONSE = (
    _SETTINGS | keys("usage metrics trace additional_model_response_fields") | {"ResponseMetadata"}
)
_OWN_BLOCKS = keys("tool_use tool_result reasoning_content cache_point guard_content")


def _read(chat: Chat, request: Fields, response: Fields | None) -> None:
    chat.instruct(_turn(chat, "system", request.blocks("system")))
    for message in request.children("messages"):
        chat.add(_message(chat, message))
    config = request.child("tool_config")
    for tool in config.children("tools"):
        if tool.has("tool_spec"):
            spec = tool.child("tool_spec")
            schema = spec.child("input_schema")
            chat.define(spec, structured(schema.take("json")))
            chat.carry(schema.rest())
        elif tool.has("system_tool"):
            chat.offer_built_in(tool.child("system_tool").text("name"))
        chat.carry(tool.rest(keys("cache_point")))
    chat.note_tool_choice(next(iter(config.child("tool_choice").rest()), None))
    output = request.child("output_config")
    chat.note_response_format(output.take("text_format"))
    chat.carry(config.rest() | output.rest(keys("effort")))
    chat.carry(request.child("additional_model_request_fields").rest(_MODEL_SETTINGS))
    if response:
        output = response.child("output")
        chat.add(_message(chat, output.child("message"), "assistant"), continues=True)
        chat.carry(output.rest())


def _message(chat: Chat, message: Fields, role: str = "") -> Turn:
    turn = _turn(chat, message.text("role") or role, message.blocks("content"))
    turn.rest |= message.rest()
    return turn


def _turn(chat: Chat, role: str, blocks: list[Fields]) -> Turn:
    turn = Turn(role)
    for block in blocks:
        block.take("cache_point")
        block.flatten("citations_content")
        if any(
            peek(one, "location", "web") for one in as_list(block.take("citations", "citation"))
        ):
            raise server_tool("citationsContent")
        if block.has("text"):
            turn.say(block.text("text"), block.rest(keys("type")))
        elif block.has("content"):
            turn.say("".join(part.text("text") for part in block.blocks("content")), block.rest())
        elif block.has("image"):
            turn.show(block.rest())
        elif block.has("search_result"):
            turn.say(search_result(block.child("search_result")), block.rest())
        elif role == "tool" and block.has("json"):
            turn.say(as_json(block.take("json")), block.rest())
        elif role != "tool" and not _OWN_BLOCKS.isdisjoint(block.rest()):
            _block(chat, turn, block)
        elif rest := block.rest():
            raise unsupported(next(iter(rest)))
    return turn


def _block(chat: Chat, turn: Turn, block: Fields) -> None:
    if block.has("tool_use"):
        call = block.child("tool_use")
        if call.take("type") == "server_tool_use":
            raise server_tool("server_tool_use")
        known = call.take("name"), call.take("input"), call.take("tool_use_id")
        turn.call(*known, call.rest() | block.rest())
    elif block.has("tool_result"):
        result = block.child("tool_result")
        chat.note_error_flag(result.take("status") == "error")
        output = _turn(chat, "tool", result.blocks("content"))
        call_id = result.take("tool_use_id")
        turn.result(output, call_id, None, result.rest(keys("type")) | block.rest())
    elif block.has("reasoning_content"):
        reasoning = block.child("reasoning_content")
        thought = reasoning.child("reasoning_text")
        if not (text := thought.text("text")):
            chat.note_hidden_reasoning()
        rest = thought.rest(keys("signature")) | reasoning.rest(keys("redacted_content"))
        turn.think(text, rest | block.rest())
    else:
        guarded = block.child("guard_content")
        if not guarded.has("text"):
            raise unsupported("guardContent.image")
        inner = guarded.child("text")
        turn.say(inner.text("text"), inner.rest(keys("qualifiers")) | guarded.rest() | block.rest())


def _is_request(body: Json) -> bool:
    return (blocks := blocks_of(body)) is not None and (
        peek(body, "tool_config", "tools") is not None
        or any(
            peek(block, "text") and not peek(block, "type") for block in as_list(body.get("system"))
        )
        or any(
            isinstance(block, dict) and "type" not in block and not _OWN_BLOCKS.isdisjoint(block)
            for block in blocks
        )
    )


def _is_response(body: Json) -> bool:
    return isinstance(peek(body, "output", "message"), dict)


API = Api(_is_request, _is_response, _read, _SETTINGS, _RESPONSE)
