"""`annotate`: the columns that a user's own function gives each conversation."""

import copy
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import orjson
import pyarrow as pa
from pydantic import Field

from dataprep_assets.annotations.annotator import Annotator, ConversationShard
from dataprep_assets.annotations.findings import Findings
from dataprep_assets.annotations.ngrams import layout_columns
from dataprep_assets.annotations.saved_results import FILE_NAME, SavedResults
from dataprep_assets.cache.arrow import to_numpy
from dataprep_assets.conversations.messages.images import PLACEHOLDER
from dataprep_assets.conversations.model import IMAGE_MARK, Conversation, Message, as_json
from dataprep_assets.conversations.rules.column_filters import ColumnFilters, is_blank, naming_dates
from dataprep_assets.errors import DataprepError
from dataprep_assets.origins import Origins
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.functions import code_and_dependencies, load_function
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.secrets import first_line
from dataprep_assets.recipe.shared import Filters
from dataprep_assets.recipe.source import Source
from dataprep_assets.recipe.time_limit import Overdue, time_limited

BATCH_ROWS = 32
COLUMN = "column:"
"""Starts the table's name for each of the function's columns. They hold JSON."""

Row = dict[str, Any]


class UserFunction(Annotator, frozen=True):
    """Calls the function for the rows that it has no saved result for, and applies the filters.

    def score(rows):   # [{"messages": [{"role": "user", "content": "Hi"}, ...]}, ...]
        return [{"score": judge(row["messages"])} for row in rows]
    """

    name = "user_function"
    function: str
    code: list[str]
    """The text of its file, and a hash of each file in `depends_on`."""
    layout_columns: list[str]
    filters: Filters
    findings: Findings | None
    """The screens that are set to `drop`."""
    folder: Path = Field(exclude=True)

    @classmethod
    def for_source(cls, recipe: Recipe, source: Source) -> Self | None:
        if not source.annotate:
            return None
        return cls(
            function=source.annotate,
            code=code_and_dependencies([source.annotate], source.depends_on, recipe.folder),
            layout_columns=layout_columns(source),
            filters=source.filters,
            findings=Findings.for_source(recipe, source),
            folder=recipe.folder,
        )

    def annotate(self, shard: ConversationShard) -> pa.Table:
        rows = [function_input(chat, self.layout_columns) for chat in shard.conversations]
        identity = _sha256([self.function, self.code])
        keys = [_sha256([identity, row]) for row in rows]
        saved = SavedResults(shard.store.folder.with_name(FILE_NAME))
        results = saved.get(keys)
        entries = zip(keys, shard.rows.tolist(), rows, self._dropped(shard), strict=True)
        due: dict[str, tuple[int, Row]] = {}
        for key, number, row, dropped in entries:
            if key not in results and not dropped:
                due.setdefault(key, (number, row))
        waiting = list(due)
        for start in range(0, len(waiting), BATCH_ROWS):
            batch = waiting[start : start + BATCH_ROWS]
            columns = self._results(shard.origins, [due[key] for key in batch])
            results |= saved.add(dict(zip(batch, columns, strict=True)))
        given = (results.get(key, "{}") for key in keys)
        return self._table(shard, keys, list(map(json.loads, given)))

    def summary(self, source: Source, tables: Iterable[pa.Table]) -> dict[str, Any]:
        return {"columns": annotated_columns(tables)}

    def _dropped(self, shard: ConversationShard) -> list[bool]:
        """The function is not given these: it may send their secrets away, and cost money."""
        found = self.findings.drops(shard.table) if self.findings else set()
        return [at in found for at in to_numpy(shard.table["reason"].is_null()).nonzero()[0]]

    def _results(self, origins: Origins, batch: list[tuple[int, Row]]) -> list[str]:
        """The JSON of each row's columns."""
        first, last = batch[0][0], batch[-1][0]
        place = origins.place(first, last)
        function = load_function(self.function, self.folder)
        try:
            returned = _call(self.function, function, copy.deepcopy([row for _, row in batch]))
        except Overdue as overdue:
            raise overdue.at(first, last) from None
        except (Exception, SystemExit) as error:
            raise DataprepError(
                f"{place}: `{self.function}` raised {type(error).__name__}: {first_line(error)}. "
                "Its finished batches are saved, so the next run goes on from here."
            ) from None
        try:
            return _as_columns(returned, len(batch))
        except TypeError as error:
            raise DataprepError(f"{place}: `{self.function}` returned {error}.") from None

    def _table(self, shard: ConversationShard, keys: list[str], results: list[Row]) -> pa.Table:
        filters, faults = ColumnFilters(self.filters, {}), list[Rejected | None]()
        for chat, result, row in zip(shard.conversations, results, shard.rows, strict=True):
            if both := result.keys() & (own := chat.fields or {}):
                raise DataprepError(
                    f"{shard.origins.place(row)}: `{min(both)}` is a column of the row, and "
                    f"`{self.function}` returns it too. Give the function's column another name."
                )
            try:
                # The row's own values have passed already, and may have been redacted since.
                passed = [name for name, value in own.items() if not is_blank(value)]
                with naming_dates(f"{shard.origins.place(row)}: "):
                    filters.apply(result, complete=True, passed=passed)
                faults.append(None)
            except Rejected as rejected:
                faults.append(rejected.with_traceback(None))
        texts = {
            "key": keys,
            "left_out_as": [fault and fault.reason.value for fault in faults],
            "left_out_detail": [fault and fault.detail for fault in faults],
            "left_out_by": [fault and fault.cause.key for fault in faults],
        }
        for name in sorted({name for result in results for name in result}):
            values = (result.get(name) for result in results)
            texts[COLUMN + name] = [None if value is None else as_json(value) for value in values]
        arrays = {name: pa.array(values, pa.string()) for name, values in texts.items()}
        return pa.table({"row": shard.rows, **arrays})


def annotated_columns(tables: Iterable[pa.Table]) -> list[str]:
    """The names of the columns that the function returned for any row."""
    names = {name for table in tables for name in table.schema.names if name.startswith(COLUMN)}
    return sorted(name.removeprefix(COLUMN) for name in names)


def function_input(chat: Conversation, columns: list[str]) -> Row:
    """What the function is given of a row. Saved results are found by it, so it cannot change."""
    row: Row = {name: value for name, value in (chat.fields or {}).items() if name in columns}
    row["messages"] = [_message(message) for message in chat.messages]
    rejected = [_message(message) for message in chat.rejected or ()] or None
    return row | _filled(tools=chat.tools, rejected=rejected, label=chat.label)


def _message(message: Message) -> Row:
    calls = [
        {"type": "function", "function": {"name": call["name"], "arguments": call["arguments"]}}
        for call in message.tool_calls or ()
    ]
    more = _filled(reasoning_content=message.reasoning, tool_calls=calls or None, name=message.name)
    content = (
        message.content.replace(IMAGE_MARK, PLACEHOLDER) if message.images else message.content
    )
    return {"role": message.role, "content": content} | more


def _filled(**values: Any) -> Row:
    return {name: value for name, value in values.items() if value is not None}


def _sha256(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@time_limited("`{name}`", allowance=6)
def _call(name: str, function: Callable[[Any], Any], rows: list[Row]) -> Any:
    returned = function(rows)
    lazy = isinstance(returned, Iterable) and not isinstance(returned, Mapping | str)
    return list(returned) if lazy else returned


def _as_columns(returned: Any, count: int) -> list[str]:
    """Raises `TypeError` with what was returned instead. `None` gives a row no columns."""
    wanted = "It has to return one mapping for each row, such as {'score': 4}"
    if not isinstance(returned, list):
        raise TypeError(f"a {type(returned).__name__}. {wanted}, in a list")
    if len(returned) != count:
        raise TypeError(f"{len(returned)} results for {count} rows. {wanted}")
    texts = []
    for item in returned:
        columns = {} if item is None else item
        if not isinstance(columns, Mapping):
            raise TypeError(f"{excerpt(columns)} for a row. {wanted}")
        folded = {fold(str(name)): value for name, value in columns.items()}
        if len(folded) < len(columns):
            raise TypeError("two columns whose names differ only in case or spacing")
        try:
            texts.append(orjson.dumps(folded, default=_plain).decode())
        except TypeError:
            raise TypeError(f"a value that is not JSON, in {excerpt(folded)}") from None
    return texts


def _plain(value: Any) -> Any:
    """NumPy's and torch's numbers and arrays."""
    return value.tolist()
