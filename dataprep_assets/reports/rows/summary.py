"""A run's summary: its losses by reason, its mixture, and its histograms."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from dataprep_assets.builds.manifest import Amount
from dataprep_assets.pipeline.metadata.charts import Bin, binned, length_bins
from dataprep_assets.reasons import ON_PURPOSE, Reason
from dataprep_assets.reports.rows.run import Run


@dataclass(frozen=True)
class Loss:
    reason: str
    rows: int
    left: int
    on_purpose: bool


@dataclass(frozen=True)
class Share:
    source: str
    rows_read: int
    rows_left: int
    examples: float | None
    trained_tokens: float | None
    """Both are shares of the train split, which a blocked run does not have."""
    asked: float | None


@dataclass(frozen=True)
class Summary:
    rows_read: int
    rows_left: int
    losses: list[Loss]
    mixture: list[Share]
    lengths: list[Bin]
    trained_percents: list[Bin]
    findings: dict[str, int]
    """Rows, by screen."""


def summary_of(run: Run) -> Summary:
    entries, losses = run.entries, []
    read = left = int(entries.starts_row.sum())
    known = [reason.value for reason in Reason]
    for reason in dict.fromkeys([*known, *entries.values("reason")]):
        if rows := int(np.count_nonzero(run.lost & entries.among("reason", reason))):
            left -= rows
            losses.append(Loss(reason, rows, left, reason in ON_PURPOSE))
    lengths, percents = (
        np.bincount(v[entries.distinct & (v >= 0)]) for v in (run.sizes.uncut, run.trained_percent)
    )
    screens = sorted(pc.unique(run.findings["screen"]).to_pylist())
    found = {s: entries.named_by(run.findings.filter(pc.field("screen") == s)) for s in screens}
    trains = (run.trained > 0).any()  # Prompts have no trained token.
    return Summary(
        rows_read=read,
        rows_left=left,
        losses=losses,
        mixture=[_share(run, source) for source in run.sources],
        lengths=length_bins(lengths, run.max_length),
        trained_percents=binned(percents, [*range(0, 100, 5), 101]) if trains else [],
        findings={screen: len(entries.first_of_rows(own)) for screen, own in found.items()},
    )


def _share(run: Run, source: str) -> Share:
    own = run.entries.among("source", source)
    read = int(np.count_nonzero(own & run.entries.starts_row))
    left = read - int(np.count_nonzero(own & run.lost))
    if not run.build:
        return Share(source, read, left, None, None, run.recipe.source(source).share)
    train, counts = run.build.manifest.splits["train"], run.build.manifest.sources[source]
    amount = counts.splits.get("train", Amount())
    trained = amount.trained_tokens / train.trained_tokens if train.trained_tokens else None
    return Share(source, read, left, amount.examples / train.examples, trained, counts.share_asked)
