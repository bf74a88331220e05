"""A check for each screen: the share of rows that have a finding, and are kept or lost unasked."""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa

from dataprep_assets.annotations.findings import Findings
from dataprep_assets.annotations.record import AnnotationsRecord
from dataprep_assets.cache.arrow import Ints, to_numpy
from dataprep_assets.checks.evidence import ShardEvidence
from dataprep_assets.checks.row_rates import Tally, first_of_rows
from dataprep_assets.checks.verdicts import Check, Verdict
from dataprep_assets.conversations.numbering import record_keys
from dataprep_assets.recipe.shared import Thresholds
from dataprep_assets.screening.model import Screen, described
from dataprep_assets.screening.sensitive_values import SENSITIVE

_Evidence = ShardEvidence[AnnotationsRecord]
_UNASKED = 0.05
"""The share of a source that `auto` may drop, where the recipe states no `fail`."""
_FINDS = {
    Screen.SECRETS: "hold a key, a token or a password",
    Screen.PERSONAL_DATA: "hold personal data",
    Screen.GARBLED_TEXT: "hold garbled text",
    Screen.REPETITION: "loop or echo their prompt",
    Screen.BOILERPLATE: "hold a model's stock phrase",
    Screen.TOOL_SCHEMA: "hold a call that does not fit their tools",
}


def _measure(screen: Screen, evidence: _Evidence) -> Verdict:
    settings = evidence.source.screen
    action, thresholds = getattr(settings, screen), getattr(evidence.source.checks, screen)
    counted, found = [screen], evidence.record.findings
    if action == "auto":
        # What both screens drop unasked is one loss. The one that drops more answers for it.
        costly = [s for s in SENSITIVE if getattr(settings, s) == "auto" and s in found]
        if screen is max(costly, key=lambda s: found[s].get("drop", 0), default=screen):
            counted, fail = costly or counted, thresholds.fail
            thresholds = Thresholds(warn=thresholds.warn, fail=_UNASKED if fail is None else fail)
    elif action == "redact":  # A value that was to be replaced must not be published.
        thresholds = Thresholds(warn=0, fail=0)
    tally, kinds = _tally(evidence, counted)
    what = ", or ".join(_FINDS[each] for each in counted)
    verdict = tally.rate(thresholds, what, _advice(counted, action))
    notes = [", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())]
    for done, word in (("drop", "dropped"), ("redact", "redacted")):
        if count := found.get(screen, {}).get(done):
            notes.append(f"{count:,} {word}" if action != "auto" else "they are left out")
    return verdict.model_copy(
        update={"summary": "; ".join(filter(None, [verdict.summary, *notes]))}
    )


def _tally(evidence: _Evidence, screens: list[Screen]) -> tuple[Tally, Counter[str]]:
    """The rows with a finding that no stated `drop` or `redact` dealt with, and their kinds."""
    tally, kinds = Tally(Counter(evidence.record.valid_rows)), Counter[str]()
    settings = evidence.source.screen
    # A flagged row that another screen drops is not kept. One that `auto` drops may be lost anyway.
    flags = settings.actions[screens[0]] != "drop"
    gone = [s for s in settings.dropping if flags or getattr(settings, s) == "drop"]
    for origins, table in evidence.record.tables_of(Findings.name, evidence.store):
        if set(table["screen"].unique().to_pylist()).isdisjoint(screens):
            continue
        keys, names = record_keys(table), to_numpy(table["screen"])
        open_ = (to_numpy(table["action"]) != "redact") & ~np.isin(keys, keys[np.isin(names, gone)])
        lines = np.flatnonzero(np.isin(names, [screen.value for screen in screens]) & open_)
        first = lines[first_of_rows(keys[lines])]
        found = zip(keys[lines].tolist(), table["kind"].take(lines).to_pylist(), strict=True)
        kinds.update(kind for _, kind in dict.fromkeys(found))
        tally.count(origins, to_numpy(table["row"])[first], partial(_described, table, first))
    return tally, kinds


def _described(findings: pa.Table, lines: Ints, at: int) -> str:
    (line,) = findings.slice(lines[at], 1).to_pylist()
    return described(line["kind"], line["message"])


def _advice(screens: list[Screen], action: str) -> str:
    def line(choice: str) -> str:
        return f"`screen: {{{', '.join(f'{screen}: {choice}' for screen in screens)}}}`"

    if action == "auto":
        return (
            f"Say what to do, in the recipe or the source: {line('redact')} trains them with "
            f"placeholders, {line('flag')} trains them as they are, and {line('drop')} leaves them "
            "out. List values that are meant to be trained as in `screen: {allow: [VALUE]}` "
            "(`screen.allow`)."
        )
    if action == "redact":
        return f"They are still there after redaction. Fix the rows, or set {line('drop')}."
    remedy = "`redact` or `drop`" if screens[0] in SENSITIVE else "`drop`"
    return f"Set `{screens[0]}` to {remedy} under `screen`, or raise its `warn` under `checks`."


CHECKS: list[Check[_Evidence]] = [
    Check(
        screen.value, f"Few rows {what} unless `screen` deals with them.", partial(_measure, screen)
    )
    for screen, what in _FINDS.items()
]
