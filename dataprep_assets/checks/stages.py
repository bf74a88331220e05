"""The checks on one source's assets. They read the written shards, not the stage's counters."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.checks.files import Validator
from dataprep_assets.checks.verdicts import OFFENDERS_SHOWN, Offender, Status, Verdict, proof, rate
from dataprep_assets.reasons import MALFORMED, Reason
from dataprep_assets.recipe.shared import Thresholds
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.model import SourceRecord
from dataprep_assets.storage.arrow import Flags, to_numpy
from dataprep_assets.storage.records import StageRecord
from dataprep_assets.storage.store import Store
from dataprep_assets.tokenization.examples import Ending


@dataclass(frozen=True)
class StageEvidence:
    source: Source
    max_length: int
    record: StageRecord
    store: Store
    validator: Validator

    def damaged(self) -> dict[str, str]:
        return self.validator.damaged(self.store.folder, [s for _, s in self.record.shards()])


@dataclass
class Tally:
    """Source rows that entered a stage, and those of them that have some property."""

    totals: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    offenders: list[Offender] = field(default_factory=list)

    def located(self, verdict: Verdict) -> Verdict:
        per_file = {file: self.counts[file] / total for file, total in self.totals.items() if total}
        sizes = {"count": self.counts.total(), "total": self.totals.total()}
        return verdict.model_copy(
            update={"per_file": per_file, "offenders": self.offenders, **sizes}
        )

    def rate(self, thresholds: Thresholds, what: str, advice: str) -> Verdict:
        return self.located(
            rate(self.counts.total(), self.totals.total(), thresholds, what, advice)
        )


def _tally(
    evidence: StageEvidence,
    chosen: Callable[[pa.Table], Flags],
    detail: Callable[[dict[str, Any]], str] = lambda row: f"{row['reason']}: {row['detail']}",
) -> Tally:
    tally = Tally()
    for file, table in evidence.record.tables(evidence.store):
        rows, indexes = to_numpy(table["row"]), np.flatnonzero(chosen(table))
        indexes = indexes[np.diff(rows[indexes], prepend=-1) != 0]
        tally.totals[file] += int(np.count_nonzero(np.diff(rows, prepend=-1)))
        tally.counts[file] += len(indexes)
        small = table.select([f.name for f in table.schema if not pa.types.is_nested(f.type)])
        for index in indexes[: OFFENDERS_SHOWN - len(tally.offenders)].tolist():
            (row,) = small.slice(index, 1).to_pylist()
            tally.offenders.append(Offender(file=file, row=row["row"], detail=detail(row)))
    return tally


def _rejected_for(reasons: Iterable[Reason]) -> Callable[[pa.Table], Flags]:
    codes = pa.array([reason.value for reason in reasons], pa.string())
    return lambda table: to_numpy(pc.is_in(table["reason"], codes))


def _kept(table: pa.Table) -> Flags:
    return to_numpy(table["reason"].is_null())


def readable(record: SourceRecord) -> Verdict:
    """The path matches files, and each can be read."""
    advice = "Correct the source's `path`, or the files' permissions."
    summary = " ".join(record.problems[:3]) or f"{len(record.files):,} of its files can be read"
    faults = len(record.problems)
    status = Status.FAIL if faults else Status.PASS
    return Verdict(
        status=status, summary=summary, value=faults, count=faults, advice=advice * bool(faults)
    )


def arrow_validity(evidence: StageEvidence) -> Verdict:
    """Every shard reopens as it was written.

    A damaged one is forgotten, so that the next run rebuilds it.
    """
    damaged = evidence.damaged()
    for name in damaged:
        evidence.store.forget(name)
    faults = [
        Offender(
            file=part.file,
            detail=f"its shard {evidence.store.folder / shard.name}: {damaged[shard.name]}",
        )
        for part, shard in evidence.record.shards()
        if shard.name in damaged
    ]
    advice = "Run again: damaged shards are rebuilt. If it recurs, check the disk."
    return proof(faults, "every shard reopens as it was written", "damaged shards", advice)


def rejected_rows(evidence: StageEvidence) -> Verdict:
    """Rows that are malformed, or that the template or tokenizer cannot express."""
    tally = _tally(evidence, _rejected_for(MALFORMED))
    advice = "Correct those rows, or the source's format. `rejected.jsonl` lists them all."
    verdict = tally.rate(evidence.source.checks.rejected_rows, "cannot be used", advice)
    failure = None
    if hopeless := [file for file, share in verdict.per_file.items() if share == 1]:
        failure = f"{hopeless[0]} has records but no valid one"
    elif not any(_kept(table).any() for _, table in evidence.record.tables(evidence.store)):
        failure = f"`{evidence.source.name}` yields no row"
        verdict = (
            _tally(evidence, _rejected_for(Reason)).located(verdict)
            if not tally.offenders
            else verdict
        )
        advice = "Check that its files hold rows, and that its filters and `max_length` leave some."
    if failure:
        return verdict.model_copy(
            update={"status": Status.FAIL, "summary": failure, "advice": advice}
        )
    return verdict


def truncation_rate(evidence: StageEvidence) -> Verdict:
    """Rows over `max_length`, whatever then happens to them."""
    limit, source = evidence.max_length, evidence.source
    tally = _tally(
        evidence, lambda t: to_numpy(t["length"]) > limit, lambda row: f"{row['length']:,} tokens"
    )
    tables = evidence.record.tables(evidence.store)
    longest = max((pc.max(table["length"]).as_py() or 0 for _, table in tables), default=0)
    fate = {"drop": "dropped", "truncate": "cut", "fail": "not allowed (`overlength: fail`)"}
    return tally.rate(
        Thresholds(warn=0, fail=0)
        if source.overlength == "fail"
        else source.checks.truncation_rate,
        f"are over {limit:,} tokens",
        f"Such rows are {fate[source.overlength]}. `max_length: {longest}` would keep them all "
        "whole; `checks.truncation_rate` sets how many are acceptable.",
    )


def empty_labels(evidence: StageEvidence) -> Verdict:
    """Rows with no trained token besides terminators. They are left out."""
    tally = _tally(evidence, _rejected_for([Reason.EMPTY_LABELS]), lambda row: str(row["detail"]))
    return tally.rate(
        evidence.source.checks.empty_labels,
        "have nothing to train on",
        "They are left out. Fill in their answers, check `columns` and `train`, or raise "
        "`max_length` if the answers were cut away.",
    )


_ENDINGS = {
    Ending.MISSING: (
        Status.FAIL,
        "have a trained turn with no terminator",
        "The model would not learn to stop. End each assistant turn with a token in the template, "
        "or say that this is intended with `train: {terminators: none}`.",
    ),
    Ending.OPEN_LAST_TURN: (
        Status.WARN,
        "end without a terminator",
        "This template ends a turn only with the next role's token, so the last turn never learns "
        "to stop. `train: {close_last_turn: true}` appends that token.",
    ),
    Ending.SEVERAL_TOKENS: (
        Status.WARN,
        "have a terminator that is several tokens",
        "Generation cannot stop on one id. Add the template's markers under "
        "`tokenizer.special_tokens.additional_special_tokens`, or use the model's own template.",
    ),
}


def stop_token(evidence: StageEvidence) -> Verdict:
    """Every uncut trained turn ends in its terminator."""
    for ending, (status, what, advice) in _ENDINGS.items():

        def ends_so(table: pa.Table, ending: Ending = ending) -> Flags:
            uncut = to_numpy(table["length"]) <= evidence.max_length
            return np.asarray(_kept(table) & uncut & (to_numpy(table["ending"]) == ending))

        tally = _tally(
            evidence, ends_so, lambda row: "a trained turn does not end in one stop token"
        )
        if count := tally.counts.total():
            return tally.located(
                Verdict(status=status, summary=f"{count:,} rows {what}", value=count, advice=advice)
            )
    return Verdict(
        status=Status.PASS, summary="every uncut trained turn ends as its settings ask", value=0
    )


def text_integrity(evidence: StageEvidence) -> Verdict:
    """Kept ids spell the text, with no broken character."""
    tally = _tally(
        evidence,
        lambda t: _kept(t) & ~to_numpy(t["intact"]),
        lambda row: "its ids do not spell its text",
    )
    if count := tally.counts.total():
        summary = f"{count:,} rows have a broken character or lost text"
        advice = "Try `engines: reference`, and report this with one of the rows."
        return tally.located(
            Verdict(status=Status.FAIL, summary=summary, value=count, advice=advice)
        )
    return Verdict(status=Status.PASS, summary="all kept ids spell their text", value=0)
