"""Proving that a build is whole and agrees with its manifest, wherever it is, with no recipe."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel
from xxhash import xxh3_128_hexdigest

from dataprep_assets.builds.kinds import kind_of
from dataprep_assets.builds.manifest import MANIFEST, REJECTS, FileHash, Manifest
from dataprep_assets.builds.provenance import PROVENANCE_SCHEMA
from dataprep_assets.builds.reading.location import Location, locate
from dataprep_assets.builds.reading.reader import BuildFiles
from dataprep_assets.cache.arrow import all_batches
from dataprep_assets.cache.files import digest
from dataprep_assets.cache.store import ArrowFile
from dataprep_assets.checks.manifest_counts import misattributed, miscounted, miscounted_rejects
from dataprep_assets.checks.verdicts import Offender
from dataprep_assets.checks.written_examples import EXAMPLE, read_written
from dataprep_assets.errors import DataprepError

PROBLEMS_SHOWN = 20


class Verification(BaseModel, frozen=True):
    location: str
    """The build's folder or URL, without credentials."""
    id: str
    files: int
    size: int
    """The bytes of those files."""
    examples: int
    problems: list[Offender]
    """The first few. There are none if the build is whole."""

    @property
    def passed(self) -> bool:
        return not self.problems


def verify(
    path: str | os.PathLike[str], *, storage_options: dict[str, Any] | None = None
) -> Verification:
    """Read every byte of a build: its checksums, schema, counts, provenance and labels.

    `path` is a folder or any fsspec URL. An output folder, or a URL that was pushed to, stands for
    its latest build. Raises `DataprepError` where there is no readable manifest.
    """
    return verify_at(locate(path, storage_options))


def verify_at(location: Location) -> Verification:
    build = BuildFiles(location)
    manifest = build.manifest
    problems = list(_manifest_problems(build.location, manifest)) or _file_problems(build)
    return Verification(
        location=build.location.label,
        id=manifest.id,
        files=len(manifest.files),
        size=sum(file.size for file in manifest.files),
        examples=sum(split.examples for split in manifest.splits.values()),
        problems=problems[:PROBLEMS_SHOWN],
    )


def _manifest_problems(location: Location, manifest: Manifest) -> Iterator[Offender]:
    """The id is a hash of the list of files, so it vouches for every checksum."""
    listed = {file.name: file for file in manifest.files}
    at_home = listed | {file.name: file for file in manifest.withheld}
    details = []
    if digest([file for _, file in sorted(at_home.items())])[:16] != manifest.id:
        details.append(f"its list of files is not that of build {manifest.id}")
    folder = PurePosixPath(location.root)
    if folder.parent.name == "builds" and _is_id(folder.name) and folder.name != manifest.id:
        details.append(f"it describes build {manifest.id}, but stands in the folder {folder.name}")
    for file in (file for split in manifest.splits.values() for file in split.data):
        if listed.get(file.name) != FileHash(
            name=file.name, size=file.size, checksum=file.checksum
        ):
            details.append(f"its splits and its list of files disagree on {file.name}")
    data = {file.name for split in manifest.splits.values() for file in split.data}
    for name in listed:
        if name.startswith("/") or ".." in name.split("/"):
            details.append(f"it lists {name}, which is outside the build")
        elif (
            PurePosixPath(name).match("data-*-of-*.arrow")
            and name.count("/") == 1
            and name not in data
        ):
            details.append(f"its splits leave out {name}")
    if not kind_of(manifest).fits(manifest):
        details.append(f"its columns and formats are not those of the kind `{manifest.kind}`")
    for key in ("name", "max_length"):
        recorded = manifest.recipe.get(key)
        if "${" not in str(recorded) and getattr(manifest, key) != recorded:
            details.append(f"its `{key}` is not that of its recipe")
    for verdict in manifest.verdicts:
        if verdict.get("status") == "fail":
            details.append(f"it records that `{verdict.get('check')}` failed")
    return (Offender(file=MANIFEST, detail=detail) for detail in details)


def _is_id(name: str) -> bool:
    return len(name) == 16 and set(name) <= set("0123456789abcdef")


def _file_problems(build: BuildFiles) -> list[Offender]:
    manifest, problems, written = build.manifest, list[Offender](), {}
    for name, split in manifest.splits.items():
        examples, first = [np.zeros(0, EXAMPLE)], 0
        for file in split.data:
            examples.append(_data_file(build, file, first, problems))
            first += file.rows
        written[name] = np.concatenate(examples)
    data = {file.name for split in manifest.splits.values() for file in split.data}
    for other in (file for file in manifest.files if file.name not in data):
        _whole(build.location, other, problems)
    if problems:  # What is counted in damaged files would only repeat their damage.
        return problems
    provenance = build.provenance(PROVENANCE_SCHEMA.names)
    problems += [*miscounted(manifest, provenance, written), *misattributed(manifest, provenance)]
    if build.lists(REJECTS):
        rejects = build.rejects().group_by(["source", "reason"]).aggregate([("row", "count")])
        found = {(r["source"], r["reason"]): r["row_count"] for r in rejects.to_pylist()}
        problems += miscounted_rejects(manifest, Counter(found))
    return problems


def _whole(
    location: Location, file: FileHash | ArrowFile, problems: list[Offender]
) -> pa.Buffer | None:
    """A file's bytes, unless there is a problem to note."""
    try:
        content = location.buffer(file.name)
    except DataprepError as error:
        detail = str(error).removeprefix(f"Cannot read {file.name} of {location.label}: ")
    else:
        if content.size != file.size:
            detail = f"it has {content.size:,} bytes of the {file.size:,} written"
        elif xxh3_128_hexdigest(content) != file.checksum:
            detail = "its checksum is not the one written"
        else:
            return content
    problems.append(Offender(file=file.name, detail=detail))
    return None


def _data_file(
    build: BuildFiles, file: ArrowFile, first: int, problems: list[Offender]
) -> NDArray[np.void]:
    if (content := _whole(build.location, file, problems)) is not None:
        try:
            table = pa.Table.from_batches(all_batches(pa.BufferReader(content)))
            table.validate(full=True)
            columns = {field.name: str(field.type) for field in table.schema}
            if list(columns.items()) != list(build.manifest.columns.items()):
                raise ValueError("its columns are not those of the manifest")
            if table.num_rows != file.rows:
                raise ValueError(f"it holds {table.num_rows:,} rows of the {file.rows:,} stated")
            found = read_written(table, file.name, first, build.manifest)
        except (pa.ArrowException, OSError, ValueError) as error:
            problems.append(Offender(file=file.name, detail=str(error)))
        else:
            problems += found.faults
            return found.examples
    return np.zeros(0, EXAMPLE)
