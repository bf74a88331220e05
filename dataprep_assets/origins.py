"""The files that the numbers in a shard's `row` column stand for."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROW_BITS = 31
MOST_FILES = 256
"""With 24 bits for a record or a part, a number then still fits into 63."""
_ROW = (1 << ROW_BITS) - 1
_Ints = NDArray[np.signedinteger[Any]]


def number_of(position: int, row: int = 0) -> int:
    """That of a row in the file at some position. In the first file, it is the row itself."""
    return position << ROW_BITS | row


def files_and_rows(numbers: _Ints) -> tuple[_Ints, _Ints]:
    """For each number, the position of its file and its row there."""
    return numbers >> ROW_BITS, numbers & _ROW


def file_spans(numbers: _Ints) -> Iterator[tuple[int, int, int]]:
    """For each file among some ascending numbers: its position, its first row and its last."""
    positions, rows = files_and_rows(numbers)
    for start, end in pairwise(np.flatnonzero(np.diff(positions, prepend=-1, append=-1))):
        yield int(positions[start]), int(rows[start]), int(rows[end - 1])


@dataclass(frozen=True)
class Origins:
    """The files of one task, which have one format. Their names are in no shard and no key.

    Small files share shards, whose tables are joined on `row` all the same. So that column holds
    the file's position above the row, and whatever is shown to people goes through `at`:

        Origins(("a.jsonl", "b.jsonl")).at(number_of(1, 7)) == ("b.jsonl", 7)
    """

    files: tuple[str, ...]

    @property
    def label(self) -> str:
        first, *others = self.files
        return f"{first} to {others[-1]}" if others else first

    def at(self, number: int) -> tuple[str, int]:
        return self.files[int(number) >> ROW_BITS], int(number) & _ROW

    def place(self, first: int, last: int | None = None) -> str:
        """`a.jsonl, row 3`, or the rows from one to another."""
        (file, row), (other, end) = self.at(first), self.at(last or first)
        if file != other:
            return f"{file}, row {row} to {other}, row {end}"
        return f"{file}, row {row}" if row == end else f"{file}, rows {row} to {end}"

    def counts(self, numbers: _Ints) -> dict[str, int]:
        """How many of them each file has, if it has any."""
        counts = np.bincount(numbers >> ROW_BITS).tolist()
        return {file: count for file, count in zip(self.files, counts, strict=False) if count}
