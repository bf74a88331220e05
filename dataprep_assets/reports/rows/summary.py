"""A run's histograms and its mixture. Its rows are counted by the filters that list them."""

from dataclasses import dataclass

import numpy as np

from dataprep_assets.builds.manifest import Amount
from dataprep_assets.pipeline.metadata.charts import Bin, length_bins
from dataprep_assets.reports.rows.run import Run


@dataclass(frozen=True)
class Share:
    source: str
    examples: float | None
    trained_tokens: float | None
    """Both are shares of the train split, which a blocked run does not have."""
    asked: float | None


@dataclass(frozen=True)
class Summary:
    mixture: list[Share]
    lengths: list[Bin]
    trained_percents: list[Bin]


def summary_of(run: Run) -> Summary:
    lengths, percents = (
        np.bincount(values[run.entries.distinct & (values >= 0)])
        for values in (run.sizes.uncut, run.trained_percent)
    )
    trains = (run.trained > 0).any()  # Prompts have no trained token.
    return Summary(
        mixture=[_share(run, source) for source in run.sources],
        lengths=length_bins(lengths, run.max_length),
        trained_percents=length_bins(percents, 100) if trains else [],
    )


def _share(run: Run, source: str) -> Share:
    if not run.build:
        return Share(source, None, None, run.recipe.source(source).share)
    train, counts = run.build.manifest.splits["train"], run.build.manifest.sources[source]
    amount = counts.splits.get("train", Amount())
    trained = amount.trained_tokens / train.trained_tokens if train.trained_tokens else None
    return Share(source, amount.examples / train.examples, trained, counts.share_asked)
