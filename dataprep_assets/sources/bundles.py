"""Bundles: runs of small files that one task reads, and that stay as they are when files come."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from dataprep_assets.origins import MOST_FILES
from dataprep_assets.sources import chunking
from dataprep_assets.sources.model import SourceFile


def bundle_names(files: Sequence[SourceFile], old: Mapping[str, str]) -> list[str]:
    """The bundle of each file, which is named after its first. `old` has those of the last look.

    A new file between two of one bundle joins it, since rows stay in the order of their files. Any
    other starts a bundle, so that a new day's files cost only themselves.
    """
    known = [old.get(file.label) for file in files]
    runs = [(name, len(list(run))) for name, run in groupby(known)]
    around = [None, *(name for name, _ in runs), None]
    names: list[str | None] = []
    for (name, count), before, after in zip(runs, around, around[2:], strict=False):
        names += [name or (before if before == after else None)] * count
    # A file of several chunks stands alone, so that more lines at its end cost only themselves.
    keys = (f"{f.label}\0" if f.chunks[1:] else name for f, name in zip(files, names, strict=True))
    found: list[str] = []
    for name, run in groupby(keys):
        own = files[len(found) : len(found) + len(list(run))]
        fits = name and len(own) <= MOST_FILES and sum(f.size for f in own) <= chunking.CHUNK_BYTES
        found += [own[0].label] * len(own) if fits else _half_filled(own)
    return found


def _half_filled(files: Sequence[SourceFile]) -> Iterator[str]:
    """That leaves room for files to join them, or to grow."""
    name, count, size = "", 0, 0
    for file in files:
        count, size = count + 1, size + file.size
        if not name or count > MOST_FILES // 2 or size > chunking.CHUNK_BYTES // 2:
            name, count, size = file.label, 1, file.size
        yield name
