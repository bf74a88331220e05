"""The check that a source's images are large enough to show something."""

import numpy as np
import pyarrow as pa

from dataprep_assets.cache.arrow import Flags, to_numpy
from dataprep_assets.checks.evidence import ShardEvidence
from dataprep_assets.checks.shards import tally_rows
from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.images.references import references_in

LEAST_SIDE = 16
"""About one patch of a vision encoder."""


def tiny_images(evidence: ShardEvidence[ConversationsRecord]) -> Verdict | None:
    """Rows with an image under 16 pixels on a side, which is often a failed download."""
    if not evidence.record.images:
        return None
    tally = tally_rows(evidence, has_tiny_image, lambda row: "it has such an image")
    if not (count := tally.counts.total()):
        return Verdict(status=Status.PASS, summary="no image is tiny", value=0)
    summary = f"{count:,} rows have an image under {LEAST_SIDE} pixels on a side"
    advice = "They are trained. A processor may spend as many tokens on one as on a photo."
    return tally.located(Verdict(status=Status.WARN, summary=summary, value=count, advice=advice))


def has_tiny_image(table: pa.Table) -> Flags:
    """For each row of a shard of conversations."""
    images, rows = references_in(table)
    sides = np.minimum(*(to_numpy(images.field(name)) for name in ("width", "height")))
    return np.isin(np.arange(len(table)), rows[sides < LEAST_SIDE])
