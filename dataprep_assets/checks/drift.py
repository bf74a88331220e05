"""The check `drift`, which compares a build with the one that it replaces."""

from collections.abc import Iterator
from fractions import Fraction

from dataprep_assets.builds.baseline import Baseline, baselines_of
from dataprep_assets.builds.manifest import MANIFEST, SourceCounts
from dataprep_assets.checks.evidence import BuildEvidence
from dataprep_assets.checks.verdicts import OFFENDERS_SHOWN, Offender, Status, Verdict, status_of
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.shared import Shared, Thresholds

Sources = dict[str, SourceCounts]

_MOST_LOST = 0.5
"""The share of its rows that a source may lose, where the recipe states no `fail`."""
_ACCEPT = "run `dataprep run --accept-drift`, or set `accept_drift` in the UI's run config."
_ADVICE = {
    Status.PASS: "",
    Status.WARN: "`dataprep diff` shows what changed. If it is intended, do nothing.",
    Status.FAIL: f"Look at that source's files. If the change is intended, {_ACCEPT}",
}


def drift(evidence: BuildEvidence) -> Verdict:
    """How far a source's rows fell unasked, or its trained share moved, since the last build."""
    recipe, output = evidence.recipe, evidence.output
    previous = output.replaced_by(evidence.manifest.id)
    is_latest = output.latest_id() == evidence.manifest.id

    def limits(settings: Shared) -> Thresholds:
        own = settings.checks.drift
        fail = _MOST_LOST if own.fail is None else own.fail
        return Thresholds(warn=own.warn, fail=None if is_latest or evidence.accept_drift else fail)

    if not previous and not is_latest and output.link.exists():
        blocks = any(status_of(1, limits(source)) is Status.FAIL for source in recipe.sources)
        return Verdict(
            status=Status.FAIL if blocks else Status.WARN,
            summary=f"not measured, since the previous build has no readable {MANIFEST}",
            value=0,
            advice=f"Restore that file. To publish without it, {_ACCEPT}" * blocks,
        )
    before, now = previous.sources if previous else {}, evidence.manifest.sources
    then = output.baselines().get(previous.id, {}) if previous else {}
    asked = baselines_of(recipe, evidence.sources())
    # A source that was added or removed is an edit of the recipe, not drift in the data.
    common = [name for name in now if name in before]
    lost = {
        name: _rows_lost(before[name], now[name], then.get(name), asked[name]) for name in common
    }
    rows = {n: (before[n].rows_before_budget, now[n].rows_before_budget) for n in common}
    # A deletion in one source moves the shares of all.
    deleted = any(lost[name] < old - new for name, (old, new) in rows.items())
    changes = []
    for name, (old, new) in rows.items():
        source, aside = recipe.source(name), ", before the budget" * bool(recipe.budget)
        own, fell = limits(source), f"kept rows fell from {old:,} to {new:,}{aside}"
        shares = Thresholds(warn=own.warn) if deleted or source.checks.drift.fail is None else own
        sizes = [(own, lost[name] / max(old, 1), fell)]
        sizes += [(shares, *move) for move in _share_moves(name, before, now, common)]
        changes += [
            (status_of(size, thresholds), size, Offender(file=name, detail=detail))
            for thresholds, size, detail in sizes
        ]
    changes.sort(key=lambda change: (-list(Status).index(change[0]), -change[1]))
    tripped = [offender for status, _, offender in changes if status is not Status.PASS]
    status, value = changes[0][:2] if changes else (Status.PASS, 0)
    thresholds = limits(recipe.source(tripped[0].file) if tripped else recipe)
    calm = f"no source drifted since {previous.id}" if previous else "there is no previous build"
    return Verdict(
        status=status,
        summary=f"{tripped[0].file}: {tripped[0].detail}" if tripped else calm,
        value=value,
        warn=thresholds.warn,
        fail=thresholds.fail,
        count=len(tripped),
        offenders=tripped[:OFFENDERS_SHOWN],
        advice=_ADVICE[status],
    )


def _rows_lost(old: SourceCounts, new: SourceCounts, then: Baseline | None, now: Baseline) -> int:
    """The fall in a source's kept rows, of all splits, less what the user asked for.

    They are counted before a budget, which hides a loss and takes rows when other sources grow.
    Where the previous build has no baseline, only the same files prove that an edit is the cause.
    """
    if old.files == new.files and not (then and then.recipe == now.recipe):
        return 0
    if then and then.reading != now.reading:
        return 0
    excluded_before = then.excluded if then else old.rejected.get(Reason.FILTERED, 0)
    had = old.rows_before_budget
    lost = had - new.rows_before_budget - max(now.excluded - excluded_before, 0)
    if then and then.selecting != now.selecting:  # No filter explains rows that the files lack.
        lost = min(lost, had * (old.rows_read - new.rows_read) // max(old.rows_read, 1))
    return max(lost, 0)


def _share_moves(
    name: str, before: Sources, now: Sources, common: list[str]
) -> Iterator[tuple[float, str]]:
    """In fractions, so that a change of exactly a threshold is not rounded above it."""
    wholes = {
        "the trained share of its tokens": (before[name].tokens, now[name].tokens),
        "its share of all trained tokens": tuple(
            sum(sources[other].trained_tokens for other in common) for sources in (before, now)
        ),
    }
    for what, (old, new) in wholes.items():
        if old and new:
            was, is_ = (Fraction(s[name].trained_tokens, n) for s, n in ((before, old), (now, new)))
            yield float(abs(is_ - was)), f"{what} went from {float(was):.0%} to {float(is_):.0%}"
