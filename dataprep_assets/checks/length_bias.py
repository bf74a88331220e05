"""The check on whether preference pairs could be told apart by length alone."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.cache.arrow import Ints, flat, offsets_of, to_numpy
from dataprep_assets.checks.evidence import ShardEvidence
from dataprep_assets.checks.verdicts import Verdict, rate
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.recipe.shared import Thresholds

FEWEST_PAIRS = 20
"""Fewer could all lean one way by chance, so their share is reported but not judged."""


def length_bias(evidence: ShardEvidence[ConversationsRecord]) -> Verdict | None:
    """Pairs whose chosen answer is simply the longer one."""
    tables = (table for _, table in evidence.record.tables(evidence.store))
    return bias_in(tables, evidence.source.checks.length_bias)


def bias_in(conversations: Iterable[pa.Table], thresholds: Thresholds) -> Verdict | None:
    longer = pairs = 0
    for table in conversations:
        if (paired := to_numpy(pc.list_value_length(table["rejected"])) > 0).any():
            chosen = _characters(table["messages"], to_numpy(table["answer_at"].fill_null(0)))
            longer += int(np.count_nonzero((chosen > _characters(table["rejected"], 0))[paired]))
            pairs += int(np.count_nonzero(paired))
    if not pairs:
        return None
    thresholds = thresholds if pairs >= FEWEST_PAIRS else Thresholds()
    advice = (
        "A model can fit these pairs by writing more, rather than better. Add pairs whose shorter "
        "answer is chosen, or train with a loss that is normalized by length."
    )
    return rate(longer, pairs, thresholds, "choose the longer answer", advice)


def _characters(messages: pa.ChunkedArray, first: Ints | int) -> Ints:
    """The length of each row's text, reasoning and calls, from its message `first` on."""
    lists = flat(messages)
    texts = (lists.values.field(name) for name in ("content", "reasoning", "tool_calls"))
    before = offsets_of(sum(to_numpy(pc.utf8_length(text).fill_null(0)) for text in texts))
    offsets = to_numpy(lists.offsets)
    return np.asarray(before[offsets[1:]] - before[offsets[:-1] + first])
