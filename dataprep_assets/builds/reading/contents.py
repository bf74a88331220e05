"""The token ids or messages of a build's examples, by their position in the provenance."""

import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from dataprep_assets.annotations.hashing import Hashes
from dataprep_assets.builds.kinds import kind_of
from dataprep_assets.builds.kinds.base import WrittenTokens
from dataprep_assets.builds.kinds.tokenized import MASKED
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.builds.reading.location import Location
from dataprep_assets.builds.reading.search import TokenSearch, holds_text
from dataprep_assets.cache.arrow import Flags, Ints, binary_buffers, offsets_of
from dataprep_assets.cache.store import ArrowFile
from dataprep_assets.errors import DataprepError
from dataprep_assets.tokenization.vocabulary import spellings

_TOKENIZER = "tokenizer/tokenizer.json"
_THREADS = 4


def trained_flags(tokens: WrittenTokens) -> Flags:
    """For each token, whether the loss falls on it. An example's first is never predicted."""
    trained = tokens.labels != MASKED
    trained[tokens.examples[:-1]] = False
    return np.asarray(trained)


def hashed(values: Iterable[bytes]) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, values), np.uint64)


@lru_cache(maxsize=2)
def _spellings_and_added_ids(tokenizer: bytes) -> tuple[pa.BinaryArray, Ints]:
    """Kept, since a recipe's builds mostly share one tokenizer."""
    pipeline = orjson.loads(tokenizer)
    added = np.array([token["id"] for token in pipeline["added_tokens"]], np.int64)
    return spellings(pipeline), added


class Contents:
    def __init__(self, location: Location, manifest: Manifest) -> None:
        self._location, self._manifest = location, manifest
        self._kind = kind_of(manifest)
        self.tokenized = self._kind.tokenized
        """Whether the examples are ids. Else they are messages, which the trainer renders."""

    @cached_property
    def _tokenizer(self) -> tuple[pa.BinaryArray, Ints]:
        with self._location.reading(_TOKENIZER):
            return _spellings_and_added_ids(self._location.buffer(_TOKENIZER).to_pybytes())

    @property
    def spellings(self) -> pa.BinaryArray:
        """The bytes that each id stands for."""
        return self._tokenizer[0]

    @property
    def added_ids(self) -> Ints:
        """The ids of markers and other tokens that were added to the vocabulary."""
        return self._tokenizer[1]

    def text(self, ids: Any) -> str:
        _, data = binary_buffers(self.spellings.take(pa.array(ids, pa.int32())))
        return data.tobytes().decode(errors="replace")

    def table(self, file: ArrowFile) -> pa.Table:
        with self._location.reading(file.name):
            table = pa.ipc.open_stream(self._location.buffer(file.name)).read_all()
            if table.num_rows != file.rows:
                raise ValueError(f"it holds {table.num_rows} rows of the {file.rows} written")
        return table

    def measured(self, measure: Callable[[pa.RecordBatch], NDArray[Any]]) -> NDArray[Any]:
        """A value for every example. Few files are open at a time, whatever the build's size."""

        def of_file(file: ArrowFile) -> NDArray[Any]:
            with self._location.reading(file.name):
                return np.concatenate([measure(batch) for batch in self.table(file).to_batches()])

        files = [file for split in self._manifest.splits.values() for file in split.data]
        with ThreadPoolExecutor(_THREADS) as threads:
            values = np.concatenate(list(threads.map(of_file, files)))
        if len(values) != sum(split.examples for split in self._manifest.splits.values()):
            raise DataprepError(
                f"{self._location.label} holds other examples than its manifest says."
            )
        return np.asarray(values)

    def measured_tokens(self, measure: Callable[[WrittenTokens], NDArray[Any]]) -> NDArray[Any]:
        def of_batch(batch: pa.RecordBatch) -> NDArray[Any]:
            tokens = self._kind.tokens(batch)
            assert tokens
            return measure(tokens)

        return self.measured(of_batch)

    def holding(self, text: str) -> Flags:
        """Which examples have a text, in any case."""
        if not self.tokenized:
            return self.measured(lambda b: np.any([holds_text(c, text) for c in b.columns], 0))
        search = TokenSearch(text, self.spellings)
        return self.measured_tokens(lambda tokens: search(tokens.ids, tokens.examples))

    @cached_property
    def trained_counts(self) -> Ints:
        return self.measured_tokens(
            lambda own: np.add.reduceat(trained_flags(own), own.examples[:-1], dtype=np.int32)
        )

    @cached_property
    def hashes(self) -> Hashes:
        """For each example, a hash of its ids and which of them are trained, or of its messages."""

        def of_tokens(tokens: WrittenTokens) -> Hashes:
            ids, trained = tokens.ids, trained_flags(tokens)
            edges = pairwise(tokens.examples.tolist())
            return hashed(ids[a:b].tobytes() + trained[a:b].tobytes() for a, b in edges)

        def of_images(batch: pa.RecordBatch) -> Hashes:
            files = (b"".join(own.values.field("bytes").to_pylist()) for own in batch["images"])
            return hashed(files) ^ hashed([b""])  # A row without any is as in a build of text.

        if self._manifest.has_images:
            return np.asarray(self.measured_tokens(of_tokens) ^ self.measured(of_images), np.uint64)
        if self.tokenized:
            return self.measured_tokens(of_tokens)
        return self.measured(lambda batch: hashed(repr(r).encode() for r in batch.to_pylist()))

    def read(self, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The columns of some examples, each given by its `split`, `index`, `offset` and `length`.

        An example is cut out of its pack, and JSON is parsed.
        """
        found: dict[int, dict[str, Any]] = {}
        for (split, number), places in groupby(sorted(self._places(entries)), lambda p: p[:2]):
            table = self.table(self._manifest.splits[split].data[number])
            for *_, index, position in places:
                found[position] = self._example(table.slice(index, 1), entries[position])
        return [found[position] for position in range(len(entries))]

    def _places(self, entries: list[dict[str, Any]]) -> Iterator[tuple[str, int, int, int]]:
        splits = self._manifest.splits.items()
        starts = {name: offsets_of([file.rows for file in own.data]) for name, own in splits}
        for position, entry in enumerate(entries):
            own = starts[entry["split"]]
            number = int(own.searchsorted(entry["index"], "right")) - 1
            yield entry["split"], number, int(entry["index"] - own[number]), position

    def _example(self, row: pa.Table, entry: dict[str, Any]) -> dict[str, Any]:
        if not self.tokenized:
            return {
                field.name: _parsed(row[field.name][0].as_py(), field.type) for field in row.schema
            }
        own = slice(entry["offset"], entry["offset"] + entry["length"])
        names = [name for name in row.column_names if name not in ("seq_lengths", "images")]
        example = {name: row[name][0].values[own].to_numpy().copy() for name in names}
        if self._manifest.has_images:
            example["images"] = [image["bytes"] for image in row["images"][0].as_py()]
        return example


def _parsed(value: Any, kind: pa.DataType) -> Any:
    if value is not None and kind == pa.list_(pa.json_()):
        return [json.loads(item) for item in value]
    return json.loads(value) if value is not None and kind == pa.json_() else value
