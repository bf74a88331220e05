"""The check that nothing which matters was left unread."""

from collections.abc import Iterable

from dataprep_assets.checks.evidence import ShardEvidence
from dataprep_assets.checks.verdicts import OFFENDERS_SHOWN, Offender, Status, Verdict
from dataprep_assets.conversations.detection.advice import as_setting, failure_filter, read_as
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.conversations.unread.judgement import Concern, Judgement, judgements
from dataprep_assets.conversations.unread.model import UnreadKey
from dataprep_assets.conversations.unread.value_kinds import ValueKind
from dataprep_assets.recipe.source import Source

_KEYS_NAMED = 3


def unread_data(evidence: ShardEvidence[ConversationsRecord]) -> Verdict:
    """No key that nothing read could change what is trained."""
    record = evidence.record
    found = [
        (file, finding)
        for file, unread in record.unread.items()
        for finding in judgements(unread, read_as(evidence.source, record.formats[file]))
    ]
    worst: dict[str, tuple[str, Judgement]] = {}
    for file, finding in sorted(found, key=lambda pair: -pair[1].concern):
        worst.setdefault(finding.key.label, (file, finding))
    if not worst:
        return Verdict(status=Status.PASS, summary="no unread key looks as if it matters", value=0)
    serious = [finding for _, finding in worst.values() if finding.concern is Concern.SERIOUS]
    named = serious or [finding for _, finding in worst.values()]
    names = ", ".join(f"`{finding.key.label}`" for finding in named[:_KEYS_NAMED])
    more = f" and {len(named) - _KEYS_NAMED} more" if len(named) > _KEYS_NAMED else ""
    failed = [finding.key for _, finding in found if finding.marks_failed_rows]
    effect = "could change what is trained" if serious else "may matter"
    return Verdict(
        status=Status.FAIL if serious else Status.WARN,
        summary=f"nothing reads {names}{more}, which {effect}",
        value=len(worst),
        count=len(worst),
        offenders=[
            Offender(file=file, row=finding.sighting.row, detail=str(finding))
            for file, finding in list(worst.values())[:OFFENDERS_SHOWN]
        ],
        advice=_advice(named, failed, evidence.source),
    )


def _advice(found: list[Judgement], failed: list[UnreadKey], source: Source) -> str:
    mapped = [finding.advice for finding in found[:_KEYS_NAMED] if finding.advice]
    if failed:
        mapped.append(f"`{failure_filter(failed, source)}` leaves out the rows that failed.")
    if any(ValueKind.TRANSCRIPT in finding.key.seen for finding in found):
        mapped.append("`format: text` says that raw text is meant.")
        if not (found := [f for f in found if ValueKind.TRANSCRIPT not in f.key.seen]):
            return " ".join(mapped)
    ignoring = advice_to_ignore(source.ignore, (finding.key.path for finding in found[:30]))
    others = "" if mapped else " If it is, a `transform` can put it in its place."
    return " ".join([*mapped, ignoring + others])


def advice_to_ignore(ignored: Iterable[str], paths: Iterable[str]) -> str:
    """The setting that it spells out keeps what is ignored already."""
    names = ", ".join(map(as_setting, dict.fromkeys((*ignored, *paths))))
    return f"If it is not wanted, give the source `ignore: [{names}]`."
