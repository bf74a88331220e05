"""The source rows that two builds gained, lost and changed, matched by where they came from."""

import re
from dataclasses import dataclass
from itertools import pairwise, permutations

import numpy as np
import pyarrow as pa

from dataprep_assets.annotations.hashing import Hashes, splitmix64
from dataprep_assets.builds.kinds.base import WrittenTokens
from dataprep_assets.builds.reading.contents import hashed
from dataprep_assets.builds.reading.entries import Entries, origin_of
from dataprep_assets.builds.reading.reader import BuildFiles
from dataprep_assets.cache.arrow import Flags, Ints, binary_buffers, flat, offsets_of, to_numpy

_WHITESPACE = b" \t\r\n"
_CAVEATS = {
    "trained text": "The tokenizers differ, so only the rows' trained text is compared. An "
    "edited prompt goes unseen.",
    "origin": "One build stores ids and the other messages, so the rows' content is not compared.",
}


@dataclass(frozen=True)
class RowChanges:
    """Each row is given by the position of its first kept entry."""

    before: Entries
    after: Entries
    compared_by: str
    """`tokens`, `messages`, `trained text` across tokenizers, or `origin` across kinds."""
    edited: set[str]
    """The files that differ."""
    gained: Ints
    """In the later build."""
    lost: Ints
    """In the earlier build."""
    changed: Ints
    changed_from: Ints
    """The same rows in the earlier build."""
    other_content: Flags
    """For each changed row, whether its content differs, and not only its split or repeats."""
    moved: int
    """Rows that are the same, at another place of an edited file."""
    same: int

    @property
    def caveat(self) -> str:
        return _CAVEATS.get(self.compared_by, "")

    def notes(self, kind: str, some: slice) -> list[str]:
        """For some rows that were `gained`, `lost` or `changed`, what is different about each."""
        if kind == "changed":
            pairs = self.changed_from[some], self.changed[some], self.other_content[some]
            return [self._change(*row) for row in zip(*pairs, strict=True)]
        own, other = (self.after, self.before) if kind == "gained" else (self.before, self.after)
        word, notes = "was" if kind == "gained" else "now", []
        for entry in own.at(getattr(self, kind)[some]):
            there = other.at(other.of_row(origin_of(entry))[:1])
            # In an edited file, another row may stand at that place.
            known = there and there[0]["reason"] and entry["file"] not in self.edited
            notes.append(f"{word} rejected as {there[0]['reason']}" if known else "")
        return notes

    def _change(self, before: int, after: int, other_content: bool) -> str:
        def facts(entries: Entries, place: int) -> tuple[str, str, str]:
            own = entries.at(entries.of_row(origin_of(entries.at(np.array([place]))[0])))
            kept = [entry for entry in own if entry["fate"] == "kept"]
            tokens = sum({entry["part"]: entry["length"] for entry in kept}.values())
            splits = " and ".join(sorted({entry["split"] for entry in kept}))
            return splits, f"{len(kept):,}", f"{tokens:,}"

        both = zip(
            ("split", "examples", "tokens"),
            facts(self.before, before),
            facts(self.after, after),
            strict=True,
        )
        moved = [f"{name} {a} → {b}" for name, a, b in both if a != b]
        return ", ".join(["other content"] * bool(other_content) + moved)


def _trained_text_hashes(build: BuildFiles, other: BuildFiles) -> Hashes:
    """Without whitespace and the markers of either tokenizer, such as `<think>`.

    What is one's marker is the other's plain text, so it has to go from both.
    """
    contents = build.contents
    markers = {
        marker.translate(None, _WHITESPACE)
        for own in (contents, other.contents)
        for marker in own.spellings.take(own.added_ids).to_pylist()
    }
    pattern = re.compile(b"|".join(map(re.escape, sorted(markers, key=len, reverse=True))))

    def of_tokens(tokens: WrittenTokens) -> Hashes:
        chosen = tokens.labels >= 0
        starts, data = binary_buffers(contents.spellings.take(tokens.ids[chosen]))
        edges = pairwise(starts[offsets_of(chosen)[tokens.examples]].tolist())
        texts = (data[a:b].tobytes().translate(None, _WHITESPACE) for a, b in edges)
        return hashed(pattern.sub(b"", text) for text in texts)

    return contents.measured_tokens(of_tokens)


class _Rows:
    """The source rows that a build kept, each as a few hashes."""

    def __init__(self, build: BuildFiles, examples: Hashes, edited: set[str]) -> None:
        entries = build.entries
        kept = np.flatnonzero(entries.among("fate", "kept"))
        starts = np.flatnonzero(np.diff(entries.row_numbers[kept], prepend=-1))
        self.places = kept[starts]

        def names(column: str, places: Ints) -> Hashes:
            coded = flat(entries.table[column])
            hashes = hashed(f"{column} {name}".encode() for name in coded.dictionary.to_pylist())
            return np.asarray(hashes[to_numpy(coded.indices.take(pa.array(places)))])

        own = splitmix64(examples[entries.numbers("example")[kept]]) * entries.distinct[kept]
        source = names("source", self.places)
        self.origin = splitmix64(source ^ names("file", self.places)) + splitmix64(
            entries.rows[self.places]
        )
        self.content = np.add.reduceat(own, starts) ^ source
        self.use = np.add.reduceat(names("split", kept), starts)
        self.may_move = entries.among("file", *edited)[self.places]


def _paired(ours: Hashes, theirs: Hashes, open_: tuple[Flags, Flags]) -> tuple[Ints, Ints]:
    """Pairs open rows with equal keys: the first with the first, the second with the second."""

    def numbered(keys: Hashes) -> Hashes:
        order = np.argsort(keys, kind="stable")
        repeats = np.empty(len(keys), np.int64)
        repeats[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
        return keys + splitmix64(repeats)

    a, b = np.flatnonzero(open_[0]), np.flatnonzero(open_[1])
    _, i, j = np.intersect1d(numbered(ours[a]), numbered(theirs[b]), True, return_indices=True)
    return a[i], b[j]


def _compared_by(before: BuildFiles, after: BuildFiles) -> str:
    if before.contents.tokenized != after.contents.tokenized:
        return "origin"
    if not before.contents.tokenized:
        return "messages"
    ours, theirs = before.contents.spellings, after.contents.spellings
    return "tokens" if ours.equals(theirs) else "trained text"


def row_changes(before: BuildFiles, after: BuildFiles) -> RowChanges:
    """A line inserted at the top of a file gains one row, and moves the others unchanged.

    So rows are paired in three rounds: by origin and content, then by content within the files that
    were edited, and last by origin alone. Only the last kind of pair differs in content.
    """
    by = _compared_by(before, after)
    files = [
        {(f.name, f.checksum) for counts in build.manifest.sources.values() for f in counts.files}
        for build in (before, after)
    ]
    edited = {name for name, _ in files[0] ^ files[1]} if by != "origin" else set()

    def hashes(build: BuildFiles, other: BuildFiles) -> Hashes:
        if by == "origin":
            return np.zeros(len(build.entries), np.uint64)
        return _trained_text_hashes(build, other) if by == "trained text" else build.contents.hashes

    a, b = (_Rows(own, hashes(own, other), edited) for own, other in permutations((before, after)))
    free_a, free_b = np.ones(len(a.places), bool), np.ones(len(b.places), bool)
    rounds = []
    for ours, theirs, only_a, only_b in (
        (a.origin ^ a.content, b.origin ^ b.content, free_a, free_b),
        (a.content, b.content, a.may_move, b.may_move),
        (a.origin, b.origin, free_a, free_b),
    ):
        rounds.append(pairs := _paired(ours, theirs, (free_a & only_a, free_b & only_b)))
        free_a[pairs[0]] = free_b[pairs[1]] = False
    i, j = np.concatenate(rounds, axis=1)
    i, j = i[np.argsort(j)], np.sort(j)
    other_content = a.content[i] != b.content[j]
    changed = other_content | (a.use[i] != b.use[j])
    moved = int(np.count_nonzero(~changed & (a.origin[i] != b.origin[j])))
    return RowChanges(
        before=before.entries,
        after=after.entries,
        compared_by=by,
        edited=edited,
        gained=b.places[free_b],
        lost=a.places[free_a],
        changed=b.places[j[changed]],
        changed_from=a.places[i[changed]],
        other_content=other_content[changed],
        moved=moved,
        same=int(np.count_nonzero(~changed)) - moved,
    )
