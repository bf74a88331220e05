"""The check that a source's images are large enough to show something."""

import numpy as np
import pyarrow as pa

from dataprep_assets.cache.arrow import Flags, flat, to_numpy
from dataprep_assets.checks.evidence import ShardEvidence
from dataprep_assets.checks.shards import tally_rows
from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.conversations.record import ConversationsRecord

LEAST_SIDE = 16
"""About one patch of a vision encoder."""


def tiny_images(evidence: ShardEvidence[ConversationsRecord]) -> Verdict | None:
    """Rows with an image under 16 pixels on a side, which is often a failed download."""
    if not evidence.record.images:
        return None
    tally = tally_rows(evidence, _has_one, lambda row: "it has such an image")
    if not (count := tally.counts.total()):
        return Verdict(status=Status.PASS, summary="no image is tiny", value=0)
    summary = f"{count:,} rows have an image under {LEAST_SIDE} pixels on a side"
    advice = "They are trained. A processor may spend as many tokens on one as on a photo."
    return tally.located(Verdict(status=Status.WARN, summary=summary, value=count, advice=advice))


def _has_one(table: pa.Table) -> Flags:
    chats = flat(table["messages"])
    lists = chats.flatten().field("images")
    rows = to_numpy(chats.value_parent_indices())[to_numpy(lists.value_parent_indices())]
    sides = np.minimum(*(to_numpy(lists.flatten().field(name)) for name in ("width", "height")))
    return np.isin(np.arange(len(table)), rows[sides < LEAST_SIDE])
