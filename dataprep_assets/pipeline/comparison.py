"""How many source rows the training splits of several builds have in common."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from dataprep_assets.builds.manifest import PROVENANCE
from dataprep_assets.cache.arrow import Ints, to_numpy
from dataprep_assets.checks.evidence import of_split

Rows = dict[tuple[str, str], Ints]


def rows_in_common(builds: Mapping[str, Path]) -> tuple[dict[str, int], int]:
    """Those that each has in common with the first, and those that all have."""
    counts, first, everywhere = dict[str, int](), Rows(), Rows()
    for name, build in builds.items():
        own = _trained_rows(build)
        if not counts:
            first = everywhere = own
        counts[name] = sum(map(len, _both(first, own).values()))
        everywhere = _both(everywhere, own)
    return counts, sum(map(len, everywhere.values()))


def _trained_rows(build: Path) -> Rows:
    coded = ["split", "source", "file"]
    with pq.ParquetFile(build / PROVENANCE, read_dictionary=coded) as file:
        table = file.read([*coded, "row"], use_threads=False).unify_dictionaries()
    files = of_split(table, "train").group_by(coded[1:]).aggregate([("row", "list")])
    columns = zip(
        files["source"].to_pylist(), files["file"].to_pylist(), files["row_list"], strict=True
    )
    return {(source, file): np.unique(to_numpy(rows.values)) for source, file, rows in columns}


def _both(a: Rows, b: Rows) -> Rows:
    return {file: np.intersect1d(a[file], b[file], assume_unique=True) for file in a if file in b}
