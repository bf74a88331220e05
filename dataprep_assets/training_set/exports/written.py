"""What an export is given."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from dataprep_assets.recipe.model import Recipe
from dataprep_assets.storage.arrow import read_arrow
from dataprep_assets.storage.store import ArrowFile
from dataprep_assets.training_set.arranging import Arrangement
from dataprep_assets.training_set.pool import Pool
from dataprep_assets.training_set.writing import Target


@dataclass(frozen=True)
class Written:
    """A build whose splits are on disk."""

    recipe: Recipe
    target: Target
    data: dict[str, list[ArrowFile]]
    pool: Pool
    splits: dict[str, Arrangement]
    pad_id: int

    def tables(self, split: str) -> Iterator[pa.Table]:
        return (read_arrow(self.target.folder / file.name) for file in self.data[split])
