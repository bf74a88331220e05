"""Leaving out the rows that a screen is set to `drop`."""

from collections import defaultdict

import numpy as np
import pyarrow.compute as pc

from dataprep_assets.annotations.findings import Findings
from dataprep_assets.conversations.numbering import record_keys
from dataprep_assets.reasons import Reason
from dataprep_assets.screening.model import Screen, described
from dataprep_assets.selection.example_pool import ExamplePool


def remove_screened(pool: ExamplePool) -> None:
    """A row that several screens drop gets the first of them as its reason."""
    details: dict[str, dict[int, str]] = defaultdict(dict)
    for number, group in enumerate(pool.groups):
        if not (shard := group.annotations.get(Findings.name)):
            continue
        table = pool.store.read(shard)
        table = table.filter(pc.equal(table["action"], "drop"))
        keys, own, first = record_keys(table), pool.record_keys(number), pool.span(number).start
        starts, ends = (first + np.searchsorted(own, keys, side) for side in ("left", "right"))
        for line, start, end in zip(table.to_pylist(), starts, ends, strict=True):
            for example in range(start, end):
                detail = described(line["kind"], line["message"])
                details[line["screen"]].setdefault(example, detail)
    for screen in Screen:
        pool.remove_each(details[screen], Reason(screen))
