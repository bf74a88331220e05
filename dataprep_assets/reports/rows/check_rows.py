"""The rows that a check counted. A verdict itself names only the first few."""

from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from dataprep_assets.cache.arrow import Flags, to_numpy
from dataprep_assets.checks.shards import UNUSABLE_MEDIA
from dataprep_assets.checks.tiny_images import has_tiny_image
from dataprep_assets.checks.verdicts import Verdict
from dataprep_assets.checks.warnings import raised
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.pipeline.state import State
from dataprep_assets.reasons import MALFORMED, UNUSABLE, Reason
from dataprep_assets.recipe.base import slug
from dataprep_assets.recipe.shared import Screens
from dataprep_assets.reports.rows.run import Run
from dataprep_assets.screening.model import Screen
from dataprep_assets.screening.sensitive_values import SENSITIVE


def _worst_endings(run: Run, asset: str) -> Flags:
    """`stop_token` reports only the worst way in which a source's uncut turns end."""
    own = run.entries.among("source", source_of(run, asset) or "") & (run.sizes.kept > 0)
    endings = np.where(own & (run.sizes.uncut <= run.max_length), run.token_columns["ending"], 0)
    return np.asarray(endings == endings.max(initial=1))


def _media_in_logs(run: Run, asset: str) -> Flags:
    """In the logs of an API, what is not text makes an exchange unusable, and not malformed."""
    record = CONVERSATIONS.of(source_of(run, asset) or "").stored(State(run.recipe))
    logs = record.log_files if record and asset.endswith("_conversations") else ()
    return run.entries.among("file", *logs) & run.entries.among("reason", *UNUSABLE_MEDIA)


def _with_tiny_images(run: Run, asset: str) -> Flags:
    entries, found = run.entries, np.zeros(len(run.entries), bool)
    for own, table in run.shards.conversation_tables(entries, ~found):
        found[own] = np.isin(entries.rows[own], to_numpy(table["row"])[has_tiny_image(table)])
    return found


def _unusable(run: Run, asset: str) -> Flags:
    return (run.entries.among("reason", *UNUSABLE) | _media_in_logs(run, asset)) & ~run.tokenized


def _rejected(run: Run, asset: str) -> Flags:
    malformed = run.entries.among("reason", *MALFORMED) & ~_media_in_logs(run, asset)
    if not run.shards.groups:
        return malformed
    stages = {"conversations": ~run.tokenized, "tokens": run.tokenized & (run.sizes.kept < 0)}
    return malformed & stages.get(asset.rpartition("_")[2], run.sizes.kept > 0)


def _screened(run: Run, verdict: Verdict) -> Flags:
    """A flagged row counts unless it is dropped. Of two `auto` screens, one answers for both."""

    def rows(action: str, *screens: str) -> Flags:
        own = (pc.field("action") == action) & pc.field("screen").isin(screens)
        return run.entries.named_by(run.findings.filter(own))

    name = source_of(run, verdict.asset)
    actions = next((s.screen for s in run.recipe.sources if s.name == name), Screens())
    unasked = [screen for screen in SENSITIVE if getattr(actions, screen) == "auto"]
    if verdict.check not in unasked:
        return rows("flag", verdict.check) & ~rows("drop", *Screen)
    asked = rows("drop", *(screen for screen in Screen if screen not in unasked))
    return rows("drop", *([verdict.check] if verdict.fail is None else unasked)) & ~asked


_COUNTED: dict[str, Callable[[Run, str], Flags]] = {
    "rejected_rows": _rejected,
    "unusable_exchanges": _unusable,
    "tiny_images": _with_tiny_images,
    "stop_token": _worst_endings,
    "truncation_rate": lambda run, _: run.overlong,
    "exportable_rows": lambda run, _: run.entries.among("reason", Reason.NOT_EXPORTABLE),
    "empty_labels": lambda run, _: run.entries.among("reason", Reason.EMPTY_LABELS),
    "contamination_rate": lambda run, _: run.entries.among("reason", Reason.CONTAMINATED),
}


def source_of(run: Run, asset: str) -> str | None:
    """The source that an asset belongs to, if it belongs to one."""
    name = (asset := asset.rpartition("/")[2]).rpartition("_")[0]
    return next((s for s in run.sources if slug(s) == name and asset != "training_set"), None)


def rows_of_check(run: Run, verdict: Verdict) -> Flags:
    """As many as can be told. The caller compares their number with the verdict's `count`."""
    entries, source = run.entries, source_of(run, verdict.asset)
    if verdict.check in _COUNTED:
        found = _COUNTED[verdict.check](run, verdict.asset)
    else:
        found = (
            _screened(run, verdict)
            if verdict.check in run.screens
            else np.zeros(len(entries), bool)
        )
    named = np.zeros(len(entries), bool)
    for offender in verdict.offenders:
        for name in run.sources if offender.row else ():
            named[entries.of_rows(name, offender.file, offender.row or 0, offender.row or 0)] = True
    # A row that is found already keeps just the examples that were counted.
    found = found | (named & ~np.isin(entries.row_numbers, entries.row_numbers[found & named]))
    return np.asarray(found & entries.among("source", source) if source else found)


def raised_for(run: Run) -> list[tuple[str, Flags]]:
    """Each check that warned or failed about rows, with those rows."""
    own = (v for v in raised(run.verdicts) if any(offender.row for offender in v.offenders))
    return [(verdict.check, rows_of_check(run, verdict)) for verdict in own]
