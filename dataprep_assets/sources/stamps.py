"""The stamps of a source's files, which show a change without reading them."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import xxhash

from dataprep_assets.cache.files import digest
from dataprep_assets.errors import DataprepError
from dataprep_assets.file_stamp import stamp_of
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.secrets import first_line
from dataprep_assets.recipe.source import Files
from dataprep_assets.sources.hub import hub_commit
from dataprep_assets.sources.listing import Found, find_files
from dataprep_assets.sources.model import SourceRecord


class Unreachable(DataprepError):
    """Another machine did not say what a source holds, which may well be temporary."""


@dataclass(frozen=True)
class Stamps:
    """A source as it is now."""

    identity: str
    """Equal to `recorded_identity` of its record until a file is written, added or removed."""
    files: list[Found] = field(default_factory=list)

    def written_within(self, seconds: float) -> str | None:
        """A local file that has not rested that long."""
        for file in self.files:
            stamp = None if file.filesystem else stamp_of(Path(file.location))
            if stamp and stamp.age < seconds:
                return file.label
        return None

    def have_the_bytes_of(self, record: SourceRecord, deadline: float) -> bool:
        """Whether files were only touched. Not if that takes past a `time.monotonic` deadline."""
        if [file.label for file in self.files] != [file.label for file in record.files]:
            return False
        pairs = zip(self.files, record.files, strict=True)
        touched = [(new, old) for new, old in pairs if not new.stamp or new.stamp != old.stamp]
        if any(new.size not in (None, old.size) for new, old in touched):
            return False
        with suppress(Unreachable):
            return all(_hash(new, deadline) == old.hash for new, old in touched)
        return False


def stamps_of(recipe: Recipe, settings: Files) -> Stamps:
    """Raises `Unreachable`. What is wrong with local files is for a run to say."""
    try:
        if settings.hub and (commit := hub_commit(settings.hub, recipe.folder)):
            return Stamps(commit)
        listing = find_files(settings, recipe.folder, recipe.output_folder)
    except (DataprepError, OSError) as error:
        if settings.is_remote:
            raise Unreachable(str(error)) from None
        return Stamps("unlisted")
    # A server that tells nothing of a file's version leaves only its content to go by.
    stamps = [(f.label, f.stamp or (f.filesystem and _hash(f))) for f in listing.files]
    return Stamps(listing.commit or digest(stamps), listing.files)


def recorded_identity(record: SourceRecord) -> str:
    return record.commit or digest([(file.label, file.stamp or file.hash) for file in record.files])


def _hash(file: Found, deadline: float = float("inf")) -> str | None:
    hasher = xxhash.xxh3_128()
    try:
        with file.open_remote() if file.filesystem else Path(file.location).open("rb") as stream:
            while block := stream.read(1 << 20):
                if time.monotonic() > deadline:
                    return None
                hasher.update(block)
    except Exception as error:  # Each filesystem raises its own kinds.
        raise Unreachable(f"Cannot read {file.label}: {first_line(error)}") from None
    return hasher.hexdigest()
