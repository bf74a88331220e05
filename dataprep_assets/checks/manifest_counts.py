"""A build's manifest and provenance, held against what its data files and rejects really hold."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dataprep_assets.builds.kinds import kind_of
from dataprep_assets.builds.manifest import MANIFEST, PROVENANCE, Amount, Manifest
from dataprep_assets.cache.arrow import to_numpy
from dataprep_assets.checks.evidence import of_split
from dataprep_assets.checks.verdicts import Offender


def miscounted(
    manifest: Manifest, provenance: pa.Table, written: Mapping[str, NDArray[np.void]]
) -> Iterator[Offender]:
    """`written` has the examples of each split, as they were read from its data files."""
    tokenized = kind_of(manifest).tokenized
    if unknown := set(pc.unique(provenance["split"]).to_pylist()) - manifest.splits.keys():
        yield Offender(file=PROVENANCE, detail=f"it names the unknown split `{min(unknown)}`")
    for name, split in manifest.splits.items():
        examples, listed = written[name], of_split(provenance, name)
        yield from _differing(f"rows in {name}", split.rows, sum(file.rows for file in split.data))
        if len(listed) != len(examples):
            detail = f"it lists {len(listed):,} {name} examples, but {len(examples):,} were written"
            yield Offender(file=PROVENANCE, detail=detail)
            continue
        for column in ("index", "offset", "length") if tokenized else ("index",):
            if count := np.count_nonzero(to_numpy(listed[column]) != examples[column]):
                detail = f"its `{column}` is wrong for {count:,} {name} examples"
                yield Offender(file=PROVENANCE, detail=detail)
        measures = {"tokens": to_numpy(listed["length"])}
        measures |= {"trained_tokens": examples["trained_tokens"]} if tokenized else {}
        yield from _amount(name, split, measures, np.ones(len(listed), bool))
        for source, counts in manifest.sources.items():
            own = to_numpy(pc.equal(listed["source"], source))
            amount = counts.splits.get(name, Amount())
            yield from _amount(f"{name} from `{source}`", amount, measures, own)


def misattributed(manifest: Manifest, provenance: pa.Table) -> Iterator[Offender]:
    """Each source's files and kept rows. A row may count several times, once for each record."""
    for name, counts in manifest.sources.items():
        own = provenance.filter(pc.equal(provenance["source"], name))
        files = set(pc.unique(own["file"]).to_pylist())
        if unlisted := files - {file.name for file in counts.files}:
            yield Offender(file=MANIFEST, detail=f"`{name}` lacks its file {min(unlisted)}")
        rows = len(own.group_by(["file", "row"]).aggregate([]))
        if not rows <= counts.rows_kept <= min(len(own), counts.rows_read):
            detail = f"it states {counts.rows_kept:,} of {counts.rows_read:,} rows of `{name}` kept"
            yield Offender(file=MANIFEST, detail=f"{detail}, and the provenance names {rows:,}")


def miscounted_rejects(manifest: Manifest, found: Counter[tuple[str, str]]) -> Iterator[Offender]:
    """`found` counts the lines of `rejected.jsonl` by source and reason."""
    stated = Counter(
        {
            (name, reason): count
            for name, source in manifest.sources.items()
            for reason, count in source.rejected.items()
        }
    )
    for source, reason in stated | found:
        what = f"`{reason}` rejects from `{source}`"
        yield from _differing(what, stated[source, reason], found[source, reason])


def _amount(
    what: str, stated: Amount, measures: Mapping[str, NDArray[np.int32]], own: NDArray[np.bool_]
) -> Iterator[Offender]:
    yield from _differing(f"examples in {what}", stated.examples, int(np.count_nonzero(own)))
    for name, values in measures.items():
        found = int(values.sum(where=own, dtype=np.int64))
        yield from _differing(f"{name.replace('_', ' ')} in {what}", getattr(stated, name), found)


def _differing(what: str, stated: int, found: int) -> Iterator[Offender]:
    if stated != found:
        yield Offender(
            file=MANIFEST, detail=f"it states {stated:,} {what}, but there are {found:,}"
        )
