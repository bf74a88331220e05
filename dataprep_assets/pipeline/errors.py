"""`Staleness`, and the errors of a step that cannot make its asset."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from dataprep_assets.cache.records import Record
from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.errors import DataprepError, RecipeError


class Staleness(StrEnum):
    """Why the planner finds an asset due."""

    MISSING = "it has not been made"
    SETTINGS = "its settings or its code changed"
    TOKENIZER = "the tokenizer changed"
    UPSTREAM = "what it is made from changed"
    FILES = "its files changed"
    TOUCHED = "its files were saved again"
    UNPUBLISHED = "its build is not the latest"
    UNSOUND = "it is damaged, or fails a check"
    UNRECORDED = "Dagster does not show it as made"
    NEEDED = "its checks guard an asset that is due"
    ALWAYS = "each `dataprep run` makes it"


class Stale(DataprepError):
    """An asset was never made, or was made from other inputs or settings than today's."""

    def __init__(self, key: str, why: Staleness) -> None:
        super().__init__(key, why)
        self.key, self.why = key, why

    def __str__(self) -> str:
        return f"`{self.key}` is out of date: {self.why}. Materialize it, and all that follows it."


class Blocked(DataprepError):
    """A check failed, so nothing was published."""

    def __init__(self, verdicts: list[Verdict], record: Record | None = None) -> None:
        """`record` is given where the asset's own checks failed, and is kept for its verdicts."""
        super().__init__(verdicts, record)
        self.verdicts, self.record = verdicts, record

    def __str__(self) -> str:
        failed = [v for v in self.verdicts if v.status is Status.FAIL]
        lines = [f"{v.asset} {v.check}: {v.summary}" for v in failed]
        return "\n".join(["Nothing was published, since these checks fail:", *lines])


@contextmanager
def naming_variant(variant: str) -> Iterator[None]:
    """Say in a plain error which variant it is about. The others name their asset."""
    try:
        yield
    except DataprepError as error:
        if variant and type(error) in (DataprepError, RecipeError):
            raise type(error)(f"In the variant `{variant}`: {error}") from None
        raise
