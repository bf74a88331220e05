"""The files of Gemini's supervised tuning on Vertex AI, which trains on every turn of the model."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from dataprep_assets.builds.exports.base import Export
from dataprep_assets.builds.exports.hosted import (
    cannot,
    count_lines,
    require_tool_names,
    weighted_messages,
    write_chats,
)
from dataprep_assets.builds.exports.staged_build import StagedBuild
from dataprep_assets.conversations.model import Conversation, Function, Message
from dataprep_assets.conversations.turn_order import INSTRUCTING
from dataprep_assets.recipe.source import Source
from dataprep_assets.tokenization.template.reasoning_form import inline_reasoning

_TYPES = ("string", "number", "integer", "boolean", "array", "object")


def _chat(conversation: Conversation, source: Source) -> dict[str, Any]:
    require_tool_names(conversation, "[A-Za-z_][A-Za-z0-9_.:-]{0,127}")
    row: dict[str, Any] = {}
    contents: list[dict[str, Any]] = []
    previous = None
    for number, (message, trained) in enumerate(weighted_messages(conversation, source), 1):
        if message.name and message.role != "tool":
            raise cannot(f"a speaker's name (message {number})")
        if message.role in INSTRUCTING:
            if number > 1:
                raise cannot(f"a system message after the first (message {number})")
            row["systemInstruction"] = {"role": "system", "parts": [{"text": message.content}]}
        elif message.role == "assistant" and not trained:
            raise cannot(f"an answer that is not trained (message {number})")
        elif message.role == previous == "tool":  # The results of one turn's calls are one turn.
            contents[-1]["parts"] += _parts(message, number)
        else:
            role = "model" if message.role == "assistant" else "user"
            contents.append({"role": role, "parts": _parts(message, number)})
        previous = message.role
    row["contents"] = contents
    if conversation.tools:
        declarations = [_declaration(tool["function"]) for tool in conversation.tools]
        row["tools"] = [{"functionDeclarations": declarations}]
    return row


def _parts(message: Message, number: int) -> list[dict[str, Any]]:
    if message.role == "tool":
        if not message.name:
            raise cannot(f"the result of a call that is written as text (message {number})")
        result = {"name": message.name, "response": _response(message.content)}
        return [{"functionResponse": _identified(message.tool_call_id) | result}]
    text = inline_reasoning(message)
    calls = [
        {"functionCall": _identified(c.get("id")) | {"name": c["name"], "args": c["arguments"]}}
        for c in message.tool_calls or ()
    ]
    if not (text or calls):
        raise cannot(f"an empty message (message {number})")
    return [{"text": text}, *calls] if text else calls


def _identified(call_id: str | None) -> dict[str, Any]:
    return {"id": call_id} if call_id else {}


def _response(content: str) -> dict[str, Any]:
    """A result has to be an object. Text that is not exactly one goes under `output`."""
    with suppress(ValueError, RecursionError):
        value = json.loads(content)
        exact = json.dumps(value, ensure_ascii=False, allow_nan=False) == content
        if exact and isinstance(value, dict) and list(value) != ["output"]:
            return value
    return {"output": content}


def _declaration(function: Function) -> dict[str, Any]:
    declared: dict[str, Any] = {k: v for k, v in function.items() if k in ("name", "description")}
    if (schema := function.get("parameters")) is not None:
        declared["parameters" if _is_openapi(schema) else "parametersJsonSchema"] = schema
    return declared


def _is_openapi(schema: Any) -> bool:
    """Whether a JSON Schema keeps to the part of OpenAPI that `parameters` is sure to take."""
    return (
        isinstance(schema, dict)
        and schema.keys() <= {"type", "description", "properties", "required", "items", "enum"}
        and schema.get("type") in _TYPES
        and all(isinstance(choice, str) for choice in schema.get("enum") or ())
        and isinstance(properties := schema.get("properties", {}), dict)
        and all(map(_is_openapi, properties.values()))
        and (_is_openapi(schema["items"]) if "items" in schema else schema["type"] != "array")
    )


def _write(build: StagedBuild, folder: Path) -> None:
    write_chats(build, {split: folder / "gemini" / f"{split}.jsonl" for split in build.data}, _chat)


def _doubts(folder: Path) -> Iterator[str]:
    path = folder / "gemini" / "validation.jsonl"
    if path.is_file() and (rows := count_lines(path)) > 5000:
        yield f"Vertex AI takes at most 5,000 validation examples, and there are {rows:,}"


GEMINI = Export(
    _write,
    "gemini",
    "Files for Gemini's supervised tuning on Vertex AI.",
    chat=_chat,
    doubts=_doubts,
)
