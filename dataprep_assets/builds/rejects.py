"""`rejected.jsonl`: every row or example that was left out, and why."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from dataprep_assets.cache.store import Shard, Store
from dataprep_assets.selection.example_pool import ExamplePool, ShardGroup

_KEYS = ("row", "record", "part", "reason", "detail", "cause")
_Line = dict[str, Any]


def rejects(
    store: Store, groups: Sequence[ShardGroup], pool: ExamplePool | None
) -> Iterator[dict[str, Any]]:
    """Everything that was left out so far, in the order of the files."""
    for number, group in enumerate(groups):
        lines = list(_stored(store, group.conversations, group))
        lines += _stored(store, group.tokens, group) if group.tokens else ()
        lines += _removed(pool, number) if pool else ()
        for line in sorted(lines, key=itemgetter("row", "part")):
            file, line["row"] = group.origins.at(line["row"])
            yield {"source": group.source, "file": file} | line


def _stored(store: Store, shard: Shard, group: ShardGroup) -> Iterator[_Line]:
    """What an earlier stage rejected. A record's number is that of its first part."""
    table = store.read(shard)
    table = table.select([name for name in _KEYS if name in table.schema.names])
    for entry in table.filter(table["reason"].is_valid()).to_pylist():
        fields = orjson.loads(entry.pop("cause") or "{}")
        if "related_row" in fields:  # A shard does not know whose it is.
            file, _ = group.origins.at(entry["row"])
            fields = {"related_source": group.source, "related_file": file} | fields
        yield {"row": entry["row"], "part": entry.pop("record")} | entry | fields


def _removed(pool: ExamplePool, number: int) -> Iterator[_Line]:
    """What this stage removed from one group."""
    own = pool.span(number)
    for example in (own.start + np.flatnonzero(pool.removed_by[own] >= 0)).tolist():
        cause = pool.cause(example)
        yield {
            "row": int(pool.row[example]),
            "part": int(pool.part[example]),
            "reason": pool.removals[pool.removed_by[example]].reason.value,
            "detail": cause.detail + _what_became_of(pool, pool.gave_way_to[example]),
        } | cause.fields()


def _what_became_of(pool: ExamplePool, example: int) -> str:
    """Of the example that another gave way to, if it was removed in turn."""
    later, seen = [], set()
    while example >= 0 and pool.removed_by[example] >= 0 and example not in seen:
        seen.add(example)
        later.append(f", which is left out too: {pool.cause(example).detail}")
        example = pool.gave_way_to[example]
    return "".join(later)


def write_rejects(path: Path, entries: Iterator[dict[str, Any]]) -> dict[str, Counter[str]]:
    """Returns each source's count of lines by reason."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    with path.open("wb") as file:
        for entry in entries:
            counts[entry["source"]][entry["reason"]] += 1
            file.write(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE))
    return counts


def read_rejects(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:
        yield from map(orjson.loads, file)
