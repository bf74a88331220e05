"""`findings.parquet`: where the screens found something. It never holds what they found."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dataprep_assets.annotations import findings
from dataprep_assets.cache.arrow import to_numpy
from dataprep_assets.cache.store import Store
from dataprep_assets.origins import files_and_rows
from dataprep_assets.selection.example_pool import ShardGroup

_OWN = [field for field in findings.SCHEMA if field.name != "record"]
SCHEMA = pa.schema([("source", pa.string()), ("file", pa.string()), *_OWN])


def write_findings(path: Path, store: Store, groups: Sequence[ShardGroup]) -> None:
    """As one table, so that its bytes do not depend on how the files were cut into shards."""
    tables = [SCHEMA.empty_table()]
    for group in groups:
        if shard := group.annotations.get(findings.Findings.name):
            table = store.read(shard)
            positions, rows = files_and_rows(to_numpy(table["row"]))
            columns = {field.name: table[field.name] for field in _OWN} | {"row": rows}
            origin = (
                pa.repeat(group.source, len(table)),
                pa.array(group.origins.files).take(positions),
            )
            tables.append(pa.table([*origin, *columns.values()], SCHEMA))
    pq.write_table(pa.concat_tables(tables).combine_chunks(), path, compression="zstd")
