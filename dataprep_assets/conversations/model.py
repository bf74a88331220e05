"""The one message model that every format is read into, and its Arrow table."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise, starmap
from operator import attrgetter
from typing import Any, NotRequired, TypedDict

import numpy as np
import pyarrow as pa

from dataprep_assets.cache.arrow import Flags, Ints, flat, offsets_of, sums, to_numpy
from dataprep_assets.conversations.numbering import record_columns
from dataprep_assets.conversations.quick_json import cached_json, parse_stored
from dataprep_assets.reasons import Rejected


class Kind(StrEnum):
    """What a format's rows are, which decides how they can be laid out."""

    CHAT = "chat"
    TEXT = "text"
    SEGMENTS = "segments"
    PAIR = "pair"
    LABELLED = "labelled"
    PROMPT = "prompt"


class ToolCall(TypedDict):
    """A call that the assistant makes: `{"name": "weather", "arguments": {"town": "Oslo"}}`."""

    name: str
    arguments: dict[str, Any]
    id: NotRequired[str]


class Function(TypedDict):
    name: str
    description: NotRequired[str]
    parameters: NotRequired[dict[str, Any]]
    """A JSON Schema of the arguments."""


class Tool(TypedDict):
    """A tool's definition: `{"type": "function", "function": {"name": "weather", ...}}`.

    Templates print it as JSON, so it keeps its author's keys, known or not, in their order.
    """

    type: NotRequired[str]
    function: Function


IMAGE_MARK = "\ufdd0"
"""Where an image stands in a message's content. Unicode keeps it for a program's own use."""


class ImageRef(TypedDict, total=False):
    """As it is read, an image has a `name` or `data`. Once it is decoded, it has the last three."""

    name: str
    data: bytes
    index: int
    """Which of its row's images a part stands for, if it has none of its own."""
    id: str
    """A hash of its pixels."""
    width: int
    height: int


@dataclass(slots=True)
class Message:
    """One turn, whichever way its file spelled it.

    `{"from": "gpt", "value": "<think>6x7</think>42"}` is
    `Message("assistant", "42", reasoning="6x7", think_opening="<think>")`.
    """

    role: str
    """`system`, `developer`, `user`, `assistant` or `tool`; outside chats, `text` or `segment`."""
    content: str
    reasoning: str | None = None
    think_opening: str | None = None
    """What stood before inline reasoning, so that it can be put back exactly; else `None`."""
    tool_calls: list[ToolCall] | None = None
    name: str | None = None
    tool_call_id: str | None = None
    train: bool | None = None
    """The row's own loss flag. Without one, the recipe's `train` settings decide."""
    untrained: list[list[int]] | None = None
    """Character ranges of `content` that are masked even when the message is trained."""
    images: list[ImageRef] | None = None
    """One for each `IMAGE_MARK` in `content`."""

    @property
    def blank(self) -> bool:
        return not (self.content.strip() or self.tool_calls or (self.reasoning or "").strip())

    def texts(self) -> list[str]:
        """Everything that it says."""
        calls = [as_json([call["name"], call["arguments"]]) for call in self.tool_calls or ()]
        return [text for text in (self.reasoning, self.content, *calls) if text]


@dataclass(slots=True)
class Conversation:
    """What a row teaches, before any template or tokenizer is involved.

    `{"prompt": "Hi", "chosen": "Hello", "rejected": "Go away"}` has the messages `Hi` and `Hello`,
    `answer_at=1`, and `rejected=[Message("assistant", "Go away")]`.
    """

    messages: list[Message]
    tools: list[Tool] | None = None
    fields: dict[str, Any] | None = None
    """The row's own columns that a layout, the split or the provenance table asks for."""
    answer_at: int | None = None
    """In preference data, the index at which the prompt ends and the chosen answer starts."""
    rejected: list[Message] | None = None
    label: bool | None = None
    simple: bool = False
    """True only if there is nothing here but roles and their text."""
    record: int = 0
    records: int = 1
    """It is number `record` of the `records` that its source row gave, once it has been stored."""
    template_arguments: dict[str, Any] | None = None
    """The row's own variables for the chat template."""
    split: int | None = None
    """The held-out split that the row's own column names. `from_table` does not restore it."""

    def images(self) -> list[ImageRef]:
        return [] if self.simple else [one for m in self.messages if m.images for one in m.images]

    def prompt_length(self) -> int:
        """How many messages stand before the last reply, which includes its calls and results."""
        start = len(self.messages)
        for index, message in reversed(list(enumerate(self.messages))):
            if message.role == "assistant" and message.train is not False:
                start = index
            elif message.role != "tool" and start < len(self.messages):
                break
        return start


as_json: Callable[[Any], str] = json.JSONEncoder(ensure_ascii=False, default=str).encode


_DECODED = {"id": pa.string(), "width": pa.int32(), "height": pa.int32()}
_MESSAGE = pa.struct(
    {
        "role": pa.string(),
        "content": pa.string(),
        "reasoning": pa.string(),
        "think_opening": pa.string(),
        "tool_calls": pa.string(),
        "name": pa.string(),
        "tool_call_id": pa.string(),
        "train": pa.bool_(),
        "untrained": pa.list_(pa.list_(pa.int32())),
        "images": pa.list_(pa.struct({"name": pa.string(), "data": pa.binary(), **_DECODED})),
    }
)
SCHEMA = pa.schema(
    {
        "row": pa.int64(),
        "record": pa.int32(),
        "records": pa.int32(),
        "messages": pa.list_(_MESSAGE),
        "tools": pa.string(),
        "fields": pa.string(),
        "template_arguments": pa.string(),
        "answer_at": pa.int32(),
        "rejected": pa.list_(_MESSAGE),
        "label": pa.bool_(),
        "split": pa.int8(),
        "reason": pa.string(),
        "detail": pa.string(),
        "cause": pa.string(),
    }
)
"""One line per record; a rejected one has a `reason`. Free-form JSON is stored as text."""

_JSON_COLUMNS = frozenset({"tool_calls", "tools", "fields", "template_arguments"})
_NOTHING = Conversation([])


def to_table(rows: list[int], results: list[Conversation | Rejected]) -> pa.Table:
    """`rows` ascend, and all the records of a row have to go into one table."""
    numbers = record_columns(np.array(rows, np.int64))
    kept = [_NOTHING if isinstance(result, Rejected) else result for result in results]
    faults = [result if isinstance(result, Rejected) else None for result in results]
    columns = {
        "row": pa.array(rows, pa.int64()),
        **{name: pa.array(values, pa.int32()) for name, values in numbers.items()},
        "messages": _message_lists([conversation.messages for conversation in kept]),
        "rejected": _message_lists([conversation.rejected or [] for conversation in kept]),
        "reason": pa.array([fault and fault.reason.value for fault in faults], pa.string()),
        "detail": pa.array([fault and fault.detail for fault in faults], pa.string()),
        "cause": pa.array([fault and fault.cause.stored for fault in faults], pa.string()),
    }
    arrays = [columns[f.name] if f.name in columns else _column(kept, f) for f in SCHEMA]
    return pa.Table.from_arrays(arrays, schema=SCHEMA)


def _message_lists(lists: list[list[Message]]) -> pa.ListArray:
    messages = [message for some in lists for message in some]
    values = pa.StructArray.from_arrays([_column(messages, f) for f in _MESSAGE], fields=_MESSAGE)
    offsets = offsets_of([len(some) for some in lists])
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)


def _column(objects: list[Any], field: pa.Field) -> pa.Array:
    values = list(map(attrgetter(field.name), objects))
    if values.count(None) == len(values):
        return pa.nulls(len(values), field.type)
    if field.name in _JSON_COLUMNS:
        spell = _tools_json if field.name == "tools" else as_json
        values = [None if value is None else spell(value) for value in values]
    return pa.array(values, field.type)


def _tools_json(tools: list[Tool]) -> str:
    """Rows draw on few definitions, in many combinations."""
    try:
        return f"[{', '.join(map(cached_json, tools))}]"
    except TypeError:  # A table's cell may hold a date.
        return as_json(tools)


def from_table(table: pa.Table) -> Iterator[tuple[int, Conversation]]:
    """The conversations of a shard with their row numbers, leaving out its rejects."""
    chats, rejected = (_read_message_lists(flat(table[side])) for side in ("messages", "rejected"))
    names = ("reason", "tools", "fields", "answer_at", "label", "template_arguments")
    reasons, tools, fields, at, labels, arguments = (_values(flat(table[n]), n) for n in names)
    rows, record, records = (to_numpy(table[n]).tolist() for n in ("row", "record", "records"))
    simple, worse = simple_rows(table).tolist(), [side or None for side in rejected]
    columns = (chats, tools, fields, at, worse, labels, simple, record, records, arguments)
    for row, reason, conversation in zip(rows, reasons, map(Conversation, *columns), strict=True):
        if reason is None:
            yield row, conversation


def simple_rows(table: pa.Table) -> Flags:
    """Those that hold nothing but roles and their text."""
    lists = flat(table["messages"])
    special = to_numpy(table["tools"].is_valid()) | to_numpy(table["template_arguments"].is_valid())
    for column in lists.flatten().flatten()[2:]:
        if column.null_count < len(column):
            special |= sums(to_numpy(column.is_valid()), message_bounds(lists)) > 0
    return np.asarray(~special)


def message_bounds(lists: pa.ListArray) -> Ints:
    """Where each row starts in `lists.flatten()`, and where the last one ends."""
    return offsets_of(to_numpy(lists.value_lengths()))


def _read_message_lists(lists: pa.ListArray) -> list[list[Message]]:
    values = lists.flatten()
    columns = list(zip(values.flatten(), values.type.names, strict=True))
    while columns[2:] and columns[-1][0].null_count == len(values):
        columns.pop()
    messages = list(map(Message, *starmap(_values, columns)))
    return [messages[start:end] for start, end in pairwise(message_bounds(lists).tolist())]


def _values(array: pa.Array, name: str) -> list[Any]:
    if array.null_count == len(array):
        return [None] * len(array)
    values: list[Any] = array.to_pylist()
    if name not in _JSON_COLUMNS:
        return values
    # One call for all, since each costs more than a short text does.
    return list(parse_stored(f"[{','.join([value or 'null' for value in values])}]"))
