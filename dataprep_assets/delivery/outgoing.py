"""The copy of a build that is pushed: its data, with a manifest and a card of its own."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dataprep_assets.builds.card.data_card import data_card
from dataprep_assets.builds.manifest import (
    CARD,
    FINDINGS,
    MANIFEST,
    PROVENANCE,
    REJECTS,
    FileHash,
    Manifest,
    read_manifest,
)
from dataprep_assets.builds.provenance import PROVENANCE_SCHEMA
from dataprep_assets.builds.rejects import read_rejects, write_rejects
from dataprep_assets.cache.files import hash_file
from dataprep_assets.cache.saved_dataset import SPLITS_FILE
from dataprep_assets.checks.verify import verify
from dataprep_assets.delivery.local_details import ShortNames, without_local_details
from dataprep_assets.errors import DataprepError
from dataprep_assets.recipe.base import slug
from dataprep_assets.recipe.destination import Destination

_PRIVATE_FILES = {"rejects": REJECTS, "findings": FINDINGS}


@dataclass(frozen=True)
class OutgoingCopy:
    """A build as one destination gets it."""

    manifest: Manifest
    files: dict[str, Path]
    """Each file's name in the copy, and where its bytes are. They are sent in this order, so
    that `load_from_disk` and `verify` find nothing to open until all the data is there."""
    absent: list[str]
    """Files that the copy must not have, though an earlier push may have sent them."""
    withheld: list[str]
    """What of the build stays home, in words."""

    @property
    def folder(self) -> str:
        return f"builds/{self.manifest.id}"


def outgoing_copy(build: Path, destination: Destination, scratch: Path) -> OutgoingCopy:
    """The files that differ from the build's own are written into `scratch`."""
    if problems := verify(build).problems:
        raise DataprepError(
            f"{build / problems[0].file} is damaged, so nothing was pushed: "
            f"{problems[0].detail}. `dataprep run` mends it."
        )
    home = read_manifest(build)
    short = ShortNames(home)
    absent = [name for key, name in _PRIVATE_FILES.items() if key not in destination.include]
    entries = {file.name: file for file in home.files if file.name not in absent}
    paths = {name: build / name for name in sorted(entries, key=SPLITS_FILE.__eq__)}
    withheld = [file.name for file in home.files if file.name in absent]
    has_kept_columns = pq.read_schema(build / PROVENANCE).names != PROVENANCE_SCHEMA.names
    bare = has_kept_columns and "kept_columns" not in destination.include
    withheld += [f"the kept columns of {PROVENANCE}"] * bare

    rewritten = [PROVENANCE, FINDINGS, REJECTS] if short else [PROVENANCE] * bare
    for name in filter(entries.__contains__, rewritten):
        paths[name] = path = scratch / name
        if name == REJECTS:
            write_rejects(path, map(short, read_rejects(build / name)))
        else:
            columns = PROVENANCE_SCHEMA.names if bare and name == PROVENANCE else None
            _rewrite_table(build / name, path, columns, short)
        entries[name] = FileHash(name=name, size=path.stat().st_size, checksum=hash_file(path))

    manifest = without_local_details(home, short).model_copy(
        update={
            "files": list(entries.values()),
            "withheld": [file for file in home.files if entries.get(file.name) != file],
        }
    )
    texts = {CARD: _card(manifest, destination), MANIFEST: manifest.model_dump_json(indent=2)}
    for name, text in texts.items():
        paths[name] = scratch / name
        paths[name].write_text(text, encoding="utf-8")
    return OutgoingCopy(manifest, paths, absent, withheld)


def _rewrite_table(whole: Path, copy: Path, columns: list[str] | None, short: ShortNames) -> None:
    """With only some of its columns, and the short names in `file`."""
    with pq.ParquetFile(whole) as reader:
        schema = pa.schema(f for f in reader.schema_arrow if not columns or f.name in columns)
        at = schema.get_field_index("file")
        with pq.ParquetWriter(copy, schema) as writer:
            for batch in reader.iter_batches(1 << 18, columns=columns):
                files = batch[at].dictionary_encode()
                names = pa.array(short(files.dictionary.to_pylist()), pa.string())
                writer.write_batch(
                    batch.set_column(at, schema.field(at), names.take(files.indices))
                )


def _card(manifest: Manifest, destination: Destination) -> str:
    """Its lines fetch the copy into a folder beside the trainer, and name no path of ours."""
    remote = "://" in destination.label and not destination.label.startswith(("file:", "local:"))
    return data_card(
        without_local_details(manifest, ShortNames(manifest, relative=True)),
        Path(f"{slug(manifest.name)}-{manifest.id}"),
        pushed_to=f"{destination.label}/builds/{manifest.id}" if remote else "",
    )
