"""JSON that `datasets` reads back exactly.

It parses JSON columns with pandas, which reads `0.3` as 0.30000000000000004 but `30e-2` as 0.3.
So a number that it would misread gets another spelling, which is the same number to any parser.
"""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from dataprep_assets.conversations.model import as_json
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected

_MOST_DIGITS = 18
"""More could overflow the parser's integers."""


def exact_json(value: Any) -> str:
    """Raises `Rejected` for a value that has no such spelling."""
    if _reads_as(text := as_json(value), value):
        return text
    if isinstance(value, dict):
        return f"{{{', '.join(f'{as_json(k)}: {exact_json(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(exact_json, value))}]"
    for text in _spellings(value) if isinstance(value, float) and math.isfinite(value) else ():
        if float(text) == value and _reads_as(text, value):
            return text
    detail = f"`datasets` would not give the trainer {excerpt(value)} unchanged"
    raise Rejected(Reason.UNENCODABLE, detail)


def _reads_as(text: str, value: Any) -> bool:
    from pandas.io.json import ujson_loads  # Slow to import, and most builds have no JSON column.

    try:
        return bool(ujson_loads(text) == value)
    except ValueError:
        return False


def _spellings(number: float) -> Iterator[str]:
    """With ever more digits, and the point after each of them."""
    for count in range(1, _MOST_DIGITS + 1):
        rounded = Decimal(f"{number:.{count - 1}e}")
        for exponent in range(rounded.adjusted(), rounded.adjusted() - count, -1):
            yield f"{rounded.scaleb(-exponent):f}e{exponent}"
