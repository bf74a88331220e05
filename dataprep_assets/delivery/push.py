"""Pushing the latest build. It can be repeated: each push sends only what is missing or wrong."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from dataprep_assets.builds.manifest import POINTER
from dataprep_assets.builds.output_folder import Output
from dataprep_assets.delivery.outgoing import outgoing_copy
from dataprep_assets.delivery.remotes import Pointer, remote_for
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.destination import Destination
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.secrets import first_line


class Pushed(BaseModel, frozen=True):
    """What one push did."""

    url: str
    """The copy's own folder, which never changes."""
    id: str
    files: int
    files_sent: int
    bytes_sent: int
    withheld: list[str]
    read_back: dict[str, Path] = Field({}, exclude=True)
    """The build's own files that the copy was seen to have, byte for byte. It is never stored."""

    @property
    def summary(self) -> str:
        """`Sent 9 of 11 files (3.5 MB). Stayed home: rejected.jsonl.`"""
        sent = f"Sent {self.files_sent} of {self.files} files ({self.bytes_sent / 1e6:,.1f} MB)."
        return f"{sent} Stayed home: {', '.join(self.withheld)}." if self.withheld else sent


def destinations_for(
    recipe: Recipe, url: str | None, folder: Path, include: Sequence[str], public: bool
) -> list[Destination]:
    """Those that a command means. A URL that the recipe lists keeps its settings from there."""
    chosen: list[dict[str, Any]] = [
        dict(known)
        for known in recipe.push
        if url is None or url.rstrip("/") in (known.url, known.label)
    ]
    if url is not None and not chosen:
        chosen = [{"url": url if "://" in url or not url else str(folder / user_path(url))}]
    if not chosen:
        raise RecipeError(f"Give a URL, or list one under `push` in {recipe.file.name}.")
    for settings in chosen:
        settings["include"] = (*settings.get("include", ()), *include)
        settings["public"] = settings.get("public") or public
    try:
        return [Destination.model_validate(settings) for settings in chosen]
    except ValidationError as error:
        problem = error.errors()[0]
        where = "--include: " if "include" in problem["loc"] else ""
        raise RecipeError(f"{where}{problem['msg'].removeprefix('Value error, ')}.") from None


def push_to_each(recipe: Recipe, destinations: Sequence[Destination]) -> list[Pushed]:
    """One that fails holds up no other, and is reported at the end."""
    results, failures = [], []
    for destination in destinations:
        try:
            results.append(push(recipe, destination))
        except DataprepError as error:
            failures.append(error)
    if failures:
        lines = [*dict.fromkeys(map(str, failures)), *(f"Pushed: {done.url}" for done in results)]
        raise type(failures[0])("\n".join(lines))
    return results


def push(recipe: Recipe, destination: Destination) -> Pushed:
    """Copy `latest`, which has passed its checks, and then point `latest.json` at it."""
    output = Output(recipe)
    output.require_own()
    if not output.latest():
        raise DataprepError(f"`{recipe.title}` has no build to push. Make one with `dataprep run`.")
    remote = remote_for(destination, recipe.work_path)
    if Path(remote.url.removeprefix("file://")).resolve().is_relative_to(recipe.base.output_folder):
        raise RecipeError(f"{destination.label} is in the recipe's own `output`. Push elsewhere.")
    # One push at a time, or a slow one could put the pointer back to an older build.
    with FileLock(output.folder / ".push.lock"), TemporaryDirectory() as scratch:
        copy = outgoing_copy(output.builds / str(output.latest_id()), destination, Path(scratch))
        pointer = Path(scratch) / POINTER
        content = Pointer(id=copy.manifest.id, name=recipe.title).model_dump_json()
        pointer.write_text(content, encoding="utf-8")
        with explained(destination, "push to"):
            if (before := remote.pointer()) and before.name not in (None, recipe.title):
                raise DataprepError(f"it holds the builds of another recipe, `{before.name}`")
            sent = remote.send(copy, pointer)
        return Pushed(
            url=f"{destination.label}/{copy.folder}",
            id=copy.manifest.id,
            files=len(copy.files),
            files_sent=len(sent),
            bytes_sent=sum(copy.files[name].stat().st_size for name in sent),
            withheld=copy.withheld,
            read_back={
                name: path
                for name, path in copy.files.items()
                if remote.reads_back and not path.is_relative_to(scratch)
            },
        )


@contextmanager
def explained(destination: Destination, doing: str) -> Iterator[None]:
    """Turn whatever a storage client raises into one line that holds no secret."""
    try:
        yield
    except Exception as error:  # Each client has its own kinds.
        cause = first_line(error)
        for option in destination.storage_options.values():
            if isinstance(secret := option.get_secret_value(), str) and len(secret) > 3:
                cause = cause.replace(secret, "***")
        raise DataprepError(f"Cannot {doing} {destination.label}: {cause.rstrip('.')}.") from None
