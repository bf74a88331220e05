"""Proofs that a build holds what it should: every example once, and no key on both sides."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from dataprep_assets.cache.arrow import Ints
from dataprep_assets.cache.store import Shard
from dataprep_assets.checks.evidence import PART_BITS, BuildEvidence, FileKey, example_numbers
from dataprep_assets.checks.row_rates import first_of_rows
from dataprep_assets.checks.verdicts import Offender, Verdict, proof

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
    faults += _misaccounted(evidence)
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
