"""The check that nothing which matters was left unread."""

from dataprep_assets.checks.evidence import ShardEvidence
from dataprep_assets.checks.verdicts import OFFENDERS_SHOWN, Offender, Status, Verdict
from dataprep_assets.conversations.detection.unread_question import names, question_about
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.conversations.unread.findings import findings


def unread_data(evidence: ShardEvidence[ConversationsRecord]) -> Verdict:
    """No key that nothing read holds content, a flag that varies, a mask, a split or a failure."""
    record, source = evidence.record, evidence.source
    found = [(file, f) for file, unread in record.unread.items() for f in findings(unread, source)]
    if not found:
        return Verdict(status=Status.PASS, summary="no unread key looks as if it matters", value=0)
    offenders: dict[str, Offender] = {}
    for file, finding in found:
        offender = Offender(file=file, row=finding.sighting.row, detail=str(finding))
        offenders.setdefault(finding.key.label, offender)
    advice = str(question_about([finding for _, finding in found], source))
    mapped = {file for file, finding in found if "columns" in finding.key.mapping}
    if mapped and len(mapped) < len(record.formats):
        advice += " Files that lack a column under `columns` need a source of their own."
    keys = names(finding.key for _, finding in found)
    return Verdict(
        status=Status.FAIL,
        summary=f"nothing reads {keys}, which could change what is trained",
        value=len(offenders),
        count=len(offenders),
        offenders=list(offenders.values())[:OFFENDERS_SHOWN],
        advice=advice,
    )
