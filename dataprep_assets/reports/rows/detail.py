"""The detail of one source row: its record, conversations, tokens, duplicates and pack."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from dataprep_assets.builds.reading.entries import Origin
from dataprep_assets.cache.arrow import Ints
from dataprep_assets.conversations.model import IMAGE_MARK, Conversation, ImageRef, Message, as_json
from dataprep_assets.errors import RecipeError
from dataprep_assets.reasons import ON_PURPOSE
from dataprep_assets.reports.rows.images import Thumbnail, thumbnail, thumbnails
from dataprep_assets.reports.rows.listing import findings_of
from dataprep_assets.reports.rows.records import Original
from dataprep_assets.reports.rows.repeats import IS_COPY, repeats_of
from dataprep_assets.reports.rows.run import Run
from dataprep_assets.reports.rows.tokens import ExampleTokens, tokens_of


@dataclass(frozen=True)
class ShownTurn:
    number: int
    """From 1. A pair's rejected messages are numbered on from its chosen ones."""
    role: str
    text: str
    reasoning: str | None = None
    calls: list[Any] = field(default_factory=list)
    name: str | None = None
    untrained: bool = False
    """Whether the row itself says so."""
    images: Sequence[ImageRef] = ()

    def pieces(self) -> list[tuple[str, ImageRef | None]]:
        """Each stretch of its text, with the image that follows it."""
        texts = self.text.split(IMAGE_MARK) if self.images else [self.text]
        return list(zip(texts, [*self.images, None], strict=True))


@dataclass(frozen=True)
class ShownChat:
    tools: list[Any]
    turns: list[ShownTurn]
    answers: dict[str, list[ShownTurn]]
    """In preference data, what follows the turns, under names such as `chosen`."""


@dataclass(frozen=True)
class RowDetail:
    origin: Origin
    entries: list[dict[str, Any]]
    """One for each fate, and for each copy that the mixture made."""
    original: Original
    chats: list[ShownChat]
    examples: list[ExampleTokens]
    tokens_missing: str
    columns: dict[str, Any]
    findings: list[dict[str, Any]]
    thumbnails: dict[str, Thumbnail]
    """Of its chats' images by their ids, or else of those that the build holds."""

    def kinds_in(self, message: int | None = None) -> list[str]:
        """The kinds of finding in one message, counted from 1, or in all of the row."""
        own = (f for f in self.findings if message is None or f["message"] == message - 1)
        return list(dict.fromkeys(finding["kind"] for finding in own))

    @property
    def survives(self) -> bool:
        return any(entry["fate"] != "rejected" for entry in self.entries)

    @property
    def is_left_out_on_purpose(self) -> bool:
        """Then there is nothing to decide. Excluding a duplicate would even take its original."""
        return all(entry["reason"] in ON_PURPOSE for entry in self.entries)


def row_detail(run: Run, origin: Origin) -> RowDetail:
    if not (entries := run.entries.at(run.entries.of_row(origin))):
        raise RecipeError(f"This run has no row {origin} of `{origin.source}`.")
    for entry, place in zip(entries, run.entries.of_row(origin), strict=True):
        entry["cut"] = run.overlong[place] and entry["fate"] != "rejected"
        entry["tokens"], entry["uncut_tokens"] = (
            int(run.sizes.kept[place]),
            int(run.sizes.uncut[place]),
        )
    kept = list({e["part"]: e for e in entries if e["fate"] == "kept"}.values())
    stored = run.shards.conversations(origin)
    chats, columns = list(map(_chat, stored)), {}
    shown = thumbnails(run.recipe, origin.source, [one for c in stored for one in c.images()])
    if run.build and kept:
        if not chats and not run.build.contents.tokenized:
            chats = list(map(_written_chat, run.build.contents.read(kept)))
        if not chats and run.build.manifest.has_images:
            files = run.build.contents.read(kept)[-1]["images"]
            shown = {str(number): thumbnail(data) for number, data in enumerate(files)}
        columns = run.build.kept_values(kept[0]["example"])
    return RowDetail(
        origin,
        entries,
        run.originals([origin])[origin],
        chats,
        *tokens_of(run, origin),
        {name: value for name, value in columns.items() if value is not None},
        findings_of(run, [origin])[origin],
        shown,
    )


def _chat(chat: Conversation) -> ShownChat:
    def turns(messages: list[Message], after: int) -> list[ShownTurn]:
        return [
            ShownTurn(
                n,
                m.role,
                m.content,
                m.reasoning,
                m.tool_calls or [],
                m.name,
                m.train is False,
                m.images or (),
            )
            for n, m in enumerate(messages, after + 1)
        ]

    at, answers = chat.answer_at, {}
    if at is not None and chat.rejected:
        answers = {
            "chosen": turns(chat.messages[at:], at),
            "rejected": turns(chat.rejected, len(chat.messages)),
        }
    elif at is not None and chat.label is not None:
        answers = {_labelled(chat.label): turns(chat.messages[at:], at)}
    return ShownChat(chat.tools or [], turns(chat.messages[: at if answers else None], 0), answers)


def _written_chat(example: dict[str, Any]) -> ShownChat:
    """From a build that stores messages."""
    numbers = count(1)

    def turn(message: dict[str, Any]) -> ShownTurn:
        content = message.get("content") or ""
        text = content if isinstance(content, str) else as_json(content)
        calls = [call.get("function", call) for call in message.get("tool_calls") or ()]
        return ShownTurn(
            next(numbers), message["role"], text, message.get("reasoning_content"), calls
        )

    asked = list(map(turn, example["prompt"]))
    names = {name: name for name in ("chosen", "rejected")}
    names["completion"] = _labelled(bool(example.get("label")))
    answers = {name: list(map(turn, example[key])) for key, name in names.items() if key in example}
    tools = json.loads(example.get("tools") or "[]")
    return ShownChat(tools, asked, answers)


def _labelled(label: bool) -> str:
    return "labelled good" if label else "labelled bad"


def twin_of(run: Run, origin: Origin) -> Origin | None:
    """The row that a duplicate repeats."""
    named = run.rejects_of(origin).filter(IS_COPY).select([f"related_{n}" for n in Origin._fields])
    return Origin(*named.to_pylist()[0].values()) if len(named) else None


def copies_of(run: Run, origin: Origin) -> Ints:
    """An entry for each row that was left out, in whole or in part, because it repeats a row."""
    places = [
        place
        for own, parts in repeats_of(run, origin).items()
        for place in run.entries.of_row(own)
        if run.entries.parts[place] == min(parts)
    ]
    return np.array(sorted(places), np.int64)


def pack_of(run: Run, entry: dict[str, Any]) -> Ints:
    """The entries of the pack that holds an example, in their order there."""
    entries = run.entries
    own = entries.among("split", entry["split"]) & (entries.numbers("index") == entry["index"])
    places = np.flatnonzero(own)
    return places[np.argsort(entries.numbers("offset")[places])]
