"""Applying a source's converters and filters to a row, and keeping its columns."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from dataprep_assets.causes import Cause
from dataprep_assets.conversations.model import Conversation, as_json
from dataprep_assets.conversations.rules.column_filters import (
    AmbiguousDate,
    ColumnFilters,
    filtered,
    is_blank,
)
from dataprep_assets.conversations.rules.exclusion_lists import exclusion_lists
from dataprep_assets.conversations.rules.reasoning import rework_reasoning
from dataprep_assets.conversations.unread.value_kinds import strings_in
from dataprep_assets.conversations.values import checked_depth
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import ON_PURPOSE, Reason, Rejected, Repair
from dataprep_assets.recipe.functions import code_and_dependencies, load_function
from dataprep_assets.recipe.shared import Bounds
from dataprep_assets.recipe.source import Source
from dataprep_assets.recipe.time_limit import time_limited
from dataprep_assets.sources.model import Record

FILTERED_ON = "filtered on "
"""Starts the name of a count of the rows that have a filter's column."""


def clean_mrl(text: str) -> str:
    """DataTuner's converter for meaning representations."""
    return text.translate(str.maketrans({"_": " ", ".": " ", "(": " ( ", ")": " ) "}))


def last_candidate(value: Any) -> Any:
    """Of a list of candidate answers, the correct one, which DataTuner puts last."""
    return (value[-1] if value else "") if isinstance(value, list) else value


CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "clean_mrl": clean_mrl,
    "json": lambda value: value if isinstance(value, str) else as_json(value),
    "last_candidate": last_candidate,
}


def function_sources(source: Source, folder: Path) -> list[str]:
    """The code of the user's functions that a source calls, and a hash of what they read."""
    references = [*chain.from_iterable(source.converters.values()), source.filters.function]
    references.append(source.transform)
    functions = [name for name in references if name and name not in CONVERTERS]
    return code_and_dependencies(functions, source.depends_on, folder)


def outside(bounds: Bounds, value: Any) -> Any:
    """Whether a number, or each of an array of them, is out of bounds."""
    return (value < bounds.min) | (value > bounds.max if bounds.max is not None else False)


class Rules:
    """Its methods raise `Rejected` for a row that is to be left out."""

    def __init__(self, source: Source, folder: Path, repairs: Counter[str]) -> None:
        self._repairs = repairs
        self._filters = filters = source.filters
        self._columns = ColumnFilters(filters, exclusion_lists(filters, folder))
        self._filtered_on, self._annotated = filters.columns(), bool(source.annotate)
        self._optional = {*filters.exclude_from, *(() if source.annotate else filters.exclude)}
        self._asks_for_a_turn = source.format == "prompt"
        self._is_a_side = source.makes_pairs
        self._fields = source.kept_fields()
        self._laid_out = sorted(source.layout.columns()) if source.layout else []
        self._converters = [
            (column, name, CONVERTERS.get(name) or load_function(name, folder))
            for column, names in source.converters.items()
            for name in names
        ]
        self._function = filters.function and load_function(filters.function, folder)
        self._reasoning = source if source.split_thinking or source.drop_reasoning else None
        changes = self._fields or self._converters or self._reasoning
        self.active = bool(changes or filters != type(filters)())

    def before(self, record: Record, original: Record | None = None) -> None:
        """Filter on the row's own values. A `transform` cannot hide a listed one of `original`."""
        self._repairs[Repair.FILTER_COLUMN_MISSING] += not self._optional <= record.keys()
        self._by_columns(record, complete=not self._annotated)
        if original:
            self._columns.refuse_listed(original)
        if self._function and not _call(str(self._filters.function), self._function, dict(record)):
            raise filtered("function", str(self._filters.function))

    def reason_for_broken(self, fault: Rejected, columns: Record) -> Rejected:
        """A broken row that a filter leaves out anyway counts as filtered, and not as a fault."""
        try:
            with suppress(AmbiguousDate):
                self._by_columns(columns, complete=False)
        except Rejected as rejected:
            if rejected.reason is Reason.FILTERED:
                return rejected.with_traceback(None)
        unknown = any(is_blank(columns.get(column)) for column in self._filters.exclude_from)
        if not unknown or fault.reason in ON_PURPOSE:
            return fault
        return Rejected(fault.reason, "nothing of it is quoted, since `exclude_from` may list it")

    def _by_columns(self, record: Record, *, complete: bool) -> None:
        for column in self._filtered_on:
            self._repairs[FILTERED_ON + column] += column in record
        self._columns.apply(record, complete=complete)

    def converted(self, record: Record) -> Record:
        for column, name, convert in self._converters:
            if record.get(column) is not None:
                record = record | {column: _call(name, convert, record[column])}
                if record[column] is None:
                    why = f"{name} returned None for `{column}`"
                    raise Rejected(Reason.FILTERED, Cause(note=why, key=f"converters.{column}"))
        return record

    def after(self, record: Record, conversation: Conversation) -> None:
        """Attach the columns that later stages read, and filter on what this row must not say."""
        if self._reasoning:
            rework_reasoning(conversation, self._reasoning)
        if self._fields:
            kept = {name: record[name] for name in self._fields if name in record}
            conversation.fields = checked_depth(kept)
        patterns = self._filters.drop_matching
        if patterns and (pattern := _matching(patterns, self._texts(conversation))):
            raise filtered("drop_matching", pattern)

    def on_whole_chat(self, conversation: Conversation) -> None:
        """The filters that a row of a chain passes or fails together with its ancestors."""
        filters = self._filters
        if self._is_a_side:
            conversation.answer_at = conversation.prompt_length()
            if not 0 < conversation.answer_at < len(conversation.messages):
                raise Rejected(Reason.INVALID_PAIR, "`rank` needs a prompt and a trained answer")
        if filters.turns:
            turns = sum(message.role == "assistant" for message in conversation.messages)
            turns += self._asks_for_a_turn
            if outside(filters.turns, turns):
                cause = Cause("turns: {length} is out of bounds", length=turns, key="filters.turns")
                raise Rejected(Reason.FILTERED, cause)
        if filters.images and outside(filters.images, images := len(conversation.images())):
            cause = Cause("images: {length} is out of bounds", length=images, key="filters.images")
            raise Rejected(Reason.FILTERED, cause)
        if filters.keep_matching and not _matching(
            filters.keep_matching, self._texts(conversation)
        ):
            raise filtered("keep_matching", "no pattern matches")

    def _texts(self, conversation: Conversation) -> list[str]:
        """All that a layout or a template may write of it."""
        messages = conversation.messages + (conversation.rejected or [])
        fields, arguments = conversation.fields or {}, conversation.template_arguments or {}
        tools = [tool["function"] for tool in conversation.tools or ()]
        calls = [call["arguments"] for message in messages for call in message.tool_calls or ()]
        written = [*(fields.get(name) for name in self._laid_out), *arguments.values(), *tools]
        texts = [text for message in messages for text in message.texts()]
        texts += [v if isinstance(v, str) else as_json(v) for v in written if v is not None]
        return texts + list(strings_in([tools, calls]))  # JSON hides quotes and line breaks.


def _matching(patterns: tuple[str, ...], texts: list[str]) -> str | None:
    return next((pattern for pattern in patterns if _found(pattern, texts)), None)


@time_limited("the pattern `{pattern}`")
def _found(pattern: str, texts: list[str]) -> bool:
    return any(re.search(pattern, text) for text in texts)


@time_limited("`{name}`")
def _call(name: str, function: Callable[[Any], Any], value: Any) -> Any:
    try:
        return function(value)
    except (Exception, SystemExit) as error:
        raise Rejected(Reason.FUNCTION_ERROR, f"{name} raised {excerpt(error, 200)}") from None
