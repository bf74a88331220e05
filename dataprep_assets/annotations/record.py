"""The records of `<name>_annotations` and `<name>_evaluation` assets."""

from collections.abc import Iterator

import pyarrow as pa
from pydantic import BaseModel

from dataprep_assets.cache.records import ShardedRecord
from dataprep_assets.cache.store import Shard, Store
from dataprep_assets.origins import Origins
from dataprep_assets.sources.model import SourceRecord


class AnnotationsRecord(ShardedRecord, frozen=True):
    """It has one output for each shard of conversations, with one shard for each annotator."""

    annotators: list[str]
    columns: list[str] = []
    """Those that the user's `annotate` function returned."""
    findings: dict[str, dict[str, int]] = {}
    """For each screen that found something, its rows by action."""
    valid_rows: dict[str, int] = {}
    """For each file, the conversations that were not rejected before."""

    def by_annotator(self) -> list[dict[str, Shard]]:
        return [dict(zip(self.annotators, output.shards, strict=True)) for output in self.outputs]

    def tables_of(self, annotator: str, store: Store) -> Iterator[tuple[Origins, pa.Table]]:
        at = self.annotators.index(annotator)
        return ((output.origins, store.read(output.shards[at])) for output in self.outputs)


class NgramIndex(BaseModel, frozen=True):
    """One evaluation file's distinct n-grams, in order, each with the first row that has it."""

    shard: Shard
    ngram: int


class EvaluationRecord(SourceRecord, frozen=True):
    indexes: list[NgramIndex] = []
    """One for each file, unless there are problems."""
