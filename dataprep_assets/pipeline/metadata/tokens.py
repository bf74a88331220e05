"""The metadata of `<name>_tokens`: totals, samples and lengths."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from dataprep_assets.cache.arrow import Ints, to_numpy
from dataprep_assets.cache.store import Store
from dataprep_assets.pipeline.metadata.charts import as_image, histogram, length_bins, round_step
from dataprep_assets.pipeline.metadata.samples import SampledExample, marked_samples
from dataprep_assets.pipeline.metadata.values import (
    Markdown,
    Metadata,
    Table,
    TableShape,
    totals_by_code,
)
from dataprep_assets.tokenization.decoding import masked, segments
from dataprep_assets.tokenization.record import TokensRecord
from dataprep_assets.tokenization.token_table import SCHEMA
from dataprep_assets.tokenization.vocabulary import LoadedTokenizer, Vocabulary

_SAMPLES = 3


def token_counts(record: TokensRecord) -> Metadata:
    counts = record.counts
    return {
        "shape": TableShape.of(sum(shard.rows for _, shard in record.shards()), SCHEMA),
        "tokens": counts["tokens"],
        "trained_tokens": counts["trained_tokens"],
        "trained_share": round(counts["trained_tokens"] / max(counts["tokens"], 1), 4),
        "rows_tokenized": record.fresh_rows,
        "rows_reused": counts["rows"] - record.fresh_rows,
        "engines": ", ".join(record.engines),
        **totals_by_code("rejected", record.reasons),
        **totals_by_code("repairs", record.repairs),
    }


def token_samples(
    record: TokensRecord, store: Store, tokenizer: LoadedTokenizer, max_length: int
) -> Metadata:
    """What has to be read from the shards, and so needs them undamaged."""
    samples = list(islice(_samples(record, store, Vocabulary(store, tokenizer)), _SAMPLES))
    shown: Metadata = {"samples": Markdown(marked_samples(samples))} if samples else {}
    return shown | _lengths(_length_counts(record, store), max_length)


def _length_counts(record: TokensRecord, store: Store) -> Ints:
    """How many examples have each length. Its size does not grow with their number."""
    total = np.zeros(1, np.int64)
    for _, table in record.tables(store):
        counts = np.bincount(to_numpy(table["length"]), minlength=len(total))
        counts[: len(total)] += total
        total = counts
    total[0] = 0  # Rows that were rejected before they had a length.
    return total


def _lengths(counts: Ints, max_length: int) -> Metadata:
    within = counts.cumsum()
    if not (total := int(within[-1])):
        return {}
    longest = len(counts) - 1
    enough = within.searchsorted([share * total for share in (0.5, 0.75, 0.9, 0.99)]).tolist()
    steps = {length: round_step(length / 100) for length in enough}
    limits = {min(-(-length // step) * step, longest) for length, step in steps.items()}
    limits |= {max_length, longest}
    whole = {limit: int(within[min(limit, longest)]) for limit in sorted(limits)}
    chart = histogram(length_bins(counts, max_length), " tokens", max_length)
    return {
        "median_length": int(within.searchsorted(total / 2)),
        "longest": longest,
        "lengths": Markdown(as_image("Examples by their tokens before cutting", chart)),
        "other_limits": Table(
            [
                {"max_length": k, "kept_whole": n, "share": f"{n / total:.1%}"}
                for k, n in whole.items()
            ]
        ),
    }


def _samples(
    record: TokensRecord, store: Store, vocabulary: Vocabulary
) -> Iterator[SampledExample]:
    for origins, table in record.tables(store):
        for index in np.flatnonzero(to_numpy(table["reason"].is_null()))[:_SAMPLES].tolist():
            (example,) = table.slice(index, 1).to_pylist()
            runs = masked(segments(example, vocabulary))
            file, row = origins.at(example["row"])
            yield SampledExample(f"{file}:{row}", runs, example["trainer_columns"])
