"""The checks on one source's assets. They read the written shards, not the stage's counters."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.cache.arrow import Flags, Ints, ragged, to_numpy
from dataprep_assets.cache.records import ShardedRecord
from dataprep_assets.checks.evidence import ShardEvidence, TokenEvidence
from dataprep_assets.checks.row_rates import Tally, first_of_rows
from dataprep_assets.checks.verdicts import OFFENDERS_SHOWN, Offender, Status, Verdict, proof
from dataprep_assets.conversations.detection.format_detection import SAMPLE_ROWS
from dataprep_assets.conversations.formats.prompt import PROMPTS_ONLY, are_prompts
from dataprep_assets.conversations.model import from_table
from dataprep_assets.conversations.numbering import record_keys
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.reasons import MALFORMED, UNUSABLE, Reason
from dataprep_assets.recipe.shared import Thresholds
from dataprep_assets.sources.model import SourceRecord
from dataprep_assets.tokenization.checksums import checksums
from dataprep_assets.tokenization.record import TokensRecord

UNUSABLE_MEDIA = frozenset({Reason.UNSUPPORTED_CONTENT, Reason.INVALID_IMAGE})
"""A fault in a data set, but ordinary traffic in a log."""
_EXPLAINED_BY: dict[str | None, str] = {
    Reason.OVERLENGTH: "truncation_rate",
    Reason.EMPTY_LABELS: "empty_labels",
}
"""The check on tokens that answers for a reason. `rejected_rows` answers for the others."""


def tally_rows(
    evidence: ShardEvidence[ShardedRecord],
    chosen: Callable[[pa.Table], Flags],
    detail: Callable[[dict[str, Any]], str] = lambda row: f"{row['reason']}: {row['detail']}",
    in_logs: Callable[[pa.Table], Flags] | None = None,
) -> Tally:
    """Count the source rows that have a chosen example. In an API's logs, `in_logs` chooses."""
    tally, record = Tally(), evidence.record
    logs = record.log_files if isinstance(record, ConversationsRecord) else set()

    def described(table: pa.Table, indexes: Ints, at: int) -> str:
        small = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
        return detail(table.select(small).slice(indexes[at], 1).to_pylist()[0])

    for origins, table in evidence.record.tables(evidence.store):
        choose = in_logs if in_logs and origins.files[0] in logs else chosen
        rows, keys = to_numpy(table["row"]), record_keys(table)
        indexes = np.flatnonzero(choose(table))
        indexes = indexes[first_of_rows(keys[indexes])]
        tally.totals.update(origins.counts(rows[first_of_rows(keys)]))
        tally.count(origins, rows[indexes], partial(described, table, indexes))
    return tally


def _rejected_for(reasons: Iterable[Reason]) -> Callable[[pa.Table], Flags]:
    codes = pa.array([reason.value for reason in reasons], pa.string())
    return lambda table: to_numpy(pc.is_in(table["reason"], codes))


def _kept(table: pa.Table) -> Flags:
    return to_numpy(table["reason"].is_null())


def _failing(verdict: Verdict, summary: str, advice: str) -> Verdict:
    return verdict.model_copy(update={"status": Status.FAIL, "summary": summary, "advice": advice})


def _failed_if_source_is_empty(
    evidence: ShardEvidence[ShardedRecord], check: str, verdict: Verdict, advice: str
) -> Verdict:
    """A source that yields no row fails whatever its thresholds: in the check that says why."""
    reasons: Counter[str | None] = Counter()
    for _, table in evidence.record.tables(evidence.store):
        if table["reason"].null_count:
            return verdict
        reasons.update(table["reason"].to_pylist())
    cause = max(reasons, key=reasons.__getitem__, default=None)
    if check != _EXPLAINED_BY.get(
        cause if isinstance(evidence.record, TokensRecord) else None, "rejected_rows"
    ):
        return verdict
    head = f"`{evidence.source.name}` yields no row"
    if verdict.count and cause != Reason.FILTERED:
        return _failing(verdict, f"{head}: {verdict.summary}", advice)
    listed = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
    offenders = tally_rows(evidence, _rejected_for(Reason)).offenders[:OFFENDERS_SHOWN]
    return _failing(
        verdict.model_copy(update={"offenders": offenders}),
        f"{head}: {listed or 'its files hold no record'}",
        "Loosen what removes them." if reasons else "Check its `path`, `file_type` and `sheet`.",
    )


def readable(record: SourceRecord) -> Verdict:
    """The path matches files, and each can be read."""
    advice = "Correct the source's `path`, or the files' permissions."
    summary = " ".join(record.problems[:3]) or f"{len(record.files):,} of its files can be read"
    faults = len(record.problems)
    status = Status.FAIL if faults else Status.PASS
    return Verdict(
        status=status, summary=summary, value=faults, count=faults, advice=advice * bool(faults)
    )


def arrow_validity(evidence: ShardEvidence[ShardedRecord]) -> Verdict:
    """Every shard reopens as it was written.

    A damaged one is evicted, so that the next run rebuilds it.
    """
    damaged = evidence.damaged()
    for name in damaged:
        evidence.store.evict(name)
    faults = [
        Offender(
            file=origins.label,
            detail=f"its shard {evidence.store.folder / shard.name}: {damaged[shard.name]}",
        )
        for origins, shard in evidence.record.shards()
        if shard.name in damaged
    ]
    advice = "Run again: damaged shards are rebuilt. If it recurs, check the disk."
    return proof(faults, "every shard reopens as it was written", "damaged shards", advice)


def rejected_rows(evidence: ShardEvidence[ShardedRecord]) -> Verdict:
    """Rows that are malformed, or that the template or tokenizer cannot express."""
    tally = tally_rows(
        evidence, _rejected_for(MALFORMED), in_logs=_rejected_for(MALFORMED - UNUSABLE_MEDIA)
    )
    remedy = (
        "choose a `chat_template` that writes them"
        if isinstance(evidence.record, TokensRecord)
        else "the source's format"
    )
    advice = f"Correct those rows, or {remedy}. `rejected.jsonl` lists them all."
    verdict = tally.rate(evidence.source.checks.rejected_rows, "cannot be used", advice)
    if suspects := [file for file, share in verdict.per_file.items() if share == 1]:
        # A row can have one example rejected and another kept.
        kept = tally_rows(evidence, _kept).counts
        if unusable := [file for file in suspects if not kept[file]]:
            every = tally_rows(evidence, _rejected_for(MALFORMED)).offenders
            own = [offender for offender in every if offender.file == unusable[0]]
            verdict = verdict.model_copy(update={"offenders": own})
            return _failing(verdict, f"{unusable[0]} has records but no valid one", advice)
    return _failed_if_source_is_empty(evidence, "rejected_rows", verdict, advice)


def unusable_exchanges(evidence: ShardEvidence[ConversationsRecord]) -> Verdict | None:
    """Logged exchanges that were cut off, filtered or failed, or that a chat cannot hold."""
    tally = tally_rows(
        evidence, _rejected_for(UNUSABLE), in_logs=_rejected_for(UNUSABLE | UNUSABLE_MEDIA)
    )
    if not (evidence.record.log_files or tally.counts.total()):
        return None
    if tally.counts.total():  # Lines that are no exchange would dilute the rate.
        others = _rejected_for((Reason.MERGED_INTO_REQUEST, Reason.NO_MODEL_CALL))
        tally.totals -= tally_rows(evidence, others).counts
    advice = "They are left out. `rejected.jsonl` gives the reason for each."
    return tally.rate(evidence.source.checks.unusable_exchanges, "are unusable exchanges", advice)


def truncation_rate(evidence: ShardEvidence[TokensRecord]) -> Verdict:
    """Rows over `max_length`, whatever then happens to them."""
    limit, source = evidence.recipe.max_length, evidence.source
    tally = tally_rows(
        evidence, lambda t: to_numpy(t["length"]) > limit, lambda row: f"{row['length']:,} tokens"
    )
    tables = evidence.record.tables(evidence.store) if tally.counts.total() else ()
    advice = truncation_advice({source.overlength}, (table for _, table in tables))
    strict = source.overlength == "fail"
    thresholds = Thresholds(warn=0, fail=0) if strict else source.checks.truncation_rate
    verdict = tally.rate(thresholds, f"are over {limit:,} tokens", advice)
    return _failed_if_source_is_empty(evidence, "truncation_rate", verdict, advice)


def truncation_advice(policies: Collection[str], tables: Iterable[pa.Table]) -> str:
    """From the `overlength` and the token shards of all the sources that have rows too long."""
    longest, measured = 0, True
    for table in tables:
        longest = max(longest, pc.max(table["length"]).as_py() or 0)
        causes = map(json.loads, table["cause"].drop_null().unique().to_pylist())
        measured &= not any("least_length" in cause for cause in causes)
    remedy = f"`max_length: {longest}` would keep them all whole"
    if not measured:
        remedy = f"To keep them all whole, `max_length` has to be {longest} or more"
    if "fail" in policies:
        return f"`overlength: fail` allows none. {remedy}."
    fate = " or ".join(sorted({"dropped" if policy == "drop" else "cut" for policy in policies}))
    return f"They are {fate}. {remedy}; `checks.truncation_rate` sets how many are acceptable."


def empty_labels(evidence: TokenEvidence) -> Verdict:
    """Rows with no trained token besides terminators. They are left out."""
    tally = tally_rows(
        evidence, _rejected_for([Reason.EMPTY_LABELS]), lambda row: str(row["detail"])
    )
    advice = (
        "They are left out. Fill in their answers, check `columns` and `train`, or raise "
        "`max_length` if the answers were cut away."
    )
    if tally.counts.total():
        _, first = next(iter(evidence.conversations.tables(evidence.store)))
        sample = (chat for _, chat in from_table(first.slice(0, SAMPLE_ROWS)))
        advice = PROMPTS_ONLY if are_prompts(sample) else advice
    verdict = tally.rate(evidence.source.checks.empty_labels, "have nothing to train on", advice)
    return _failed_if_source_is_empty(evidence, "empty_labels", verdict, advice)


def text_integrity(evidence: ShardEvidence[TokensRecord]) -> Verdict:
    """Kept ids spell the text, in order and with no broken character."""

    def unproven(table: pa.Table) -> Flags:
        """Bytes are compared while the text is at hand. A checksum ties the stored ids to that."""
        same = checksums(*ragged(table["input_ids"])) == to_numpy(table["checksum"])
        return np.asarray(_kept(table) & ~same)

    tally = tally_rows(evidence, unproven, lambda row: "its ids do not spell its text")
    if count := tally.counts.total():
        summary = f"{count:,} rows have a broken character or lost text"
        advice = "Try `engines: reference`, and report this with one of the rows."
        return tally.located(
            Verdict(status=Status.FAIL, summary=summary, value=count, advice=advice)
        )
    return Verdict(status=Status.PASS, summary="all kept ids spell their text", value=0)
