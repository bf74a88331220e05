"""A conversation taken apart: its outline, which many rows share, and the data that fills it.

    user "Hi\\n", assistant calling f({"a": 1})

has the data `["Hi", "f", '{"a": 1}']`. Its outline says that a user's text ends in a newline, and
that an assistant makes one call. The outline holds all that finding spans asks of a conversation,
besides what the template writes for it.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from itertools import count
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
"""The number of tools, then for each message its role, or a tuple that starts with its role."""

WORD = re.compile(r"Zq\d{6}Z")
"""What a stand-in says. It has nine letters and digits, as some templates require of an id."""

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
    """The data are in the outline's order. `None` for a conversation that no outline describes."""
    messages, tools = conversation.messages, conversation.tools or ()
    if conversation.simple:  # What the loop below gives most chats, in a third of its time.
        data = [message.content.strip() for message in messages]
        if data == [message.content for message in messages] and all(data):
            return (0, *[message.role for message in messages]), data
    spell, spell_tool = spelling
    if tools and not spell_tool:
        return None
    outline: list[Any] = [len(tools)]
    data = list(map(spell_tool, tools)) if spell_tool else []
    ids: list[str | None] = []

    def margins(text: str | None) -> tuple[str, str] | str | None:
        """The whitespace around a text, or the text itself if it is blank."""
        if not text or not (core := text.strip()):
            return text
        data.append(core)
        return ("", "") if core is text else margins_of(text)

    for m in messages:
        if m.untrained or m.images:
            return None
        content, reasoning = margins(m.content), m.reasoning and margins(m.reasoning)
        calls = []
        if m.role == "assistant":
            ids = []
        for call in m.tool_calls or ():
            if not spell:
                return None
            ids.append(call.get("id"))
            calls.append((margins(call["name"]), ids[-1] and margins(ids[-1])))
            data.append(spell(call["arguments"]))
        name, identity = m.name and margins(m.name), m.tool_call_id and margins(m.tool_call_id)
        # A template may look for the call that a result answers.
        answers = ids.index(m.tool_call_id) if identity and m.tool_call_id in ids else None
        said = content, reasoning, m.think_opening, name, identity
        outline.append((m.role, said, answers, m.train, *calls))
    return tuple(outline), data


def margins_of(text: str) -> tuple[str, str]:
    """The whitespace before and after it."""
    return text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]


def word(number: int) -> str:
    return f"Zq{number:06}Z"


def role_of(entry: Any) -> str:
    return entry if isinstance(entry, str) else str(entry[0])


def flag_of(entry: Any) -> bool | None:
    return None if isinstance(entry, str) else entry[3]


def stand_in(outline: Outline) -> Conversation:
    """A conversation with this outline, in which each datum is or holds a `WORD` of its own."""
    words = map(word, count())

    def text(margins: Any) -> Any:
        return next(words).join(margins) if isinstance(margins, tuple) else margins

    def call(name: Any, identity: Any) -> ToolCall:
        made = ToolCall(name=text(name), arguments={"zkey": next(words)})
        return made if identity is None else made | {"id": text(identity)}

    def tool() -> Tool:
        probe: Any = PROBE_TOOLS[0]
        return {"type": "function", "function": probe["function"] | {"name": next(words)}}

    messages, asked = [], list[ToolCall]()
    for entry in outline[1:]:
        if isinstance(entry, str):
            messages.append(Message(entry, next(words)))
            continue
        role, said, answers, train, *calls = entry
        content, reasoning, opening, name, identity = map(text, said)
        made = [call(*each) for each in calls]
        asked = made or asked
        identity = identity if answers is None else asked[answers]["id"]
        messages.append(
            Message(role, content, reasoning, opening, made or None, name, identity, train)
        )
    return Conversation(messages, [tool() for _ in range(outline[0])] or None)
