"""The check on a build that has an export for a hosted API."""

from dataprep_assets.builds.exports import EXPORTS
from dataprep_assets.checks.build import removal_rate
from dataprep_assets.checks.evidence import BuildEvidence
from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.reasons import Reason


def exportable_rows(evidence: BuildEvidence) -> Verdict:
    """Rows that an export cannot express. They are left out of the whole build."""
    advice = "They are left out. To train on them elsewhere, give that export a recipe of its own."
    what = "cannot be exported"
    verdict = removal_rate(evidence, "exportable_rows", {Reason.NOT_EXPORTABLE}, what, advice)
    folder = evidence.folder / "exports"
    if not (
        doubts := [d for name in evidence.recipe.exports for d in EXPORTS[name].doubts(folder)]
    ):
        return verdict
    status = Status.WARN if verdict.status is Status.PASS else verdict.status
    summary = "; ".join([verdict.summary, *doubts])
    return verdict.model_copy(update={"status": status, "summary": summary})
