"""OpenAI's Chat Completions, and the servers that imitate it. Its messages are our own shape."""

from typing import Any

from dataprep_assets.conversations.apis.chat import Api, Chat, Turn
from dataprep_assets.conversations.apis.fields import Fields, Json, keys, peek
from dataprep_assets.conversations.apis.outcomes import REPORTS, only_answer, unsupported
from dataprep_assets.conversations.messages.images import PART_TYPES
from dataprep_assets.conversations.values import as_list, maybe_structured

SETTINGS = keys(
    """model temperature top_p top_k min_p seed stop n max_tokens max_completion_tokens
    frequency_penalty presence_penalty repetition_penalty logit_bias logprobs top_logprobs
    stream stream_options store user safety_identifier service_tier moderation metadata
    parallel_tool_calls prediction modalities verbosity timeout extra_headers
    prompt_cache_key prompt_cache_options prompt_cache_retention"""
)
_RESPONSE = SETTINGS | keys(
    """id object created usage system_fingerprint prompt_filter_results prompt_logprobs
    prompt_token_ids provider obfuscation"""
)
_CHOICE = REPORTS | keys("index logprobs content_filter_results token_ids")
_MESSAGE = keys("annotations cache_control parsed provider_specific_fields")
_CALL = keys("index parsed_arguments")
_PART = keys("cache_control prompt_cache_breakpoint")


def _read(chat: Chat, request: Fields, response: Fields | None) -> None:
    prefilled, prefill = bool(request.take("continue_final_message")), ""
    for message in request.children("messages"):
        prefilled = bool(message.take("prefix", "partial")) or prefilled
        if (role := message.text("role")) in ("user", "assistant"):
            chat.add(turn := _turn(chat, role, message))
            prefill = turn.text() if role == "assistant" else ""
        else:
            chat.add_message({"role": role or None, "content": ""} | message.rest(_MESSAGE))
    for tool in as_list(request.take("tools", "functions")):
        if (kind := peek(tool, "type")) not in (None, "function"):
            raise unsupported(f"{kind} tool")
        chat.tools.append(tool)
    if request.take("web_search_options") is not None:
        chat.offer_built_in("web_search")
    chat.note_tool_choice(request.take("tool_choice", "function_call"))
    chat.note_response_format(peek(request.take("response_format"), "type"))
    if response:
        choice = only_answer(response.children("choices"))
        if not choice.has("message"):
            raise unsupported("text_completion")
        answer = choice.child("message")
        turn = _turn(chat, answer.text("role") or "assistant", answer)
        if prefilled and _repeats(turn.text(), prefill):
            turn.parts = [{"type": "text", "text": turn.text().removeprefix(prefill)}]
        chat.add(turn, continues=prefilled)
        chat.carry(choice.rest(_CHOICE))


def _repeats(reply: str, prefill: str) -> bool:
    """Mistral's reply starts with its prefill again. But `[1], [2]]` does not repeat `[`."""
    return reply.startswith(prefill) and isinstance(maybe_structured(prefill + reply), str)


def _turn(chat: Chat, role: str, message: Fields) -> Turn:
    turn, pieces = Turn(role), []
    for part in [*message.blocks("content"), *message.blocks("refusal")]:
        if (kind := part.kind()) == "thinking":
            pieces += [piece.text("text") for piece in part.blocks("thinking")]
            turn.rest |= part.rest(keys("closed signature"))
        elif kind in ("text", "refusal"):
            turn.say(part.text(kind), part.rest(_PART))
        elif kind in PART_TYPES:
            turn.show(part.rest(_PART))
        else:
            raise unsupported(kind)
    thoughts = ["".join(pieces), message.text("reasoning_content"), message.text("reasoning")]
    # OpenRouter's items repeat `reasoning`, but a client may pass only them back.
    items = message.children("reasoning_details")
    detailed = [item.text("text") for item in items], [item.text("summary") for item in items]
    for thought in dict.fromkeys(next(filter(any, (thoughts, *detailed)), ())):
        turn.think(thought, {})
    if not turn.thoughts and any(item.has("data") for item in items):
        chat.note_hidden_reasoning()
    for call in as_list(message.take("tool_calls")) or as_list(message.take("function_call")):
        read_call(turn, call)
    turn.rest |= message.rest(_MESSAGE)
    return turn


def read_call(turn: Turn, raw: Any) -> None:
    call = Fields(raw, "a call")
    if (kind := call.text("type")) not in ("", "function"):
        raise unsupported(f"{kind} tool call")
    function = call.child("function") if call.has("function") else call
    known = function.take("name"), function.take("arguments"), call.take("id")
    turn.call(*known, function.rest(_CALL) | call.rest(_CALL))


def _is_response(body: Json) -> bool:
    choices = body.get("choices")
    return body.get("object") == "chat.completion" or (
        isinstance(choices, list) and any(peek(choice, "message") for choice in choices)
    )


API = Api(lambda body: False, _is_response, _read, SETTINGS, _RESPONSE)
