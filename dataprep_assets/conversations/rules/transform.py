"""The user's `transform`: a function from one record to any number of records."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from dataprep_assets.causes import Cause
from dataprep_assets.conversations.numbering import MAX_RECORDS
from dataprep_assets.conversations.values import json_value
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.time_limit import time_limited
from dataprep_assets.sources.model import Record


@time_limited("`{name}`")
def transformed(name: str, function: Callable[[Any], Any], record: Record) -> list[Record]:
    """The function may return a record, `None` or an iterable of records, or yield them."""
    try:
        made = function(json_value(record))  # A copy, since filters read the row afterwards.
        several = [] if made is None else [made] if isinstance(made, Mapping | str) else made
        # A generator may yield one object again and again, so each is copied at once.
        records = [json_value(one) for one in islice(several, MAX_RECORDS + 1)]
    except Rejected as rejected:
        raise Rejected(Reason.FUNCTION_ERROR, f"{name}: {rejected.detail}") from None
    except (Exception, SystemExit) as error:
        raise Rejected(Reason.FUNCTION_ERROR, f"{name} raised {excerpt(error, 200)}") from None
    if not records:
        raise Rejected(Reason.FILTERED, Cause("{note} gave no record", name, key="transform"))
    if len(records) > MAX_RECORDS:
        raise Rejected(Reason.FUNCTION_ERROR, f"{name} gave more than {MAX_RECORDS:,} records")
    return [_folded(name, one) for one in records]


def _folded(name: str, made: Any) -> Record:
    if not isinstance(made, dict):
        raise Rejected(Reason.FUNCTION_ERROR, f"{name} gave {excerpt(made)}, which is no mapping")
    if len(record := {fold(key): value for key, value in made.items()}) < len(made):
        raise Rejected(Reason.FUNCTION_ERROR, f"{name} gave two keys that differ only in case")
    return record
