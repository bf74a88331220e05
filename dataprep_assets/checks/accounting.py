"""Proofs that a build holds what it should: every example once, and no key on both sides."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import ceil, floor

import numpy as np
import pyarrow as pa

from dataprep_assets.annotations.findings import Findings
from dataprep_assets.builds.manifest import PROVENANCE
from dataprep_assets.cache.arrow import Ints, to_numpy
from dataprep_assets.cache.store import Shard
from dataprep_assets.checks.evidence import PART_BITS, BuildEvidence, FileKey, example_numbers
from dataprep_assets.checks.row_ranges import out_of_range
from dataprep_assets.checks.row_rates import first_of_rows
from dataprep_assets.checks.selection_rules import misjudged
from dataprep_assets.checks.verdicts import Offender, Verdict, proof
from dataprep_assets.conversations.numbering import positions_of_parts, record_keys
from dataprep_assets.reasons import Reason

OUR_FAULT = "This is a fault in dataprep, not in the data. Please report it with the recipe."
_NOTHING = np.zeros(0, np.int64)


def _offenders(origin: FileKey, examples: Ints, detail: str) -> Iterator[Offender]:
    rows = (examples >> PART_BITS).tolist()
    return (Offender(file=origin[1], row=row, detail=detail) for row in rows)


def _distinct(ordered: Ints) -> Ints:
    return ordered.compress(first_of_rows(ordered))


def row_accounting(evidence: BuildEvidence) -> Verdict:
    """Each row of the source files is kept or rejected, never both or neither."""
    unread = [each for source in evidence.sources() for each in source.conversations.unaccounted]
    faults = [Offender(file=e.file, row=row, detail=e.detail) for e in unread for row in e.rows]
    for source in evidence.sources() if not unread else ():
        faults += out_of_range(source, evidence.runner.store)
    # What follows looks each example up, which takes an account that is in order.
    faults += list(_misaccounted(evidence)) or [
        *_misselected(evidence),
        *_screened_out(evidence),
        *_duplicates(evidence),
        *misjudged(evidence),
    ]
    return proof(
        faults,
        "every row of the source files is either kept or rejected",
        "rows are not accounted for exactly once",
        OUR_FAULT,
        unlisted=sum(each.count - len(each.rows) for each in unread),
    )


def _misaccounted(evidence: BuildEvidence) -> Iterator[Offender]:
    store = evidence.runner.store
    shards: dict[FileKey, list[Shard]] = defaultdict(list)
    for group in evidence.groups:
        shards[group.source, group.file] += filter(None, (group.conversations, group.tokens))
    rejected: dict[FileKey, list[Ints]] = defaultdict(list)
    for (_, origin), examples in evidence.rejected.items():
        rejected[origin].append(examples)

    for origin in dict.fromkeys([*shards, *rejected, *(origin for _, origin in evidence.kept)]):
        listed = [_NOTHING, *rejected[origin]]
        for split in evidence.manifest.splits:
            kept = evidence.kept.get((split, origin), _NOTHING)
            listed.append(_distinct(kept) if split == "train" else kept)
        fates = np.sort(np.concatenate(listed))
        made = [example_numbers(store.read(shard)) for shard in shards[origin]]
        due = _distinct(np.sort(np.concatenate([_NOTHING, *made])))
        if not np.array_equal(fates, due):
            yield from _offenders(origin, np.setdiff1d(due, fates), "neither kept nor rejected")
            yield from _offenders(origin, fates[~first_of_rows(fates)], "accounted for twice")
            yield from _offenders(origin, np.setdiff1d(fates, due), "not in the source")


def _misselected(evidence: BuildEvidence) -> Iterator[Offender]:
    """Examples on another side, or more or less often, than their source's settings allow."""
    rows: Counter[str] = Counter()
    for (split, origin), examples in evidence.kept.items():
        source, distinct = evidence.recipe.source(origin[0]), _distinct(examples)
        if source.split not in (None, split):
            yield from _offenders(origin, distinct, f"its source has `split: {source.split}`")
        if split == "train":
            if source.cap and not source.cap_per:
                rows[source.name] += len(np.unique(evidence.records_of(origin, distinct)))
            copies = np.diff(examples.searchsorted(distinct), append=len(examples))
            wrong = (copies < floor(source.repeat)) | (copies > ceil(source.repeat))
            detail = f"it is not trained as often as `repeat: {source.repeat:g}` asks"
            yield from _offenders(origin, distinct[wrong], detail)
    for source in evidence.recipe.sources:
        if source.cap and rows[source.name] > source.cap:
            detail = (
                f"it has {rows[source.name]:,} rows of `{source.name}`, past `cap: {source.cap}`"
            )
            yield Offender(file=PROVENANCE, detail=detail)


def _screened_out(evidence: BuildEvidence) -> Iterator[Offender]:
    """Kept examples in which a screen that is set to `drop` found something."""
    store = evidence.runner.store
    for (_, origin), examples in evidence.kept.items():
        screens = evidence.recipe.source(origin[0]).screen
        if not (dropping := [screen for screen, action in screens if action == "drop"]):
            continue
        groups = evidence.groups_by_origin[origin]
        found = pa.concat_tables(store.read(group.annotations[Findings.name]) for group in groups)
        dropped = record_keys(found)[np.isin(to_numpy(found["screen"]), dropping)]
        records = pa.concat_tables(store.read(group.conversations) for group in groups)
        lines = positions_of_parts(records, *np.divmod(examples, 1 << PART_BITS))
        wrong = _distinct(examples[np.isin(record_keys(records)[lines], dropped)])
        yield from _offenders(origin, wrong, "it has a finding that `screen` says to drop")


def _duplicates(evidence: BuildEvidence) -> Iterator[Offender]:
    """Two kept rows have the same content, or one that was removed as a copy has no original."""
    if evidence.recipe.dedup == "none":
        return
    originals, kept, copies = [], [], []
    for origin in evidence.groups_by_origin:
        keys = evidence.row_keys(origin, "content_high")
        removed = evidence.rejected.get((Reason.DUPLICATE, origin), _NOTHING)
        lines = evidence.records_of(origin, removed)
        originals.append(np.delete(keys, lines))
        copies.append((origin, removed, keys[lines]))
        sides = [evidence.kept.get((split, origin), _NOTHING) for split in evidence.manifest.splits]
        examples = np.concatenate(sides)
        lines, first = np.unique(evidence.records_of(origin, examples), return_index=True)
        kept.append((origin, examples[first], keys[lines]))
    known = np.sort(np.concatenate(originals))
    for origin, examples, keys in copies:
        alone = examples[known.take(known.searchsorted(keys), mode="clip") != keys]
        yield from _offenders(origin, alone, "it was removed as a duplicate, but is none")
    ordered = np.sort(np.concatenate([keys for *_, keys in kept]))
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    for origin, examples, keys in kept:
        yield from _offenders(origin, examples[np.isin(keys, twice)], "its duplicate was kept too")


def split_leakage(evidence: BuildEvidence) -> Verdict:
    """No split key is in two splits."""
    if len(evidence.manifest.splits) == 1:
        return proof([], "there is only one split", "", "")

    def keyed(split: str) -> Iterator[tuple[FileKey, Ints, Ints]]:
        """Each file's examples in a split, and their keys."""
        for origin in evidence.groups_by_origin:
            if (examples := evidence.kept.get((split, origin))) is not None:
                keys = evidence.row_keys(origin, "split_key")
                yield (
                    origin,
                    examples,
                    keys.take(evidence.records_of(origin, examples), mode="clip"),
                )

    held_out = np.sort(np.concatenate([_NOTHING, *(keys for *_, keys in keyed("validation"))]))
    faults: list[Offender] = []
    for origin, examples, keys in keyed("train") if len(held_out) else ():
        leaks = held_out.take(np.searchsorted(held_out, keys), mode="clip") == keys
        faults += _offenders(
            origin, _distinct(examples[leaks]), "its split key is in validation too"
        )
    return proof(faults, "no split key is in two splits", "training examples leak", OUR_FAULT)
