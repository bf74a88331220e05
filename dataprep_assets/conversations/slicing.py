"""A source's `slice`. Rows after it are unread, as with `limit`, and those before it filtered."""

from collections.abc import Iterable

from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.store import Receipt, Store
from dataprep_assets.causes import Cause
from dataprep_assets.conversations.detection.format_fit import header_names
from dataprep_assets.conversations.linking.batch_joins import BATCH_FORMAT
from dataprep_assets.errors import DataprepError
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.slices import Slice
from dataprep_assets.recipe.source import Reading, Source, settings_of
from dataprep_assets.sources.fingerprint import unchanged
from dataprep_assets.sources.model import Reader, Records, SourceRecord
from dataprep_assets.sources.readers import count_records


def with_slice_counted(source: Source, files: SourceRecord, runner: Runner) -> Source:
    """Of 200 rows, `slice: {start: 10%, stop: -50}` gives `slice: {start: 20}` and `limit: 150`."""
    if source.slice is None:
        return source
    names, tasks = header_names(source), []
    for own in files.bundles():
        content = [(file.file_type, file.compression, file.hash) for file in own], source.finds_rows
        key = cache_key(__name__, settings_of(source, Reading), sorted(names), content)
        readers = [Reader(file, file.whole, source, names) for file in own]
        tasks.append(Task(own[0].label, key, _count, (readers,)))
    total = sum(r.counts["rows"] for r in runner.cached(f"{source.name}: counting", tasks, Receipt))
    rows = sliced_rows(source, total)
    return source.model_copy(update={"slice": Slice(start=rows.start), "limit": rows.stop})


def refuse_shares_of_a_batch(source: Source, formats: Iterable[str]) -> None:
    """A batch's result lines are in the total, but use up neither a slice nor a `limit`."""
    bounds = (source.slice.start, source.slice.stop or 0) if source.slice else ()
    needs_total = any(isinstance(bound, str) or bound < 0 for bound in bounds)
    if needs_total and list(formats).count(BATCH_FORMAT) > 1:
        raise DataprepError(
            f"{source.name} is a batch in several files, so its `slice` cannot count from the end "
            "or in percent. Give numbers of requests from the start."
        )


def sliced_rows(source: Source, total: int) -> range:
    """Those of its `total` rows that its `slice` and its `limit` leave, counted from 0."""
    if not (rows := (source.slice or Slice()).of(total)[: source.limit]):
        raise DataprepError(f"The `slice` of {source.name} holds none of its {total:,} rows.")
    return rows


def within(records: Records, rows: range) -> Records:
    """The records at these positions, with the others filtered in their places."""
    before, after = (
        Rejected(Reason.FILTERED, Cause("slice: the row comes {note}", where, key="slice"))
        for where in ("before its start", "after its end")
    )
    for position, (row, record) in enumerate(records):
        yield row, record if position in rows else before if position < rows.start else after


def from_the_slices_start(records: Records, source: Source, left: int | None) -> Records:
    """The records of one chunk, before which all but `left` of the source's `limit` were read."""
    if not (source.slice and source.limit and left):
        return records
    return within(records, range(int(source.slice.start) - (source.limit - left), left))


def _count(store: Store, key: str, readers: list[Reader]) -> Receipt:
    rows = 0
    for reader in readers:
        with unchanged(reader.file, reader.chunk):
            rows += count_records(reader)
    return Receipt(counts={"rows": rows})
