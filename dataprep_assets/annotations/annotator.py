"""An annotator: some columns that say something about each conversation of a shard."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from dataprep_assets.annotations.record import EvaluationRecord
from dataprep_assets.cache.arrow import Ints, to_numpy
from dataprep_assets.cache.store import Shard, Store
from dataprep_assets.conversations.model import Conversation, from_table
from dataprep_assets.origins import Origins
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source


class ConversationShard:
    """One shard, read and decoded once for all annotators. They must not change it."""

    def __init__(self, store: Store, shard: Shard, origins: Origins) -> None:
        """`origins` are for error messages. They must not reach a table, as they are in no key."""
        self.store, self.origins, self.table = store, origins, store.read_verified(shard)
        self.row_offset = shard.row_offset

    @cached_property
    def rows(self) -> Ints:
        """The numbers of the rows that were not rejected."""
        return np.asarray(to_numpy(self.table["row"])[to_numpy(self.table["reason"].is_null())])

    @cached_property
    def conversations(self) -> list[Conversation]:
        """The conversations of those rows."""
        return [conversation for _, conversation in from_table(self.table)]


class Annotator(BaseModel, frozen=True):
    """Its fields are all that it reads besides the shard, so they are its cache key.

    class Turns(Annotator, frozen=True):
        name = "turns"

        @classmethod
        def for_source(cls, recipe, source):
            return cls()

        def annotate(self, shard):
            turns = [len(conversation.messages) for conversation in shard.conversations]
            return pa.table({"row": shard.rows, "turns": turns})
    """

    name: ClassVar[str]

    @classmethod
    @abstractmethod
    def for_source(cls, recipe: Recipe, source: Source) -> Self | None:
        """`None` where nothing in the recipe would use its columns."""

    def with_evaluations(self, evaluations: Sequence[EvaluationRecord]) -> Self:
        """The same, with what it needs of the recipe's evaluation files."""
        return self

    @abstractmethod
    def annotate(self, shard: ConversationShard) -> pa.Table:
        """A table whose `row` column holds numbers from `shard.rows`, in order."""

    def summary(self, source: Source, tables: Iterable[pa.Table]) -> dict[str, Any]:
        """The fields of the source's record that follow from all its tables.

        Raises `RecipeError` for a mistake that shows only in all of them.
        """
        return {}
