"""Freeing old builds and shards. A file goes only if there is proof that we wrote it."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from dataprep_assets.builds.manifest import CARD, FORMAT_VERSION, MANIFEST, Manifest
from dataprep_assets.builds.output_folder import DISCARDED, Output, is_intact, remove
from dataprep_assets.pipeline.cache_usage import unused_cache_files
from dataprep_assets.pipeline.exclusion_note import ExclusionNote
from dataprep_assets.pipeline.state import State
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.reports.deletion import (
    Deletion,
    EraseRuns,
    applied_exclusions,
    finish_deletion,
)
from dataprep_assets.reports.named_builds import pinned


class Collection(BaseModel):
    """What `gc` removed, or would remove."""

    dry_run: bool
    builds_kept: dict[str, str] = {}
    """Why each one stays, newest first. That of a variant is named `<variant>/<id>`."""
    builds_removed: list[str] = []
    cache_files_removed: int = 0
    bytes_freed: int = 0
    left_alone: list[Path] = []
    """What stands among the builds but is not ours."""
    former_variants: list[Path] = []
    """The output folders of variants that the recipe no longer has. A trainer may be using them."""
    run_is_live: bool = False
    """If so, the cache was left as it is."""

    deletion: Deletion | None = None
    """What was done about the rows of `exclude_from`, if it lists any."""

    def free(self, path: Path) -> None:
        inside = path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]
        self.bytes_freed += sum(file.lstat().st_size for file in inside if file.is_file())
        if not self.dry_run:
            remove(path)


def collect(
    recipe: Recipe, keep: int, *, dry_run: bool = False, erase_runs: EraseRuns | None = None
) -> Collection:
    """With `erase_runs`, it also finishes the deletion of the rows that `exclude_from` lists."""
    state, done = State(recipe), Collection(dry_run=dry_run)
    outputs = {each.variant: Output(each) for each in recipe.family}
    for output in outputs.values():
        output.require_own()
    exclusions = applied_exclusions(recipe)
    for variant, output in outputs.items():
        if output.builds.is_dir():
            with output.locked(sweep=False):
                for leftover in output.leftovers():
                    done.free(leftover)
                _collect_builds(output, variant and f"{variant}/", keep, exclusions, done)
    done.former_variants = sorted(
        p for p in outputs[""].variants.glob("*/") if p.name not in outputs
    )
    if state.folder.is_dir():
        # A live run may be about to use any entry, even one that no record names yet.
        with state.idle() as idle:
            done.run_is_live = not idle
            for path in list(unused_cache_files(recipe)) if idle else ():
                done.free(path)
                done.cache_files_removed += 1
            if erase_runs:
                kept = done.builds_kept
                done.deletion = finish_deletion(
                    recipe, kept, erase_runs, idle=idle, dry_run=dry_run
                )
            if done.deletion:
                done.deletion.remains += (f"the builds in {p}" for p in done.former_variants)
    return done


def _collect_builds(
    output: Output, prefix: str, keep: int, exclusions: ExclusionNote | None, done: Collection
) -> None:
    newest_first = dict.fromkeys(entry.id for entry in reversed(output.history()))
    folders = {path.name: path for path in sorted(output.builds.iterdir())}
    ours = {
        name: manifest
        for name in newest_first
        if name in folders and (manifest := _own_manifest(folders[name]))
    }
    done.left_alone += [path for name, path in folders.items() if name not in ours]
    whole = [name for name in ours if (folders[name] / MANIFEST).exists()]
    links = sorted(path for path in output.folder.iterdir() if path.is_symlink())
    # A build from before the last exclusion may hold its rows, so being recent does not save it.
    recent = [name for name in whole[:keep] if not exclusions or name in exclusions.builds]
    reasons = dict.fromkeys(recent, "recent")
    reasons |= {link.resolve().name: f"linked from {link.name}" for link in links}
    reasons |= dict.fromkeys(pinned(output), "pinned") | {output.latest_id() or "": "latest"}
    for name, manifest in ours.items():
        if name in reasons and name in whole:
            done.builds_kept[prefix + name] = reasons[name]
        else:
            _discard(folders[name], manifest, done)
            done.builds_removed.append(prefix + name)


def _own_manifest(build: Path) -> Manifest | None:
    """Also that of a build which an earlier `gc` died while removing."""
    for name in () if build.is_symlink() else (MANIFEST, DISCARDED):
        with suppress(OSError, ValidationError):
            manifest = Manifest.model_validate_json((build / name).read_bytes())
            if manifest.id == build.name and manifest.format_version <= FORMAT_VERSION:
                return manifest
    return None


def _discard(build: Path, manifest: Manifest, done: Collection) -> None:
    """Remove the files that the manifest lists. Those that were added or edited stay."""

    def inside(path: Path) -> bool:
        return path.resolve() == build.resolve() / path.relative_to(build)

    listed = [build / file.name for file in manifest.files if not Path(file.name).is_absolute()]
    intact = {build / file.name for file in manifest.files if is_intact(build, file)}
    marker = build / MANIFEST
    if not marker.exists():
        marker = build / DISCARDED
    elif not done.dry_run:
        marker = marker.replace(build / DISCARDED)
    own = [path for path in listed if path in intact] + [build / CARD, marker]
    own = [path for path in own if path.is_file() and inside(path)]
    others = (path for path in sorted(build.rglob("*")) if path.is_symlink() or not path.is_dir())
    done.left_alone += [path for path in others if path not in own]
    for path in own:
        done.free(path)
    folders = {up for path in listed for up in path.parents if up.is_relative_to(build)}
    for folder in [] if done.dry_run else sorted(filter(inside, folders), reverse=True):
        with suppress(OSError):  # It holds someone else's files.
            folder.rmdir()
