"""`rank.keep: pairs`: two rows, each tokenized as one side of a pair, become that pair.

The chosen row's shards are written again with the other answer in its line. Whatever reads the
pool's shards afterwards sees ordinary preference data.
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from dataprep_assets.annotations.row_keys import RowKeys
from dataprep_assets.cache.arrow import Ints, to_numpy
from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.store import Receipt, Shard, Store
from dataprep_assets.conversations.model import as_json
from dataprep_assets.execution.tasks import Task
from dataprep_assets.selection.example_pool import ExamplePool

_Shards = tuple[Shard, Shard]
"""A group's conversations and its tokens, which have one line for each valid conversation."""


class Sides:
    def __init__(self, pool: ExamplePool) -> None:
        self._pool = pool
        self._table = cache(lambda number: pool.store.read(_shards(pool, number)[1]))

    def make_a_pair(self, chosen: int, rejected: int) -> bool:
        """Whether two examples have the same tokens up to their answers, and others after that."""
        (ids, start), (other, other_start) = self._tokens(chosen), self._tokens(rejected)
        return np.array_equal(ids[:start], other[:other_start]) and not np.array_equal(ids, other)

    def _tokens(self, example: int) -> tuple[Ints, int]:
        table, line = self._table(self._pool.group[example]), self._pool.index[example]
        return to_numpy(table["input_ids"][line].values), table["trained"][line][0].as_py()


def _shards(pool: ExamplePool, number: int) -> _Shards:
    group = pool.groups[number]
    assert group.tokens
    return group.conversations, group.tokens


def join_pairs(pool: ExamplePool, pairs: Mapping[int, int]) -> None:
    """`pairs` has the rejected example for each chosen one."""
    pool.pairs |= pairs
    lines: dict[int, dict[_Shards, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for chosen, rejected in sorted(pairs.items()):
        own = lines[int(pool.group[chosen])][_shards(pool, pool.group[rejected])]
        own.append((int(pool.index[chosen]), int(pool.index[rejected])))
    tasks = []
    for number, others in lines.items():
        shards = _shards(pool, number)
        read = [([s.checksum for s in some], at) for some, at in ((shards, []), *others.items())]
        key = cache_key(__name__, read)
        tasks.append(Task(pool.groups[number].origins.label, key, _write, (shards, dict(others))))
    receipts = pool.runner.cached("training set: pairing", tasks, Receipt)
    for number, receipt in zip(lines, receipts, strict=True):
        group = pool.groups[number]
        chats, tokens = (shard.at(group.conversations.row_offset) for shard in receipt.shards)
        pool.groups[number] = group.model_copy(update={"conversations": chats, "tokens": tokens})
    if RowKeys.name in pool.groups[0].annotations:  # A duplicate repeats both answers.
        pool.annotate(RowKeys)


def _write(
    store: Store, key: str, own: _Shards, others: dict[_Shards, list[tuple[int, int]]]
) -> Receipt:
    chats, tokens = map(store.read_verified, own)
    valid = np.flatnonzero(to_numpy(chats["reason"].is_null()))
    rejected = chats["rejected"].to_pylist()
    columns, lengths = tokens["trainer_columns"].to_pylist(), tokens["length"].to_pylist()
    for shards, pairs in others.items():
        lines, theirs = map(list, zip(*pairs, strict=True))
        their_chats, their_tokens = map(store.read_verified, shards)
        said = their_chats.take(np.flatnonzero(to_numpy(their_chats["reason"].is_null()))[theirs])
        sides = their_tokens.select(["trainer_columns", "length"]).take(theirs)
        for line, chat, side in zip(lines, said.to_pylist(), sides.to_pylist(), strict=True):
            rejected[valid[line]] = chat["messages"][chat["answer_at"] :]
            pair = json.loads(columns[line])
            del pair["label"]
            pair["chosen"] = pair.pop("completion")
            pair["rejected"] = json.loads(side["trainer_columns"])["completion"]
            columns[line], lengths[line] = as_json(pair), max(lengths[line], side["length"])
    tables = _with(chats, rejected=rejected), _with(tokens, trainer_columns=columns, length=lengths)
    offset = own[0].row_offset
    return Receipt(shards=[store.write(key, t, n, row_offset=offset) for n, t in enumerate(tables)])


def _with(table: pa.Table, **columns: list[Any]) -> pa.Table:
    return pa.table({name: table[name] for name in table.schema.names} | columns, table.schema)
