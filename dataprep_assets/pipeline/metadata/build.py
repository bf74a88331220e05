"""The metadata of `training_set`: counts, the funnel and the mixture."""

from collections import Counter

from dataprep_assets.builds.manifest import Amount, Manifest
from dataprep_assets.pipeline.metadata.charts import as_image, funnel
from dataprep_assets.pipeline.metadata.findings import findings_metadata
from dataprep_assets.pipeline.metadata.values import (
    Markdown,
    Metadata,
    Table,
    TableShape,
    totals_by_code,
)
from dataprep_assets.reasons import MALFORMED, Reason


def build_metadata(manifest: Manifest) -> Metadata:
    sources, splits = manifest.sources, manifest.splits
    rejected = sum((Counter(counts.rejected) for counts in sources.values()), Counter[str]())
    repairs = sum((Counter(counts.repairs) for counts in sources.values()), Counter[str]())
    read = sum(counts.rows_read for counts in sources.values())
    kept = sum(counts.rows_kept for counts in sources.values())
    train = splits["train"]
    mixture = [
        {
            "source": name,
            "rows_read": counts.rows_read,
            "rows_kept": counts.rows_kept,
            "share_of_examples": f"{own.examples / max(train.examples, 1):.1%}",
            "share_of_trained_tokens": f"{own.trained_tokens / max(train.trained_tokens, 1):.1%}",
            "share_asked": f"{counts.share_asked:.1%}" if counts.share_asked else "",
        }
        for name, counts in sources.items()
        for own in [counts.splits.get("train") or Amount()]
    ]
    return {
        "shape": TableShape(sum(split.rows for split in splits.values()), manifest.columns),
        "build": manifest.id,
        "kind": manifest.kind,
        "rows_read": read,
        "rows_kept": kept,
        **{f"{name}_rows": split.rows for name, split in splits.items()},
        "tokens": sum(split.tokens for split in splits.values()),
        "trained_tokens": sum(split.trained_tokens for split in splits.values()),
        "funnel": Markdown(
            as_image("From rows read to rows kept", funnel(_steps(read, rejected, kept)))
        ),
        "engines": ", ".join(manifest.engines),
        "mixture": Table(mixture),
        **totals_by_code("rejected", rejected),
        **totals_by_code("repairs", repairs),
        **findings_metadata([counts.findings for counts in sources.values()]),
    }


def _steps(read: int, rejected: Counter[str], kept: int) -> dict[str, int]:
    """Rows left after each kind of loss.

    Rejects are counted by example. Where a row yields several and loses only some, they do not
    subtract from rows, and the losses are shown by themselves.
    """
    losses = Counter[str]()
    for reason in Reason:
        losses["malformed" if reason in MALFORMED else reason.value] += rejected[reason]
    steps, left = {"rows read": read}, read
    for name, count in (+losses).items():
        left -= count
        if read - losses.total() == kept:
            steps[f"without {name}"] = left
        else:
            steps[f"examples lost: {name}"] = count
    return steps | {"rows kept": kept}
