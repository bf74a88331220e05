"""`Format` and `RowParser`: the steps that all formats share in reading a row."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from dataprep_assets.conversations.messages.images import COLUMNS, names_media, with_images
from dataprep_assets.conversations.messages.loss_flags import mask_by_row
from dataprep_assets.conversations.messages.message_parser import MessageParser
from dataprep_assets.conversations.messages.results_in_text import mask_results
from dataprep_assets.conversations.messages.tool_parser import parse_tools
from dataprep_assets.conversations.model import Conversation, Kind, Message
from dataprep_assets.conversations.turn_order import INSTRUCTING, merge_repeated, put_in_order
from dataprep_assets.conversations.unread.collector import Collector
from dataprep_assets.conversations.unread.model import KeyLevel
from dataprep_assets.conversations.values import (
    as_list,
    checked_depth,
    filled,
    is_prose,
    is_switch,
    maybe_structured,
    opens_json,
    structured,
    take,
    truth,
)
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.recipe.source import Shape
from dataprep_assets.sources.model import Record

Names = tuple[str, ...]

CHAT_COLUMNS: dict[str, Names] = {
    "system": ("system", "system_prompt"),
    "tools": ("tools", "functions"),
    "template_arguments": ("chat_template_kwargs", "template_arguments"),
    "train": ("loss_mask", "loss_scale"),
}
MESSAGE_LISTS = ("messages", "conversations", "conversation")
ANSWERS = ("output", "completion", "answer", "response")
_PYTHON_CHAT = re.compile(r"\s*\[\s*\{\s*'(role|from|content)': ")
_TEXT_PARTS = re.compile(r"""\[\s*\{\s*["'](type["']: ?["'])?text["']""")
_TEMPLATE_SWITCHES = ("reasoning_effort", "enable_thinking")


@dataclass(frozen=True)
class Format:
    """A shape of row: the columns by which it is recognized, and the function that reads it.

    `alpaca` reads `{"instruction": "Add", "input": "2, 2", "output": "4"}` as the user's message
    `Add\\n\\n2, 2` and the assistant's `4`.
    """

    convert: Callable[["RowParser", Record], Conversation]
    kind: Kind
    needs: dict[str, Names]
    """For each part of a row that marks this format, the columns that may hold it."""
    reads: dict[str, Names]
    """The same for all the parts that it reads, where they differ."""
    recognizes: Callable[[Record], bool] | None = None
    """What else `auto` asks of a record. A mapped column is also there under its part's name."""
    split: Callable[[Record], Iterable[Record]] | None = None
    """Makes several records of a row that holds several examples."""
    rewrite: Callable[[Record, Counter[str]], Record] | None = None
    """Translates a record into one that `convert` reads, and counts what that repairs."""
    one_message_per_row: bool = False

    def columns(self, shape: Shape) -> dict[str, Names]:
        """The columns to read for each part: the recipe's, else the usual ones."""
        usual = self.needs | self.reads
        return usual | {
            part: names
            for part, names in vars(shape.columns).items()
            if part in usual and names is not None
        }


class RowParser:
    """Reads the parts of a row, from whichever columns the format and the recipe name for them."""

    def __init__(
        self, format: Format, shape: Shape, repairs: Counter[str], unread: Collector
    ) -> None:
        self.shape, self.repairs, self.unread = shape, repairs, unread
        self.columns = format.columns(shape)
        self._is_chat_format = format.kind is Kind.CHAT
        self.messages = MessageParser(shape, repairs, unread)
        beside = (self.columns.get(part, ()) for part in CHAT_COLUMNS)
        self._beside = frozenset(_TEMPLATE_SWITCHES).union(*beside)
        named = COLUMNS if shape.columns.images is None else shape.columns.images
        self.image_columns = () if format.kind in (Kind.TEXT, Kind.SEGMENTS) else named
        self.read: set[str] = set()
        """The columns of the current row that were used."""

    def get(self, record: Record, part: str) -> Any:
        return take(record, self.columns[part], self.read)

    def require(self, record: Record, part: str) -> Any:
        if (value := take(record, self.columns[part], self.read)) is None:
            name = next(iter(self.columns[part]), part)
            detail = f"no `{name}` among its columns ({', '.join(record)})"
            if null := next((name for name in self.columns[part] if name in record), None):
                detail = f"its `{null}` is null"
            raise Rejected(Reason.MISSING_FIELD, detail)
        return value

    def words(self, record: Record, part: str) -> str:
        """A part that is prose. Anything else in its columns stays unread."""
        if record.keys().isdisjoint(self.columns[part]):
            return ""
        chosen = bool(getattr(self.shape.columns, part))
        given = (name for name in self.columns[part] if filled(record.get(name)))
        names = [name for name in given if is_prose(name, record[name], chosen)]
        value = take(record, names, self.read)
        if part == "system" and isinstance(value, str) and _TEXT_PARTS.match(value):
            value = maybe_structured(value)
        if part == "system" and isinstance(value, list | dict):
            parts = value if isinstance(value, list) else [value]
            keys = self.shape.message_keys
            return self.messages.parse({keys.role[0]: "system", keys.content[0]: parts}).content
        return self.messages.text(value, f"the {part}")

    def unpacked(self, record: Record, part: str) -> Record:
        """With messages where a column holds them as JSON text, or inside a request.

        `{"input": {"messages": [...], "tools": [...]}}` becomes `{"input": [...], "tools": [...]}`.
        """
        for name in self.columns[part]:
            if (value := record.get(name)) is None:
                continue
            if isinstance(value, str):
                if not _may_hold_messages(value) or "json" in self.shape.converters.get(name, ()):
                    continue
                value = structured(value) if _PYTHON_CHAT.match(value) else maybe_structured(value)
            beside: Record = {}
            if isinstance(value, dict) and "messages" in value:
                beside = {key: item for key, item in value.items() if key != "messages"}
                value = value["messages"]
            listed = value if isinstance(value, list) else [value]
            if not listed or not all(map(self.messages.role_of, listed)):
                continue
            # A prompt may quote a finished chat, and an answer may be asked to write one.
            first, last = (self.messages.role_of(listed[end]) for end in (0, -1))
            quoted = (part, last) == ("prompt", "assistant") or (
                part == "answer" and first != "assistant"
            )
            if isinstance(record[name], str):
                if quoted or (part != "messages" and not self._is_chat(value, part)):
                    continue
                self.repairs[Repair.MESSAGES_FROM_TEXT] += 1
            lifted = {f"{name}.{k}" if filled(record.get(k)) else k: v for k, v in beside.items()}
            record = record | lifted | {name: listed}
            self.unread.note(
                KeyLevel.ROW, lifted, {n for some in self.columns.values() for n in some}
            )
        return record

    def _is_chat(self, value: Any, part: str) -> bool:
        """JSON to extract or to describe may have a `role` too: `{"role": "user", "age": 7}`."""
        if not isinstance(value, list):
            return part != "prompt" and self._is_chat([value], part)
        said = (*self.shape.message_keys.content, "parts", "tool_calls", "function_call")
        return any(key.lower() in said for message in value for key in message)

    def prompt(self, record: Record) -> list[Message]:
        """The row's history and its question, whose columns are joined into one message."""
        names = [name for name in self.columns["prompt"] if name in record]
        if not names:
            self.require(record, "prompt")
        self.read.update(names)
        lists = [record[name] for name in names if isinstance(record[name], list)]
        if len(lists) == 1 and sum(filled(record[name]) for name in names) <= 1:
            return self.messages.parse_all(lists[0])
        if nested := next((n for n in names if isinstance(record[n], list | dict)), None):
            detail = f"`{nested}` should be text, not {excerpt(record[nested])}"
            advice = "The converter `json` writes it as JSON, and a `transform` in any other way"
            raise Rejected(Reason.WRONG_TYPE, f"{detail}. {advice}")
        texts = [self.messages.text(record[name], f"`{name}`") for name in names]
        said = [text for text in texts if text.strip()]
        joined = self.shape.separator.join(texts if self.shape.join_blank and said else said)
        history = structured(self.get(record, "history")) or []
        if not isinstance(history, list):
            detail = f"the history should be [user, assistant] pairs, not {excerpt(history)}"
            raise Rejected(Reason.WRONG_TYPE, detail)
        return [*self._history(history), Message("user", joined)]

    def _history(self, history: list[Any]) -> list[Message]:
        if any(type(pair) is not list or len(pair) != 2 for pair in history):
            return self.messages.parse_all(history)
        messages = []
        for question, reply in history:
            messages.append(Message("user", self.messages.text(question, "the history")))
            messages.append(self.messages.answer(self.messages.text(reply, "the history")))
        return messages

    def reply(self, value: Any) -> list[Message]:
        """An answer given as text, as one message or as several."""
        if isinstance(value, dict | list):
            messages = value if isinstance(value, list) else [value]
            if messages and self.messages.role_of(messages[0]) is None:
                raise Rejected(
                    Reason.WRONG_TYPE,
                    f"the answer {excerpt(value)} is neither text nor messages with a role. To "
                    "train a part of it, name that in `columns.answer`, as `answers.0` does. To "
                    "train all of it as JSON, give its column the converter `json`",
                )
            return self.messages.parse_all(messages)
        return [self.messages.answer(self.messages.text(value, "the answer"))]

    def chat(self, record: Record, messages: list[Message], *, whole: bool = True) -> Conversation:
        """Add what the row holds beside some messages. A `whole` chat has its order checked."""
        if len(record) > 1 and self._is_chat_format and whole:
            self._add_flags(record, messages)
        if self.messages.tools and messages[0].role in INSTRUCTING and messages[0].blank:
            messages = messages[1:]  # It only carried the tools.
        shown = self._images(record) if len(record) > 1 else []
        for message in messages:
            if shown or message.images or names_media(message.content):
                messages = with_images(messages, shown, self.repairs)
                break
        if self.shape.merge_repeated_roles:
            messages = merge_repeated(messages, self.repairs)
        for message in messages:
            if message.role == "assistant" and self._is_chat_format:
                mask_results(message, self.repairs)
        conversation = Conversation(messages)
        if len(record) > 1 or self.messages.tools:
            self._add_columns(record, conversation)
        if whole:
            put_in_order(conversation.messages, self.repairs)
        return conversation

    def _images(self, record: Record) -> list[Any]:
        """The usual names are spellings of one column. Those that a recipe names each count."""
        names = [name for name in self.image_columns if record.get(name)]
        names = names if self.shape.columns.images else names[:1]
        self.read.update(names)
        return [one for name in names for one in as_list(maybe_structured(record[name]))]

    def _add_flags(self, record: Record, messages: list[Message]) -> None:
        for name in self.columns["train"]:
            if name in record and mask_by_row(maybe_structured(record[name]), name, messages):
                self.read.add(name)

    def _add_columns(self, record: Record, conversation: Conversation) -> None:
        if record.keys().isdisjoint(self._beside) and not self.messages.tools:
            return
        system, messages = self.words(record, "system"), conversation.messages
        if system and not (messages and messages[0].role in INSTRUCTING):
            conversation.messages = [Message("system", system), *messages]
        elif system and system != messages[0].content:
            self.repairs[Repair.SYSTEM_COLUMN_UNUSED] += 1
        arguments = self._template_arguments(record)
        tools = self.get(record, "tools") or arguments.pop("tools", None)
        conversation.tools = parse_tools(tools, self.unread) if tools else None
        if carried := self.messages.tools:
            if conversation.tools not in (None, carried):
                detail = "the row and its system message define different tools"
                raise Rejected(Reason.INVALID_TOOL_CALL, detail)
            conversation.tools = carried
        conversation.template_arguments = checked_depth(arguments) or None

    def _template_arguments(self, record: Record) -> dict[str, Any]:
        if not self.columns["template_arguments"]:
            return {}
        given = self.get(record, "template_arguments")
        if not isinstance(given := structured(given) if filled(given) else {}, dict):
            detail = f"the template's arguments should be an object, not {excerpt(given)}"
            raise Rejected(Reason.WRONG_TYPE, detail)
        arguments = dict(given)
        for name in _TEMPLATE_SWITCHES:
            if name not in given and is_switch(record.get(name)):
                value = take(record, [name], self.read)
                if name == "enable_thinking" and (value := truth(value)) is None:
                    self.read.discard(name)
                else:
                    arguments[name] = value
        return arguments


def _may_hold_messages(text: str) -> bool:
    return bool(opens_json(text)) and text.rstrip().endswith(("]", "}"))
