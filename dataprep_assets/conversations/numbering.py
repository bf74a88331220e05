"""The numbering of a source row's records and of their examples.

Most rows are one record. A `transform` or a nested format makes several, and each is then kept,
counted and split as a row of its own is. So tables are joined on `row` and `record`, not on `row`.

A record may give several examples, such as the windows of a document. `part` numbers those within
the row, taking the records in turn: of three records, the second has the parts 1, 4, 7 and so on.
So a record that is rejected before it has examples has a part too, which is its own number.
"""

import numpy as np
import pyarrow as pa

from dataprep_assets.cache.arrow import Ints, to_numpy

MAX_RECORDS = 200_000
"""The most that one row may give."""
_RECORD_BITS = 24


def record_columns(rows: Ints) -> dict[str, Ints]:
    """For the ascending rows `[7, 8, 8]`, `record` is `[0, 0, 1]` and `records` `[1, 2, 2]`."""
    first, end = np.searchsorted(rows, rows), np.searchsorted(rows, rows, "right")
    return {"record": np.arange(len(rows)) - first, "records": end - first}


def record_key(rows: Ints, records: Ints) -> Ints:
    """One number for a record within its file, which ascends as the records do."""
    return np.asarray(rows.astype(np.int64) << _RECORD_BITS | records)


def record_keys(table: pa.Table) -> Ints:
    """The key of each line of a table of conversations or of tokens."""
    return record_key(to_numpy(table["row"]), to_numpy(table["record"]))


def positions_of_parts(conversations: pa.Table, rows: Ints, parts: Ints) -> Ints:
    """Where the records of some examples stand in a table of conversations."""
    first = np.searchsorted(to_numpy(conversations["row"]), rows)
    return np.asarray(first + parts % to_numpy(conversations["records"]).take(first, mode="clip"))
