"""The base of the kinds that store ids and labels."""

import numpy as np
import pyarrow as pa

from dataprep_assets.builds.example_batch import ExampleBatch
from dataprep_assets.builds.kinds.base import BuildKind, WrittenTokens
from dataprep_assets.cache.arrow import Ints, ragged
from dataprep_assets.conversations.model import Kind
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.tokenization.token_table import trained_mask

MASKED = -100
INT_LIST = pa.list_(pa.int32())
TOKEN_COLUMNS = {"input_ids": INT_LIST, "labels": INT_LIST}
SUPERVISED, TOKEN_TYPES = "supervised examples", "examples with token types"


class TokenizedKind(BuildKind):
    tokenized = True
    exports = BuildKind.exports | {"gemini"}

    def contents(self, recipe: Recipe, source: Source, rows: Kind) -> str | None:
        if rows is Kind.CHAT and source.layout and source.layout.token_types:
            return TOKEN_TYPES
        return SUPERVISED if rows in (Kind.CHAT, Kind.TEXT, Kind.SEGMENTS) else None

    def tokens(self, batch: pa.RecordBatch) -> WrittenTokens:
        labels, rows = ragged(batch["labels"])
        return WrittenTokens(ragged(batch["input_ids"])[0], labels, rows, rows)


def ids_and_labels(batch: ExampleBatch) -> tuple[Ints, Ints, Ints]:
    """Both end to end, and where each example starts."""
    ids, offsets = batch.gather("input_ids")
    edges, edge_offsets = batch.gather("trained")
    trained = trained_mask(edges + np.repeat(offsets[:-1], np.diff(edge_offsets)), len(ids))
    labels = np.full(len(ids), MASKED, np.int32)
    np.copyto(labels, ids, where=trained)  # Copies whole runs, which `np.where` does not.
    return ids, labels, offsets
