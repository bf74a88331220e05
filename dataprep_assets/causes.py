"""The cause of a reject, as fields. Its sentence is written from them, and never read back."""

from typing import Any, NamedTuple

import orjson


class Cause(NamedTuple):
    """`Cause("{similarity:.0%} like {related}", related_file="a.csv", related_row=7, …)`.

    `wording` is always a literal of ours. Any other text, which may hold braces, goes in `note`.
    """

    wording: str = "{note}"
    note: str = ""
    related_source: str | None = None
    """The row that it repeats, continues or overlaps. An evaluation file has no source."""
    related_file: str | None = None
    related_row: int | None = None
    related_part: int | None = None
    """Where that row has several records, which of them it is, unless it is the first."""
    similarity: float | None = None
    length: int | None = None
    """The number that was out of bounds."""
    least_length: int | None = None
    """In its place, where counting stopped early."""
    key: str | None = None
    """The setting that decided, with its column: `max_length`, `filters.where.score`, `review`."""
    decision: str | None = None
    """The hash by which a review decision names the row."""

    @property
    def related(self) -> str:
        part = f", part {self.related_part}" if self.related_part else ""
        source = f" ({self.related_source})" if self.related_source else ""
        return f"{self.related_file}:{self.related_row}{part}{source}"

    @property
    def detail(self) -> str:
        return self.wording.format(related=self.related, **self._asdict())

    @property
    def stored(self) -> str | None:
        """Its fields as a shard holds them."""
        return orjson.dumps(fields).decode() if (fields := self.fields()) else None

    def fields(self) -> dict[str, Any]:
        """What `rejected.jsonl` gives beside `detail`."""
        named = zip(self._fields[2:], self[2:], strict=True)
        return {name: value for name, value in named if value is not None}
