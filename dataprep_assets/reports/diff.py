"""`dataprep diff`: the inputs, settings and counts that differ between two builds."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from dataprep_assets.builds.manifest import Amount, Manifest, SourceCounts
from dataprep_assets.builds.output_folder import Output
from dataprep_assets.builds.reading.location import locate
from dataprep_assets.builds.reading.reader import BuildFiles
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.reports.diff_examples import Surplus, read_examples, surplus
from dataprep_assets.reports.named_builds import find_build
from dataprep_assets.reports.rows.changes import RowChanges, row_changes

ChangeKind = Literal["input", "setting", "tokenizer", "library"]


class Change(BaseModel, frozen=True):
    """`None` on one side means that it is not there."""

    kind: ChangeKind
    name: str
    before: Any
    after: Any


class Figure(BaseModel, frozen=True):
    before: int | float
    after: int | float


class ChangedRow(BaseModel, frozen=True):
    source: str
    file: str
    row: int
    note: str


class SomeRows(BaseModel, frozen=True):
    rows: int
    first: list[ChangedRow]


class RowsByOrigin(BaseModel, frozen=True):
    gained: SomeRows
    lost: SomeRows
    changed: SomeRows
    moved: int
    unchanged: int
    caveat: str


class Difference(BaseModel, frozen=True):
    before: str
    after: str
    changes: list[Change]
    sources: dict[str, dict[str, Figure]]
    total: dict[str, Figure]
    gained: list[Surplus]
    lost: list[Surplus]
    rows: RowsByOrigin


def diff(
    first: str | None, second: str | None, open_output: Callable[[], Output], listed: int = 5
) -> Difference:
    """By default, `second` is the latest build, and `first` the one that it replaced."""
    after = find_build(second or "latest", open_output)
    if first is not None:
        return compare(find_build(first, open_output), after, listed)
    output = open_output()
    if replaced := output.replaced_by(after.name):
        return compare(output.builds / replaced.id, after, listed)
    raise RecipeError(
        f"There is no build before {after.name} to compare it with: it is the first, or "
        "`dataprep gc` has removed the other. Name two builds."
    )


def recorded_changes(a: Manifest, b: Manifest) -> list[Change]:
    views: dict[ChangeKind, Callable[[Manifest], dict[str, Any]]] = {
        "input": _inputs,
        "setting": _settings,
        "tokenizer": _tokenizer,
        "library": lambda manifest: manifest.libraries | {"engines": manifest.engines},
    }
    changes = [
        change for kind, view in views.items() for change in _changes(kind, view(a), view(b))
    ]
    return _without_inherited(changes)


def compare(first: Path, second: Path, listed: int) -> Difference:
    builds = BuildFiles(locate(first)), BuildFiles(locate(second))
    a, b = (build.manifest for build in builds)
    names = dict.fromkeys([*b.sources, *a.sources])
    old, new = map(read_examples, builds)
    return Difference(
        before=a.id,
        after=b.id,
        changes=recorded_changes(a, b),
        sources={name: _paired(_figures(a, [name]), _figures(b, [name])) for name in names},
        total=_paired(_figures(a, list(names)), _figures(b, list(names))),
        gained=surplus(new, old),
        lost=surplus(old, new),
        rows=_by_origin(row_changes(*builds), listed),
    )


def _by_origin(changes: RowChanges, listed: int) -> RowsByOrigin:
    def some(kind: str) -> SomeRows:
        places = getattr(changes, kind)
        entries = (changes.before if kind == "lost" else changes.after).at(places[:listed])
        noted = zip(entries, changes.notes(kind, slice(listed)), strict=True)
        return SomeRows(rows=len(places), first=[ChangedRow(**e, note=note) for e, note in noted])

    return RowsByOrigin(
        gained=some("gained"),
        lost=some("lost"),
        changed=some("changed"),
        moved=changes.moved,
        unchanged=changes.same,
        caveat=changes.caveat,
    )


def _changes(
    kind: ChangeKind, a: dict[str, Any], b: dict[str, Any], at: str = ""
) -> Iterator[Change]:
    for key in a | b:
        before, after = a.get(key), b.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _changes(kind, before, after, f"{at}{key}.")
        elif before != after:
            if kind == "setting" and at in ("sources.", "decontaminate."):
                before, after = (
                    side["path"] or side["hub"] if isinstance(side, dict) else side
                    for side in (before, after)
                )
            yield Change(kind=kind, name=f"{at}{key}", before=before, after=after)


def _without_inherited(changes: list[Change]) -> list[Change]:
    """A recipe's setting is recorded again in each source, but is one change."""
    own = [c for c in changes if c.kind == "setting" and not c.name.startswith("sources.")]

    def inherited(change: Change) -> bool:
        return change.name.startswith("sources.") and any(
            change.name.endswith(f".{c.name}")
            and (c.before, c.after) == (change.before, change.after)
            for c in own
        )

    return [change for change in changes if not inherited(change)]


def _inputs(manifest: Manifest) -> dict[str, Any]:
    groups = [
        *(counts.files for counts in manifest.sources.values()),
        *manifest.evaluations.values(),
    ]
    return {f.name: f"{f.size:,} bytes, {f.checksum[:12]}" for files in groups for f in files}


def _settings(manifest: Manifest) -> dict[str, Any]:
    """Sources go by name, so that adding one does not seem to change those after it."""
    least = Recipe.model_validate({"tokenizer": "any", "sources": "any", "decontaminate": "any"})
    defaults = least.model_dump(mode="json", exclude={"output"})
    settings: dict[str, Any] = _completed(manifest.recipe, defaults)
    for key, names in (("sources", manifest.sources), ("decontaminate", manifest.evaluations)):
        own = (_completed(each, defaults[key][0]) for each in manifest.recipe.get(key, ()))
        settings[key] = dict(zip(names, own, strict=False))
    return settings


def _completed(recorded: Any, default: Any) -> Any:
    """A setting that a build's release did not have counts as its default, so it is no change."""
    if not (isinstance(recorded, dict) and isinstance(default, dict)):
        return recorded
    return default | {key: _completed(value, default.get(key)) for key, value in recorded.items()}


def _tokenizer(manifest: Manifest) -> dict[str, Any]:
    files = {f.name: f.checksum[:12] for f in manifest.files if f.name.startswith("tokenizer/")}
    return manifest.tokenizer.model_dump() | files


def _figures(manifest: Manifest, names: list[str]) -> dict[str, float]:
    sources = [manifest.sources.get(name, SourceCounts()) for name in names]
    figures: dict[str, float] = {
        key: sum(getattr(counts, key) for counts in sources)
        for key in ("rows_read", "rows_kept", "tokens", "trained_tokens")
    }
    for split in manifest.splits:
        figures[f"{split}_examples"] = sum(c.splits.get(split, Amount()).examples for c in sources)
    train = manifest.splits["train"]
    trained = sum(counts.splits.get("train", Amount()).trained_tokens for counts in sources)
    figures["share_of_examples"] = figures["train_examples"] / max(train.examples, 1)
    figures["share_of_trained_tokens"] = trained / max(train.trained_tokens, 1)
    for reason, count in (item for counts in sources for item in counts.rejected.items()):
        figures[f"rejected.{reason}"] = figures.get(f"rejected.{reason}", 0) + count
    return figures


def _paired(a: dict[str, float], b: dict[str, float]) -> dict[str, Figure]:
    return {key: Figure(before=a.get(key, 0), after=b.get(key, 0)) for key in b | a}
