"""The saved results of users' `annotate` functions, by function and by row content.

These results may have cost money, so they are stored data, not a cache: every later release has
to find them under the same keys, and nothing of ours, such as a code version, enters a key.
"""

import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from dataprep_assets.errors import DataprepError

FILE_NAME = "annotations.sqlite"
_TABLE = """CREATE TABLE IF NOT EXISTS results (
    key TEXT PRIMARY KEY, columns TEXT NOT NULL, saved REAL NOT NULL
) WITHOUT ROWID"""


@dataclass(frozen=True)
class SavedResults:
    """A table from keys to JSON objects, which several processes can add to at once."""

    path: Path

    def get(self, keys: Collection[str]) -> dict[str, str]:
        with self._open() as database:
            query = "SELECT key, columns FROM results WHERE key = ?"
            return dict(row for key in keys for row in database.execute(query, (key,)))

    def add(self, results: Mapping[str, str]) -> dict[str, str]:
        """Returns what is saved for those keys. The first result stands, so all readers agree."""
        rows = [(key, columns, time.time()) for key, columns in results.items()]
        with self._open() as database:
            database.executemany("INSERT OR IGNORE INTO results VALUES (?, ?, ?)", rows)
        return self.get(results)

    def keys_saved_before(self, moment: float) -> set[str]:
        if not self.path.exists():
            return set()
        with self._open() as database:
            found = database.execute("SELECT key FROM results WHERE saved < ?", (moment,))
            return {key for (key,) in found}

    def erase(self, keys: Collection[str]) -> None:
        """Leaves none of their bytes in the file."""
        with self._open() as database:
            database.executemany("DELETE FROM results WHERE key = ?", ((key,) for key in keys))
            database.commit()
            database.execute("VACUUM")

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
                database.execute(_TABLE)
                yield database
        except sqlite3.Error as error:
            raise DataprepError(
                f"Cannot use the saved results of `annotate` in {self.path}: {error}. If the file "
                "is damaged, restore it, or remove it to have every row annotated again."
            ) from None
