"""The row that a translation fills, turn by turn."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dataprep_assets.conversations.apis.fields import Fields, Json
from dataprep_assets.conversations.model import as_json
from dataprep_assets.reasons import Reason, Rejected, Repair

_BLANK_LINE = {"type": "text", "text": "\n\n"}
_LEADING_THOUGHT = re.compile(r"(?s)\A\s*<think>.*?(</think>|\Z)")
_FREE_CHOICES = ("", "auto", "validated", "mode_unspecified")


@dataclass
class Turn:
    """The blocks of one message. Each method's `rest` is what its block had left unread."""

    role: str
    rest: Json = field(default_factory=dict)
    parts: list[Json] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    results: list[Json] = field(default_factory=list)
    _apart: bool = False
    """Whether the next text starts a paragraph, as it does after a call or a system block."""

    def say(self, text: str, rest: Json) -> None:
        if self._apart and text and any(part["text"] for part in self.parts):
            self.parts.append(_BLANK_LINE)
        self.parts.append(rest | {"type": "text", "text": text})
        self._apart = self.role in ("system", "tool") or (self._apart and not text)

    def show(self, image: Json) -> None:
        """An image, as the block that its API has for one."""
        self.parts.append(image | {"type": "image", "text": ""})
        self._apart = False

    def think(self, text: str, rest: Json) -> None:
        self.thoughts += [text] if text else []
        self.rest |= rest

    def call(self, name: Any, arguments: Any, call_id: Any, rest: Json) -> None:
        function = {"name": name, "arguments": arguments}
        self.calls.append(rest | {"id": call_id or None, "type": "function", "function": function})
        self._apart = True

    def result(self, value: Any, call_id: Any, name: Any, rest: Json) -> None:
        """A tool's result: text, a `Turn` of text blocks, or any other value as JSON."""
        if isinstance(value, Turn):
            value, rest = value.content(), value.rest | rest
        elif not isinstance(value, str):
            value = "" if value is None else as_json(value)
        known = {key: item for key, item in (("tool_call_id", call_id), ("name", name)) if item}
        self.results.append(rest | known | {"role": "tool", "content": value})

    def content(self) -> str | list[Json]:
        """One text, unless a part is an image, or has keys that someone has yet to judge."""
        if any(len(part) > 2 or part["type"] == "image" for part in self.parts):
            return self.parts
        return self.text()

    def text(self) -> str:
        return "".join(part["text"] for part in self.parts)

    def is_empty(self) -> bool:
        """Reasoning alone says nothing, also where it stands in the text."""
        return not (self.calls or _LEADING_THOUGHT.sub("", self.text()).strip())

    def absorb(self, other: "Turn", *, apart: bool) -> None:
        self._apart |= apart
        for part in other.parts:
            if part["type"] == "image":
                self.show(part)
            else:
                self.say(part["text"], part)
        self.thoughts += other.thoughts
        self.calls += other.calls
        self.rest |= other.rest

    def message(self) -> Json:
        message = self.rest | {"role": self.role, "content": self.content()}
        if self.thoughts:
            message["reasoning_content"] = "\n\n".join(self.thoughts)
        if self.calls:
            message["tool_calls"] = self.calls
        return message


class Chat:
    """Gathers turns, tools and unread keys, and notes what a chat has no place for."""

    def __init__(self) -> None:
        self.repairs: set[Repair] = set()
        self.tools: list[Any] = []
        self._messages: list[Turn | Json] = []
        self._rest: Json = {}
        self._built_in: set[str] = set()
        self._answered = False

    def add(self, turn: Turn, *, continues: bool = False) -> None:
        """Results come first, as messages of their own. Two turns of one speaker become one.

        `continues` says that the answer goes on from a prefilled start, with nothing between.
        """
        self._answered = turn.role == "assistant" and not turn.is_empty()
        if turn.results:
            self._messages += [turn.rest | result for result in turn.results]
            if not (turn.parts or turn.calls or turn.thoughts):
                return
        last = self._messages[-1] if self._messages else None
        if (
            isinstance(last, Turn)
            and last.role == turn.role
            and turn.role in ("user", "assistant")
            and (last.rest == turn.rest or continues)
        ):
            if not continues:
                self.repairs.add(Repair.ROLES_MERGED)
            last.absorb(turn, apart=not continues)
        else:
            self._messages.append(turn)

    def add_message(self, message: Json) -> None:
        """A message that is in our shape already."""
        self._messages.append(message)

    def instruct(self, turn: Turn) -> None:
        """System text that was given beside the messages, if there is any."""
        if turn.content() or turn.rest:
            self.add(turn)

    def define(self, tool: Fields, parameters: Any, harmless: frozenset[str] = frozenset()) -> None:
        known = {name: tool.take(name) for name in ("name", "description")}
        known["parameters"] = parameters
        function = {key: value for key, value in known.items() if value is not None}
        self.tools.append({"type": "function", "function": function | tool.rest(harmless)})

    def offer_built_in(self, name: str) -> None:
        """A tool that the provider defines. It costs the row only if it is used."""
        self._built_in.add(name)
        self.repairs.add(Repair.SERVER_TOOL_UNUSED)

    def note_tool_choice(self, mode: Any) -> None:
        if str(mode or "").lower() not in _FREE_CHOICES:
            self.repairs.add(Repair.TOOL_CHOICE_DROPPED)

    def note_response_format(self, kind: Any) -> None:
        if kind and kind not in ("text", "text/plain"):
            self.repairs.add(Repair.RESPONSE_FORMAT_DROPPED)

    def note_error_flag(self, failed: Any) -> None:
        if failed:
            self.repairs.add(Repair.ERROR_FLAG_DROPPED)

    def note_hidden_reasoning(self) -> None:
        self.repairs.add(Repair.REASONING_ENCRYPTED)

    def carry(self, rest: Json) -> None:
        """Keys of the exchange that nothing here read. They become columns of the row."""
        for key, value in rest.items():
            while key in ("messages", "tools") or self._rest.get(key, value) != value:
                key = f"other_{key}"
            self._rest[key] = value

    def require_answer(self) -> None:
        """The turn that was added last has to say something, besides any prefill."""
        if not self._answered:
            raise Rejected(Reason.ANSWER_FAILED, "the response is empty")

    def row(self) -> Json:
        for turn in self._messages:
            for call in turn.calls if self._built_in and isinstance(turn, Turn) else ():
                if (name := str(call["function"]["name"])) in self._built_in:
                    detail = f"it calls `{name}`, whose definition only the provider has"
                    raise Rejected(Reason.SERVER_TOOL, detail)
        messages = [m.message() if isinstance(m, Turn) else m for m in self._messages]
        return self._rest | {"messages": messages} | ({"tools": self.tools} if self.tools else {})


@dataclass(frozen=True)
class Api:
    """How one API is recognized and read."""

    is_request: Callable[[Json], bool]
    """True only for a body that the ordinary message parser would refuse or misread."""
    is_response: Callable[[Json], bool]
    read: Callable[[Chat, Fields, Fields | None], None]
    """Fills a chat from a request and its response. A fine-tuning row has no response."""
    settings: frozenset[str]
    """The keys of a request that are known to leave the conversation as it is."""
    bookkeeping: frozenset[str]
    """The same for a response."""
