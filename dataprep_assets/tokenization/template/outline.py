"""A conversation taken apart: its outline, which many rows share, and the data that fills it.

    user "Hi\\n", assistant calling f({"a": 1})

has the data `["Hi", "f", '{"a": 1}']`. Its outline says that a user's text ends in a newline, and
that an assistant makes one call. The outline holds all that finding spans asks of a conversation,
besides what the template writes for it.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from dataprep_assets.conversations.model import Conversation, Message, Tool, ToolCall
from dataprep_assets.conversations.quick_json import cached_json
from dataprep_assets.tokenization.engines import Render
from dataprep_assets.tokenization.template.message_dialect import (
    CALL,
    CALL_RESULT,
    PROBE_TOOLS,
    QUESTION,
    REPLY,
    VALUE,
    Dialect,
    try_render,
)

Outline = tuple[Any, ...]
"""For each message its role, or a tuple if there is more to say. Last, the number of tools."""

Spell = Callable[[Any], str]
_SPELLS: list[Spell] = [
    cached_json,
    *(partial(json.dumps, ensure_ascii=False, indent=indent) for indent in (4, 2)),
    repr,
]


class Spelling(NamedTuple):
    """How a template writes structured data. `None` if it has a way of its own, such as XML."""

    arguments: Spell | None
    tool: Spell | None


def probe_spelling(render: Render, dialect: Dialect) -> Spelling:
    chats = [QUESTION, CALL, CALL_RESULT, REPLY], [QUESTION, CALL]
    text = "".join(try_render(render, dialect, chat) for chat in chats)

    def of_function(spell: Spell) -> Spell:
        return lambda tool: spell(tool["function"])

    tools = [*_SPELLS, *map(of_function, _SPELLS)]
    return Spelling(
        next((spell for spell in _SPELLS if spell({"zkey": VALUE}) in text), None),
        next((spell for spell in tools if spell(PROBE_TOOLS[0]) in text), None),
    )


def take_apart(conversation: Conversation, spelling: Spelling) -> tuple[Outline, list[str]] | None:
    """`None` for a conversation that no outline describes."""
    messages, tools = conversation.messages, conversation.tools or ()
    if conversation.simple:  # What the loop below gives most chats, in a third of its time.
        data = [message.content.strip() for message in messages]
        if data == [message.content for message in messages] and all(data):
            return (*[message.role for message in messages], 0), data
    spell, spell_tool = spelling
    if conversation.template_arguments or (tools and not spell_tool):
        return None
    outline, data, ids = list[Any](), [], dict[str, int]()

    def margins(text: str | None) -> tuple[str, str] | str | None:
        """The whitespace around a text, or the text itself if it is blank."""
        if not text or not (core := text.strip()):
            return text
        data.append(core)
        if core == text:
            return "", ""
        start = text.index(core[0])
        return text[:start], text[start + len(core) :]

    for m in messages:
        if m.untrained:
            return None
        content, reasoning = margins(m.content), m.reasoning and margins(m.reasoning)
        calls = []
        for call in m.tool_calls or ():
            if not spell:
                return None
            # Ids are numbered, since a template may look for the call that a result answers.
            number = ids.setdefault(call["id"], len(ids)) if "id" in call else None
            calls.append((margins(call["name"]), number))
            data.append(spell(call["arguments"]))
        name = m.name and margins(m.name)
        answers = ids.setdefault(m.tool_call_id, len(ids)) if m.tool_call_id else None
        outline.append(
            (m.role, content, reasoning, m.think_opening, name, answers, m.train, *calls)
        )
    if spell_tool:
        data += map(spell_tool, tools)
    return (*outline, len(tools)), [*data, *ids]


def stand_in(outline: Outline, words: Iterator[str]) -> Conversation:
    """A conversation with this outline, in which each datum is or holds a word of its own."""
    ids: dict[int, str] = {}

    def text(margins: Any) -> Any:
        return next(words).join(margins) if isinstance(margins, tuple) else margins

    def identity(number: int) -> str:
        return ids.setdefault(number, next(words))

    def call(name: Any, number: int | None) -> ToolCall:
        made = ToolCall(name=text(name), arguments={"zkey": next(words)})
        return made if number is None else made | {"id": identity(number)}

    def message(entry: Any) -> Message:
        if isinstance(entry, str):
            return Message(entry, next(words))
        role, content, reasoning, opening, name, answers, train, *calls = entry
        made = [call(*each) for each in calls] or None
        answered = None if answers is None else identity(answers)
        return Message(
            role, text(content), text(reasoning), opening, made, text(name), answered, train
        )

    def tool() -> Tool:
        probe: Any = PROBE_TOOLS[0]
        return {"type": "function", "function": probe["function"] | {"name": next(words)}}

    *entries, tools = outline
    return Conversation(list(map(message, entries)), [tool() for _ in range(tools)] or None)
