"""The check that a build's rows are the examples that its provenance names."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dataprep_assets.annotations.hashing import splitmix64
from dataprep_assets.builds.kinds import kind_of
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.cache.arrow import Ints, offsets_of, ragged, read_arrow, to_numpy
from dataprep_assets.checks.accounting import OUR_FAULT
from dataprep_assets.checks.evidence import (
    BuildEvidence,
    FilesKey,
    example_numbers,
    of_split,
    offenders_of,
)
from dataprep_assets.checks.exported_rows import misexported
from dataprep_assets.checks.manifest_counts import miscounted, miscounted_rejects
from dataprep_assets.checks.verdicts import Offender, Verdict, proof
from dataprep_assets.checks.written_examples import (
    Written,
    message_checksum,
    read_written,
    span_checksums,
)
from dataprep_assets.tokenization.checksums import checksums


def build_content(evidence: BuildEvidence) -> Verdict:
    """The written ids and labels are, in order, those of the examples that the provenance names."""
    manifest, faults, written = evidence.manifest, list[Offender](), {}
    for name, split in manifest.splits.items():
        firsts = offsets_of([file.rows for file in split.data]).tolist()
        calls = [
            (file.name, _read_file, (evidence.folder, file.name, first, manifest))
            for file, first in zip(split.data, firsts, strict=False)
        ]
        files = evidence.runner.each(f"training set: reading {name} back", calls)
        written[name] = np.concatenate([file.examples for file in files])
        faults += [fault for file in files for fault in file.faults]
    faults += miscounted(manifest, evidence.provenance, written)
    rejects = Counter[tuple[str, str]]()
    for (reason, (source, _)), numbers in evidence.rejected.items():
        rejects[source, reason] += len(numbers)
    faults += miscounted_rejects(manifest, rejects)
    due = _due(evidence)
    for name, examples in written.items():
        if len(listed := of_split(evidence.provenance, name)) == len(examples):
            faults += _differing(evidence, listed, examples, due)
    faults += misexported(evidence.folder, manifest, evidence.recipe.exports)
    holds = "every written example is the one that the provenance names"
    return proof(faults, holds, "faults in what was written", OUR_FAULT)


def _read_file(folder: Path, name: str, first: int, manifest: Manifest) -> Written:
    return read_written(read_arrow(folder / name), name, first, manifest)


def _due(evidence: BuildEvidence) -> dict[FilesKey, Ints]:
    """For some files, three rows: their examples' numbers, and their two checksums."""
    found = defaultdict(list)
    for group in evidence.groups:
        assert group.tokens
        table = evidence.runner.store.read(group.tokens)
        own = np.stack([example_numbers(table), *_checksums(table, evidence.manifest)])
        found[group.source, group.origins].append(own[:, np.argsort(own[0])])
    return {origin: np.concatenate(own, axis=1) for origin, own in found.items()}


def _checksums(shard: pa.Table, manifest: Manifest) -> tuple[Ints, Ints]:
    if not kind_of(manifest).tokenized:
        rows = (json.loads(text or "{}") for text in shard["trainer_columns"].to_pylist())
        content = np.fromiter(
            (message_checksum(row, manifest) for row in rows), np.int64, len(shard)
        )
        return content, np.zeros(len(shard), np.int64)
    ids = to_numpy(shard["checksum"])  # `text_integrity` has held it against the shard's ids.
    if "token_type_ids" in manifest.columns:
        ids = ids + splitmix64(checksums(*ragged(shard["token_type_ids"])))
    edges, offsets = ragged(shard["trained"])
    if "seq_lengths" in manifest.columns:  # In a pack, an example's first token is masked.
        edges = np.maximum(edges, 1)
    return ids.view(np.int64), span_checksums(edges, offsets)


def _differing(
    evidence: BuildEvidence, listed: pa.Table, written: NDArray[np.void], due: dict[FilesKey, Ints]
) -> Iterator[Offender]:
    for key, positions, numbers in evidence.by_origin(listed):
        known = due.get(key, np.full((3, 1), -1))
        number, content, spans = known.take(known[0].searchsorted(numbers), 1, mode="clip")
        other = (number != numbers) | (content != written["content"][positions])
        relabelled = ~other & (spans != written["spans"][positions])
        for wrong, what in ((other, "content"), (relabelled, "labels")):
            yield from offenders_of(
                key, np.sort(numbers[wrong]), f"it was written with other {what}"
            )
