"""The rows that would take a row's place: its duplicates, near duplicates and prefixes."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.annotations.row_keys import RowKeys
from dataprep_assets.annotations.sentences import Sentences
from dataprep_assets.builds.reading.entries import Origin
from dataprep_assets.builds.reading.reader import REJECTS_SCHEMA
from dataprep_assets.builds.rejects import rejects
from dataprep_assets.execution.tasks import Runner
from dataprep_assets.execution.workers import Workers
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.pipeline.state import State
from dataprep_assets.reasons import Reason
from dataprep_assets.reports.rows.related_rows import Repeats, giving_way_to
from dataprep_assets.reports.rows.run import Run
from dataprep_assets.selection.example_pool import ExamplePool
from dataprep_assets.selection.select import remove_repeats

IS_COPY = pc.field("reason").isin([Reason.DUPLICATE.value, Reason.NEAR_DUPLICATE.value])


def repeats_of(run: Run, origin: Origin, causes: pa.Table | None = None) -> Repeats:
    """A prefix in a `chain` is not among them: it is the turns before the row, which stay."""
    chained = pa.array([source.name for source in run.recipe.sources if source.chain], pa.string())
    is_prefix = (pc.field("reason") == Reason.PREFIX.value) & ~pc.field("source").isin(chained)
    causes = run.causes if causes is None else causes
    return giving_way_to(causes.filter(IS_COPY | is_prefix), origin)


def foreseen_repeats(run: Run, origin: Origin) -> Repeats:
    """The same, from comparing the last run's tokenized rows now, as if this one came first."""
    recipe, state = run.recipe, State(run.recipe)
    read = {asset.name: r for asset in CONVERSATIONS.assets(recipe) if (r := asset.stored(state))}
    groups = [group for group in run.shards.groups if group.tokens and group.source in read]
    if not groups:
        return {}
    with state.running(), TemporaryDirectory(dir=recipe.state_folder) as scratch:
        pool = ExamplePool(recipe, groups, Runner(state.store, Workers(1)))
        if recipe.dedup != "none":  # The run may have stopped before these.
            pool.annotate(RowKeys)
        if recipe.dedup == "near":
            pool.annotate(Sentences)
        in_file, (files, rows) = np.array([f == origin[:2] for f in pool.files()]), pool.origins()
        leads = (in_file[files] & (rows == origin.row)).astype(np.int8)
        if leads.any():
            remove_repeats(pool, read, leads, np.zeros_like(leads), Path(scratch))
        causes = pa.Table.from_pylist(list(rejects(state.store, groups, pool)), REJECTS_SCHEMA)
    return repeats_of(run, origin, causes)
