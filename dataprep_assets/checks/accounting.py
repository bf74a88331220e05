"""The checks `row_accounting` and `split_leakage`: where each source row ended up."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from dataprep_assets.annotations.split_keys import SplitKeys
from dataprep_assets.cache.arrow import Ints
from dataprep_assets.cache.store import Shard
from dataprep_assets.causes import Cause
from dataprep_assets.checks.evidence import (
    PART_BITS,
    BuildEvidence,
    FilesKey,
    example_numbers,
    offenders_of,
)
from dataprep_assets.checks.row_rates import first_of_rows
from dataprep_assets.checks.verdicts import Offender, Status, Verdict, proof
from dataprep_assets.reasons import Reason
from dataprep_assets.selection.example_pool import ExamplePool, first_with
from dataprep_assets.selection.twins import twins

OUR_FAULT = "This is a fault in dataprep, not in the data. Please report it with the recipe."
_NOTHING = np.zeros(0, np.int64)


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
    shards: dict[FilesKey, list[Shard]] = defaultdict(list)
    for group in evidence.groups:
        shards[group.source, group.origins] += filter(None, (group.conversations, group.tokens))
    rejected: dict[FilesKey, list[Ints]] = defaultdict(list)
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
            yield from offenders_of(origin, np.setdiff1d(due, fates), "neither kept nor rejected")
            yield from offenders_of(origin, fates[~first_of_rows(fates)], "accounted for twice")
            yield from offenders_of(origin, np.setdiff1d(fates, due), "not in the source")


_MANY_TWINS = 20
_TWINS_ADVICE = (
    "They share a prompt, answers or an image, such as one reference picture, with a held-out row. "
    "`dataprep find reason=in_validation` lists them. To train them all, give such rows a source "
    "with `split: train`."
)


def split_leakage(evidence: BuildEvidence) -> Verdict:
    """No training row has a held-out row's prompt, answers, image or `split_by` value."""
    if len(evidence.manifest.splits) == 1:
        return proof([], "there is only one split", "", "")
    pool = ExamplePool(evidence.recipe, evidence.groups, evidence.runner)
    pool.annotate(SplitKeys)
    numbers = pool.row << PART_BITS | pool.part
    training, held_out = np.zeros((2, len(numbers)), bool)
    for number, group in enumerate(pool.groups):
        own = pool.span(number)
        for split in evidence.manifest.splits:
            if (kept := evidence.kept.get((split, (group.source, group.origins)))) is not None:
                listed = kept.take(kept.searchsorted(numbers[own]), mode="clip") == numbers[own]
                (training if split == "train" else held_out)[own] |= listed
    others = twins(pool, np.flatnonzero(held_out), training)
    keys = pool.annotation(SplitKeys.name, "split_key")
    members = np.flatnonzero(held_out & pool.annotation(SplitKeys.name, "grouped"))
    others = np.maximum(others, np.append(members, -1)[first_with(keys, keys[members])])
    faults = [
        Offender(
            file=file,
            row=row,
            detail=pool.naming(others[example], Cause("it gives {related} away")).detail,
        )
        for example in pool.first_of_rows(training & (others >= 0))
        for file, row in [pool.origin(example)]
    ]
    verdict = proof(faults, "no training row gives a held-out row away", "rows leak", OUR_FAULT)
    for name, counts in () if faults else evidence.manifest.sources.items():
        lost = counts.rejected.get(Reason.IN_VALIDATION, 0)
        if lost >= max(_MANY_TWINS, counts.rows_read / 4):
            cost = f"but that cost `{name}` {lost:,} of its {counts.rows_read:,} rows"
            update = {"summary": f"{verdict.summary}, {cost}", "advice": _TWINS_ADVICE}
            return verdict.model_copy(update=update | {"status": Status.WARN})
    return verdict
