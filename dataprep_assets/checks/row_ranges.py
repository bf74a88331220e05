"""Which rows a `slice` and a `limit` take, decided again for `row_accounting`."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from dataprep_assets.builds.inputs import PreparedSource
from dataprep_assets.cache.arrow import to_numpy
from dataprep_assets.cache.store import Store
from dataprep_assets.checks.row_rates import first_of_rows
from dataprep_assets.checks.verdicts import Offender
from dataprep_assets.conversations.conversion import needs_whole_file
from dataprep_assets.conversations.linking.batch_joins import BATCH_FORMAT
from dataprep_assets.recipe.slices import Slice


def out_of_range(prepared: PreparedSource, store: Store) -> Iterator[Offender]:
    """Rows that were taken from outside the range, or passed over inside it."""
    source, record = prepared.source, prepared.conversations
    # A batch's results do not use a limit up, so its rows cannot be told by their places.
    if not (source.slice or source.limit) or BATCH_FORMAT in record.format_names:
        return
    tables = [(file, table) for file, table in record.tables(store) if len(table)]
    stored = sum(int(first_of_rows(to_numpy(table["row"])).sum()) for _, table in tables)
    due = (source.slice or Slice()).of(stored + record.counts["unread"])[: source.limit]
    before = 0
    for file, table in tables:
        rows = to_numpy(table["row"])
        places = before + np.cumsum(first_of_rows(rows)) - 1
        before = int(places[-1]) + 1
        inside = (due.start <= places) & (places < due.stop)
        wrong = ~inside & to_numpy(table["reason"].is_null())
        if not needs_whole_file(source, record.formats.get(file)):  # There, reasons are inherited.
            wrong |= inside & to_numpy(pc.starts_with(table["detail"].fill_null(""), "slice: "))
        detail = "it is on the wrong side of `slice` or `limit`"
        yield from (Offender(file=file, row=row, detail=detail) for row in rows[wrong].tolist())
    if tables and stored < due.stop:
        detail = f"reading stopped after {stored:,} rows, where {due.stop:,} were asked for"
        yield Offender(file=tables[-1][0], detail=detail)
