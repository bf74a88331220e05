"""OpenAI's fine-tuning files, for supervised and preference tuning. Together reads them too."""

import json
from collections.abc import Iterator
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
from dataprep_assets.conversations.model import Conversation, Message
from dataprep_assets.recipe.source import Source
from dataprep_assets.tokenization.template.message_dialect import Dialect

_DIALECT = Dialect(string_arguments=True, call_ids=True, omit_blank_content=True)
_FILES = {"train": "train.jsonl", "validation": "valid.jsonl", "test": "test.jsonl"}
"""The names that MLX looks for in a folder."""


def _chat(conversation: Conversation, source: Source) -> dict[str, Any]:
    require_tool_names(conversation, "[A-Za-z0-9_-]{1,64}")
    tools = [t if "type" in t else {"type": "function", **t} for t in conversation.tools or ()]
    offered = {"tools": tools} if tools else {}
    if conversation.rejected:
        at = conversation.answer_at
        prompt, chosen = conversation.messages[:at], conversation.messages[at:]
        if len(chosen) > 1 or len(conversation.rejected) > 1:
            raise cannot("a pair whose answer is several messages")
        shaped = _messages(conversation.messages)
        return {
            "input": {"messages": shaped[:at]} | offered,
            "preferred_output": shaped[at:],
            "non_preferred_output": _messages(prompt + conversation.rejected)[at:],
        }
    weighted = weighted_messages(conversation, source)
    shaped = _messages([message for message, _ in weighted])
    for raw, (message, trained) in zip(shaped, weighted, strict=True):
        if message.role == "assistant" and not trained:
            raw["weight"] = 0
    return {"messages": shaped} | offered


def _messages(messages: list[Message]) -> list[dict[str, Any]]:
    """The API has no field for reasoning, so it stands in the text, where it is trained."""
    shaped, called = _DIALECT.shape(messages), set[str]()
    for number, raw in enumerate(shaped, 1):
        called.update(call["id"] for call in raw.get("tool_calls", ()))
        if raw["role"] == "tool":
            raw.pop("name", None)  # Its call says that.
            if raw.get("tool_call_id") not in called:
                raise cannot(f"the result of a call that is written as text (message {number})")
    return shaped


def _write(build: StagedBuild, folder: Path) -> str | None:
    fits_mlx = True

    def chat(conversation: Conversation, source: Source) -> dict[str, Any]:
        nonlocal fits_mlx  # It reads no pairs, and no `weight`, so it would train a masked answer.
        row = _chat(conversation, source)
        fits_mlx &= "messages" in row and not any("weight" in raw for raw in row["messages"])
        return row

    write_chats(build, {split: folder / "openai" / name for split, name in _FILES.items()}, chat)
    return " MLX takes the folder too." if fits_mlx else None


def _doubts(folder: Path) -> Iterator[str]:
    path = folder / "openai" / _FILES["train"]
    if (rows := count_lines(path)) < 10:
        yield f"OpenAI needs at least 10 training examples, and there are {rows}"
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            row = json.loads(line) if b'"array"' in line else {}
            if _lacks_items(row.get("input", row).get("tools")):
                yield f"OpenAI may refuse a tool's array without `items`, as on line {number:,}"
                break


def _lacks_items(schema: Any) -> bool:
    if isinstance(schema, dict) and schema.get("type") == "array" and "items" not in schema:
        return True
    inside = schema.values() if isinstance(schema, dict) else schema
    return isinstance(schema, dict | list) and any(map(_lacks_items, inside))


OPENAI = Export(
    _write,
    "openai",
    "Files to upload to OpenAI or Together.",
    chat=_chat,
    pairs=True,
    doubts=_doubts,
)
