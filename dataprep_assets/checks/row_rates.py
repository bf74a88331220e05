"""Rates of source rows: tallied for each file, and combined over sources."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dataprep_assets.cache.arrow import Flags, Ints
from dataprep_assets.checks.verdicts import OFFENDERS_SHOWN, Offender, Status, Verdict, rate
from dataprep_assets.origins import Origins, files_and_rows
from dataprep_assets.recipe.shared import Thresholds

_FEWEST_ROWS, _MOST_OF_A_FILE = 20, 0.5


def first_of_rows(rows: Ints) -> Flags:
    """Which of some ordered examples is the first of its source row."""
    return np.asarray(np.diff(rows, prepend=-1) != 0)


@dataclass
class Tally:
    """Source rows that entered a stage, and those of them that have some property."""

    totals: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    offenders: list[Offender] = field(default_factory=list)

    def room(self, file: str) -> int:
        """How many more of a file's offenders to list. Ask before counting them."""
        return max(OFFENDERS_SHOWN - self.counts[file], 0)

    def count(self, origins: Origins, rows: Ints, detail: Callable[[int], str]) -> None:
        """Add some ascending rows of a shard. `detail` is given a row's place among them."""
        files, _ = files_and_rows(rows)
        before = np.arange(len(rows)) - np.searchsorted(files, files)
        for index in np.flatnonzero(before < OFFENDERS_SHOWN).tolist():
            file, row = origins.at(rows[index])
            if before[index] < self.room(file):
                self.offenders.append(Offender(file=file, row=row, detail=detail(index)))
        self.counts.update(origins.counts(rows))

    def located(self, verdict: Verdict) -> Verdict:
        per_file = {file: self.counts[file] / total for file, total in self.totals.items() if total}
        sizes = {"count": self.counts.total(), "total": self.totals.total()}
        first = self.offenders[:OFFENDERS_SHOWN]
        return verdict.model_copy(update={"per_file": per_file, "offenders": first, **sizes})

    def rate(self, thresholds: Thresholds, what: str, advice: str) -> Verdict:
        """A rate that can fail also fails for one file that is mostly bad, whatever the others."""
        whole = self.located(
            rate(self.counts.total(), self.totals.total(), thresholds, what, advice)
        )
        judged = [file for file, total in self.totals.items() if total >= _FEWEST_ROWS]
        if thresholds.fail is None or not judged:
            return whole
        file = max(judged, key=whole.per_file.__getitem__)
        limits = Thresholds(warn=thresholds.warn, fail=max(thresholds.fail, _MOST_OF_A_FILE))
        own = rate(self.counts[file], self.totals[file], limits, what, advice)
        if own.status is not Status.FAIL or self.totals[file] == whole.total:
            return whole
        return whole.model_copy(
            update=own.model_dump(include={"status", "value", "fail", "advice"})
            | {
                "summary": f"in {file}, {own.summary}",
                "offenders": [offender for offender in self.offenders if offender.file == file],
            }
        )


def overall(verdicts: Sequence[Verdict], thresholds: Thresholds, what: str) -> Verdict:
    """The rate over all sources. Each is held to its own thresholds, so none hides in a large one.

    Where one trips, the thresholds, advice and first rows are that source's.
    """
    ranked = sorted(
        verdicts, key=lambda verdict: (-list(Status).index(verdict.status), -verdict.value)
    )
    culprit, passes = ranked[0], ranked[0].status is Status.PASS
    count, total = sum(v.count for v in verdicts), sum(v.total for v in verdicts)
    value = count / total if total else 0.0
    summary = f"{count:,} of {total:,} rows {what} ({value:.2%})"
    if not passes:
        limit, whose = getattr(culprit, culprit.status), culprit.asset
        if culprit.value > culprit.count / culprit.total:  # It is one file that failed.
            whose, value = culprit.offenders[0].file, culprit.value
        summary += f"; {whose} has {culprit.value:.2%}, above {limit * 100:g}%"
    per_file: dict[str, float] = {}
    for verdict in verdicts:
        per_file |= {f: max(share, per_file.get(f, 0)) for f, share in verdict.per_file.items()}
    return Verdict(
        status=culprit.status,
        summary=summary,
        value=value,
        warn=thresholds.warn if passes else culprit.warn,
        fail=thresholds.fail if passes else culprit.fail,
        count=count,
        total=total,
        per_file=per_file,
        offenders=[offender for v in ranked for offender in v.offenders][:OFFENDERS_SHOWN],
        advice=culprit.advice,
    )
