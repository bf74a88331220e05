"""The checks on a build. They read its written files, not the counters that made it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from dataprep_assets.checks.files import Validator
from dataprep_assets.checks.verdicts import (
    OFFENDERS_SHOWN,
    Offender,
    Status,
    Verdict,
    judge,
    proof,
    rate,
    worst,
)
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.storage.arrow import Ints, flat, ragged, read_arrow, to_numpy
from dataprep_assets.storage.files import hash_file
from dataprep_assets.storage.tasks import Runner
from dataprep_assets.training_set.keys import row_keys
from dataprep_assets.training_set.ledger import read_rejects
from dataprep_assets.training_set.manifest import PROVENANCE, REJECTS, Manifest, SourceCounts
from dataprep_assets.training_set.pool import Slice
from dataprep_assets.training_set.rows import MASKED

Origin = tuple[str, str]
"""A source and one of its files."""

_PART_BITS = 24
"""An example within a file is the number `row << _PART_BITS | part`."""


@dataclass(frozen=True)
class BuildEvidence:
    recipe: Recipe
    folder: Path
    manifest: Manifest
    slices: Sequence[Slice]
    upstream: Callable[[str], list[Verdict]]
    """Each source's verdict on its tokens, for the name of a check."""
    previous: dict[str, SourceCounts] | None
    runner: Runner
    validator: Validator

    def damaged(self) -> dict[str, str]:
        data = [file for split in self.manifest.splits.values() for file in split.data]
        return self.validator.damaged(self.folder, data) | self._other_damage

    @cached_property
    def _other_damage(self) -> dict[str, str]:
        data = {file.name for split in self.manifest.splits.values() for file in split.data}
        others = [
            (file, self.folder / file.name) for file in self.manifest.files if file.name not in data
        ]
        return {
            file.name: "its checksum is not the one written"
            if path.is_file()
            else "the file is missing"
            for file, path in others
            if not path.is_file() or hash_file(path) != file.checksum
        }

    @cached_property
    def kept(self) -> dict[tuple[str, Origin], Ints]:
        """The examples that the provenance table lists, by split and file."""
        names = ["split", "source", "file"]
        with pq.ParquetFile(self.folder / PROVENANCE, read_dictionary=names) as file:
            table = file.read([*names, "row", "part"]).unify_dictionaries()
        columns = [flat(table[name]) for name in names]
        shape = [len(column.dictionary) for column in columns]
        group = np.ravel_multi_index([to_numpy(column.indices) for column in columns], shape)
        order = np.argsort(group, kind="stable")
        groups, starts = np.unique(group[order], return_index=True)
        examples = (to_numpy(table["row"]) << _PART_BITS | to_numpy(table["part"]))[order]
        kept = {}
        for number, own in zip(groups, np.split(examples, starts[1:]), strict=True):
            indexes = np.unravel_index(number, shape)
            split, source, label = (
                c.dictionary[int(i)].as_py() for c, i in zip(columns, indexes, strict=True)
            )
            kept[split, (source, label)] = own
        return kept


def _offenders(origin: Origin, examples: Ints, detail: str) -> Iterator[Offender]:
    return (
        Offender(file=origin[1], row=row, detail=detail)
        for row in (examples >> _PART_BITS).tolist()
    )


def arrow_validity(evidence: BuildEvidence) -> Verdict:
    """Every file of the build reopens as it was written."""
    faults = [Offender(file=name, detail=damage) for name, damage in evidence.damaged().items()]
    advice = "Run again: the build is rewritten from its shards. If it recurs, check the disk."
    return proof(faults, "every file reopens as it was written", "damaged files", advice)


def _overall(evidence: BuildEvidence, check: str, what: str) -> Verdict:
    """The rate over all sources. Each source is held to its own thresholds."""
    verdicts = evidence.upstream(check)
    count, total = sum(v.count for v in verdicts), sum(v.total for v in verdicts)
    status = worst(verdict.status for verdict in verdicts)
    culprit = next(verdict for verdict in verdicts if verdict.status is status)
    thresholds = getattr(evidence.recipe.checks, check)
    where = "" if status is Status.PASS else f", too many in {culprit.asset}"
    return Verdict(
        status=status,
        summary=f"{count:,} of {total:,} rows {what} ({count / total:.2%}){where}",
        value=count / total,
        warn=thresholds.warn,
        fail=thresholds.fail,
        count=count,
        total=total,
        per_file={file: share for v in verdicts for file, share in v.per_file.items()},
        offenders=[offender for v in verdicts for offender in v.offenders][:OFFENDERS_SHOWN],
        advice=culprit.advice,
    )


def truncation_rate(evidence: BuildEvidence) -> Verdict:
    """Rows of all sources that were over `max_length`."""
    return _overall(
        evidence, "truncation_rate", f"were over {evidence.manifest.max_length:,} tokens"
    )


def empty_labels(evidence: BuildEvidence) -> Verdict:
    """The rate of the rows that were filtered out, and proof that none of them was written."""
    faults = []
    for split in evidence.manifest.splits.values() if "labels" in evidence.manifest.columns else ():
        for file in split.data:
            done = 0
            for batch in read_arrow(evidence.folder / file.name).to_batches():
                labels, offsets = ragged(batch["labels"])
                empty = np.flatnonzero(np.maximum.reduceat(labels, offsets[:-1]) == MASKED)
                faults += [
                    Offender(file=file.name, row=done + i + 1, detail="no label")
                    for i in empty.tolist()
                ]
                done += batch.num_rows
    if faults:
        return proof(faults, "", "written rows have no label", "Report this with the recipe.")
    return _overall(evidence, "empty_labels", "had nothing to train on")


def row_accounting(evidence: BuildEvidence) -> Verdict:
    """Each example is kept or rejected, never both or neither."""
    store = evidence.runner.store
    expected: dict[Origin, list[Ints]] = defaultdict(list)
    for piece in evidence.slices:
        own = expected[piece.source, piece.file]
        own.append(to_numpy(store.read(piece.conversations)["row"]) << _PART_BITS)
        if piece.tokens:
            table = store.read(piece.tokens)
            own.append(to_numpy(table["row"]) << _PART_BITS | to_numpy(table["part"]))
    rejected: dict[Origin, list[int]] = defaultdict(list)
    for entry in read_rejects(evidence.folder / REJECTS):
        rejected[entry["source"], entry["file"]].append(entry["row"] << _PART_BITS | entry["part"])

    faults: list[Offender] = []
    nothing = np.zeros(0, np.int64)
    for origin in dict.fromkeys([*expected, *rejected, *(origin for _, origin in evidence.kept)]):
        kept = [evidence.kept.get((split, origin), nothing) for split in evidence.manifest.splits]
        fates = np.concatenate([*map(_distinct, kept), np.array(rejected[origin], np.int64)])
        due = _distinct(np.concatenate([nothing, *expected[origin]]))
        fates.sort()
        if not np.array_equal(fates, due):
            faults += _offenders(origin, np.setdiff1d(due, fates), "neither kept nor rejected")
            faults += _offenders(origin, fates[1:][np.diff(fates) == 0], "accounted for twice")
            faults += _offenders(origin, np.setdiff1d(fates, due), "not in the source")
    for name, split in evidence.manifest.splits.items():
        listed = sum(len(examples) for (side, _), examples in evidence.kept.items() if side == name)
        tables = [read_arrow(evidence.folder / file.name) for file in split.data]
        packs = [
            chunk
            for t in tables
            if "seq_lengths" in t.schema.names
            for chunk in t["seq_lengths"].chunks
        ]
        written = sum(len(chunk.flatten()) for chunk in packs) or sum(
            table.num_rows for table in tables
        )
        if listed != written:
            faults.append(
                Offender(file=PROVENANCE, detail=f"it lists {listed} of {written} {name} examples")
            )
    holds = "every example is either kept or rejected"
    return proof(
        faults, holds, "examples are not accounted for exactly once", "Report this with the recipe."
    )


def _distinct(values: Ints) -> Ints:
    ordered = np.sort(values)
    return ordered.compress(np.diff(ordered, prepend=-1) != 0)


def split_leakage(evidence: BuildEvidence) -> Verdict:
    """No split key is in two splits."""
    if len(evidence.manifest.splits) == 1:
        return proof([], "there is only one split", "", "")
    tables = defaultdict(list)
    receipts = row_keys(evidence.recipe, evidence.slices, evidence.runner)
    for piece, receipt in zip(evidence.slices, receipts, strict=True):
        tables[piece.source, piece.file].append(evidence.runner.store.read(receipt.shards[0]))
    keys = {}
    for (split, origin), examples in evidence.kept.items():
        rows, own = (
            np.concatenate([to_numpy(t[name]) for t in tables[origin]])
            for name in ("row", "split_key")
        )
        keys[split, origin] = own[np.searchsorted(rows, examples >> _PART_BITS)]
    held_out = np.concatenate([own for (split, _), own in keys.items() if split == "validation"])
    faults: list[Offender] = []
    for (split, origin), own in keys.items():
        if split == "train":
            leaking = _distinct(evidence.kept[split, origin][np.isin(own, held_out)])
            faults += _offenders(origin, leaking, "its split key is in validation too")
    return proof(
        faults,
        "no split key is in two splits",
        "training examples leak",
        "Report this with the recipe.",
    )


def contamination_rate(evidence: BuildEvidence) -> Verdict:
    """Rows that overlap an evaluation file. They are left out."""
    found = {
        (entry["source"], entry["file"], entry["row"]): entry["detail"]
        for entry in read_rejects(evidence.folder / REJECTS)
        if entry["reason"] == Reason.CONTAMINATED
    }
    counts = Counter(source for source, _, _ in found)
    entered = {name: c.rows_read for name, c in evidence.manifest.sources.items()}
    what = "overlap an evaluation file"
    advice = "They are left out. If the matches are boilerplate, raise `ngram` or narrow `columns`."
    own = [
        rate(counts[s.name], entered[s.name], s.checks.contamination_rate, what, advice)
        for s in evidence.recipe.sources
    ]
    status = worst(verdict.status for verdict in own)
    overall = rate(
        len(found), sum(entered.values()), evidence.recipe.checks.contamination_rate, what, advice
    )
    first = list(found.items())[:OFFENDERS_SHOWN]
    offenders = [Offender(file=file, row=row, detail=detail) for (_, file, row), detail in first]
    culprit = overall if overall.status is status else next(v for v in own if v.status is status)
    return overall.model_copy(
        update={
            "status": status,
            "summary": culprit.summary,
            "advice": culprit.advice,
            "offenders": offenders,
        }
    )


def drift(evidence: BuildEvidence) -> Verdict:
    """How far a source's rows fell, or its trained share moved, since the previous build."""
    changes = []
    for source in evidence.recipe.sources:
        before, now = (
            (evidence.previous or {}).get(source.name),
            evidence.manifest.sources[source.name],
        )
        if not before or not before.rows_kept:
            continue
        old, new = (counts.trained_tokens / max(counts.tokens, 1) for counts in (before, now))
        for size, detail in (
            (
                1 - now.rows_kept / before.rows_kept,
                f"kept rows fell from {before.rows_kept:,} to {now.rows_kept:,}",
            ),
            (abs(new - old), f"the trained share of its tokens went from {old:.0%} to {new:.0%}"),
        ):
            changes.append(
                (size, judge(size, source.checks.drift), Offender(file=source.name, detail=detail))
            )
    tripped = [offender for _, status, offender in changes if status is not Status.PASS]
    calm = (
        "no source drifted since the previous build"
        if changes
        else "there is no previous build to compare"
    )
    return Verdict(
        status=worst(status for _, status, _ in changes),
        summary=f"{tripped[0].file}: {tripped[0].detail}" if tripped else calm,
        value=max((size for size, _, _ in changes), default=0),
        warn=evidence.recipe.checks.drift.warn,
        fail=evidence.recipe.checks.drift.fail,
        count=len(tripped),
        offenders=tripped[:OFFENDERS_SHOWN],
        advice="`dataprep diff` shows what changed. If it is intended, do nothing." * bool(tripped),
    )
