"""How a peer's prepared rows differ from a build's."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def _rows(folder):
    for file in sorted((folder / "train").glob("data-*.arrow")):
        for batch in pa.ipc.open_stream(pa.memory_map(str(file))):
            columns = (batch[name] for name in ("input_ids", "labels"))
            for ids, labels in zip(*columns, strict=True):
                yield ids.values.to_numpy(), labels.values.to_numpy()


def compare(build, prepared, max_length):
    """Count our rows by how they compare. Rows are matched by their ids, as peers drop some."""
    theirs = {hash(ids.astype(np.int32).tobytes()): labels for ids, labels in _rows(prepared)}
    lengths = pq.read_table(build / "provenance.parquet")["length"].to_pylist()
    counts = Counter()
    for (ids, labels), length in zip(_rows(build), lengths, strict=True):
        other = theirs.get(hash(ids.tobytes()))
        if other is None:
            # A cut may fall a few tokens early, so as not to split a character.
            counts["cut differently" if length > max_length - 8 else "other ids"] += 1
        elif np.array_equal(labels, other):
            counts["same ids and labels"] += 1
        else:
            extra = (labels == -100) & (other != -100)
            after_stop = np.roll(labels != -100, 1)
            only_that = np.array_equal(labels, np.where(extra & after_stop, -100, other))
            counts["also trains the token after each turn" if only_that else "other labels"] += 1
    return dict(counts.most_common())
