"""The kept conversations as JSON Lines, in the form that `format: auto` reads back."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dataprep_assets.annotations.ngrams import layout_columns
from dataprep_assets.builds.exports.staged_build import StagedBuild, chosen_conversations
from dataprep_assets.conversations.model import Conversation, Message, as_json
from dataprep_assets.conversations.turn_order import with_system
from dataprep_assets.recipe.source import Source
from dataprep_assets.tokenization.template.message_dialect import Dialect


def write_messages(build: StagedBuild, folder: Path) -> None:
    """Each kept row once, whole and in its source's order."""
    pool = build.pool
    for split, arranged in build.splits.items():
        chosen = np.zeros(len(pool.row), bool)
        chosen[arranged.examples] = True
        with (folder / f"{split}.messages.jsonl").open("w", encoding="utf-8", newline="\n") as file:
            for number, group in enumerate(pool.groups):
                source = build.recipe.source(group.source)
                for *_, conversation in chosen_conversations(pool, number, chosen):
                    file.write(as_json(_row(conversation, source)) + "\n")


def _row(conversation: Conversation, source: Source) -> dict[str, Any]:
    """With the text that its source adds: the `system_prompt`, and the layout's columns."""
    messages = conversation.messages
    if messages[0].role == "text":
        return {"text": messages[0].content}
    if messages[0].role == "segment":
        return {"segments": [{"label": m.train, "text": m.content} for m in messages]}
    conversation = with_system(conversation, source.system_prompt)
    messages, at = conversation.messages, conversation.answer_at
    shaped = _shaped(messages)
    if source.train.turns == "last" and at is None:
        for raw in [raw for raw in shaped if raw["role"] == "assistant"][:-1]:
            raw |= {} if "train" in raw else {"train": False, "weight": 0}
    row: dict[str, Any] = {"messages": shaped}
    if conversation.rejected:
        rejected = _shaped(messages[:at] + conversation.rejected)[at:]
        row = {"prompt": shaped[:at], "chosen": shaped[at:], "rejected": rejected}
    elif conversation.label is not None:
        row = {"prompt": shaped[:at], "completion": shaped[at:], "label": conversation.label}
    row |= {"tools": conversation.tools} if conversation.tools else {}
    if conversation.template_arguments:
        row["chat_template_kwargs"] = conversation.template_arguments
    fields = conversation.fields or {}
    kept = source.keep_columns if source.format == "prompt" else ()  # A reward needs them.
    return {name: fields[name] for name in (*layout_columns(source), *kept) if name in fields} | row


def _shaped(messages: list[Message]) -> list[dict[str, Any]]:
    """Reasoning stays where its author put it: inline, or in a field of its own."""
    shaped = Dialect().shape(messages)
    for raw, message in zip(shaped, messages, strict=True):
        if message.reasoning is not None and (message.think_opening is None or message.untrained):
            raw |= {"reasoning_content": message.reasoning, "content": message.content}
        if message.train is not None:
            raw["train"] = message.train
        if message.train is False and message.role == "assistant":
            raw["weight"] = 0  # axolotl reads `train`; OpenAI, Mistral and Together read this.
        if message.untrained:
            raw["content"] = _parts(message.content, message.untrained)
    return shaped


def _parts(content: str, untrained: list[list[int]]) -> list[dict[str, Any]]:
    cuts = [0, *(edge for span in untrained for edge in span), len(content)]
    texts = enumerate(content[start:end] for start, end in pairwise(cuts))
    return [{"type": "text", "text": text, "train": n % 2 == 0} for n, text in texts if text]
