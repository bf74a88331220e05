"""`redact`: replacing values in a shard of conversations, before it is ever written."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dataprep_assets.cache.store import Store
from dataprep_assets.conversations.model import Conversation, as_json, from_table, to_table
from dataprep_assets.conversations.shard_texts import CODES, texts_of
from dataprep_assets.errors import DataprepError
from dataprep_assets.reasons import Rejected, Repair
from dataprep_assets.recipe.source import Source
from dataprep_assets.screening.model import Detector, Screen
from dataprep_assets.screening.redaction import Redactor, edited, moved
from dataprep_assets.screening.sensitive_values import SCREEN_OF, detectors_of
from dataprep_assets.screening.texts import candidates
from dataprep_assets.sources.model import SourceFile

REDACTED = pa.field("redacted", pa.list_(pa.struct({"kind": pa.string(), "message": pa.int32()})))
"""The column that a redacted source's shards gain: an entry for each value that was replaced."""
_COUNTED_AS = {
    Screen.SECRETS: Repair.SECRET_REDACTED,
    Screen.PERSONAL_DATA: Repair.PERSONAL_DATA_REDACTED,
}

Row = dict[str, Any]


def redaction_settings(source: Source) -> tuple[list[str], list[str], list[str]]:
    """The screens to redact, the kept columns that tell rows apart, and the values to leave.

    If every customer's address in `split_by` became `[EMAIL_1]`, they would all be one customer.
    """
    screens, shown = source.screen.redacted, source.layout.columns() if source.layout else ()
    grouping = dict.fromkeys((source.split_by, source.cap_per))
    hashed = [name for name in grouping if name and name not in shown]
    return (screens, hashed, sorted(source.screen.allowed)) if screens else ([], [], [])


@contextmanager
def reading_originals(source: Source, files: Iterable[SourceFile], store: Store) -> Iterator[None]:
    """No error keeps what the source hides, and no downloaded copy what it redacts."""
    try:
        yield
    except DataprepError as error:
        error.masked = source.screen.masked
        raise error from None  # A worker's traceback has the whole message.
    finally:
        for file in files if source.screen.redacted else ():
            if file.path.parent == store.folder:
                file.path.unlink(missing_ok=True)


def redact_shard(table: pa.Table, source: Source, repairs: Counter[str]) -> pa.Table:
    """The shard with a placeholder for each value that its source redacts, in all of its text."""
    screens, grouping, _ = redaction_settings(source)
    if not screens:
        return table
    allowed = source.screen.allowed
    texts = texts_of(table)
    suspects: dict[int, dict[str, list[Detector]]] = defaultdict(dict)
    for index, detectors in candidates(texts, detectors_of(screens)).items():
        suspects[int(texts.rows[index])][texts.values[index].as_py()] = detectors
    positions = np.array(sorted(suspects), np.int64)
    rows = table.take(positions).to_pylist()
    for position, row in zip(positions.tolist(), rows, strict=True):
        row[REDACTED.name] = _redact_row(row, suspects[position], screens, grouping, allowed)
        repairs.update(_COUNTED_AS[SCREEN_OF[each["kind"]]] for each in row[REDACTED.name])
    table = table.append_column(REDACTED, pa.nulls(len(table), REDACTED.type))
    order = np.arange(len(table))
    order[positions] = len(table) + np.arange(len(rows))
    both = pa.concat_tables([table, pa.Table.from_pylist(rows, table.schema)])
    return both.take(order).combine_chunks()


def redact(result: Conversation | Rejected, source: Source) -> Conversation | Rejected:
    """One row as a shard would store it."""
    if not source.screen.redacted:
        return result
    table = redact_shard(to_table([1], [result]), source, Counter())
    if isinstance(result, Rejected):
        return Rejected(result.reason, table["detail"][0].as_py())
    return replace(next(from_table(table))[1], record=result.record, records=result.records)


def _redact_row(
    row: Row,
    suspects: dict[str, list[Detector]],
    screens: Collection[str],
    grouping: Collection[str],
    allowed: frozenset[str],
) -> list[Row]:
    fields = json.loads(row["fields"]) if row["fields"] and grouping else {}
    groups = {name: as_json({name: fields[name]}) for name in grouping if name in fields}
    cells = list(_cells(row))
    redactor = Redactor(
        {holder[name]: suspects.get(holder[name], []) for holder, name, _ in cells}
        | {text: detectors_of(screens) for text in groups.values()},
        allowed,
    )
    redacted = []
    for holder, name, message in cells if redactor.found_any else ():
        edits = redactor.edits(holder[name])
        holder[name] = edited(holder[name], edits)
        if name == "content" and holder["untrained"]:
            holder["untrained"] = [moved(span, edits) for span in holder["untrained"]]
        redacted += [{"kind": edit.kind, "message": message} for edit in edits]
    if groups and redacted:
        fields = json.loads(row["fields"])
        for text in groups.values():
            fields |= json.loads(edited(text, redactor.edits(text, across_rows=True)))
        row["fields"] = as_json(fields)
    return [] if row["reason"] else redacted


def _cells(row: Row) -> Iterator[tuple[Row, str, int | None]]:
    """Where each text of a row is held, and the number of its message.

    The tools come first, so that their placeholders stay the same as a logged chat grows.
    """
    if row["tools"]:
        yield row, "tools", None
    messages = row["messages"] + row["rejected"]
    for number, holder in [*enumerate(messages), (None, row)]:
        for name, value in holder.items():
            if isinstance(value, str) and name not in (*CODES, "tools"):
                yield holder, name, number
