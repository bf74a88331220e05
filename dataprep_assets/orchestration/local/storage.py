"""Dagster's default databases of runs and events, written over connections that stay open.

Dagster makes a new engine for every statement, so it compiles each anew, and SQLite checkpoints
after each. That is most of what a small run costs. The files are the same either way.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import sqlalchemy as sql

# Not exported, but these are the paths by which Dagster's documentation names them in dagster.yaml.
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.runs import SqliteRunStorage

_INDEX = "index"


def _engine(url: str) -> sql.Engine:
    engine = sql.create_engine(url, connect_args={"timeout": 30})
    # With a write-ahead log, a power cut can then lose the last events but harm no file.
    sql.event.listen(
        engine, "connect", lambda opened, _: opened.execute("PRAGMA synchronous=NORMAL")
    )
    return engine


class OpenRunStorage(SqliteRunStorage):
    def __init__(self, conn_string: str, inst_data: Any = None) -> None:
        self._engine = _engine(conn_string)
        super().__init__(conn_string, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "OpenRunStorage":
        return cls.from_local(inst_data=inst_data, **config_value)

    def connect(self) -> AbstractContextManager[sql.Connection]:  # type: ignore[override]
        return self._engine.begin()

    def dispose(self) -> None:
        self._engine.dispose()
        super().dispose()


class OpenEventLog(SqliteEventLogStorage):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._engines: dict[str, sql.Engine] = {}
        self._present: set[tuple[str, str]] = set()
        super().__init__(*arguments, **options)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "OpenEventLog":
        return cls(inst_data=inst_data, **config_value)

    def add_run(self, run_id: str) -> None:
        """Make a new run's database, before anyone else knows its id, after the index's pattern.

        Dagster would load all its migrations twice, and wait for the disk after each table.
        """
        with self.index_connection() as index:
            own = "SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%' ORDER BY rowid"
            schema = index.exec_driver_sql(own).scalars().all()
            revisions = index.exec_driver_sql("SELECT * FROM alembic_version").scalars().all()
        with self._engine(run_id).begin() as database:
            for statement in ("PRAGMA journal_mode=WAL", "BEGIN", *schema):
                database.exec_driver_sql(statement)
            for revision in revisions:
                database.exec_driver_sql("INSERT INTO alembic_version VALUES (?)", (revision,))

    def run_connection(self, run_id: str | None = None) -> AbstractContextManager[sql.Connection]:
        assert run_id is not None  # It is empty for an event that a sensor reports.
        if run_id not in self._engines:
            with super().run_connection(run_id):  # It creates the run's tables.
                pass
        return self._engine(run_id).begin()

    def index_connection(self) -> AbstractContextManager[sql.Connection]:
        return self._engine(_INDEX).begin()

    def has_table(self, table_name: str) -> bool:
        return self._has("table", table_name, super().has_table)

    def has_secondary_index(self, name: str) -> bool:
        return self._has("index", name, super().has_secondary_index)

    def _has_asset_key_col_on_connection(self, conn: sql.Connection, column_name: str) -> bool:
        ask = super()._has_asset_key_col_on_connection
        return self._has("column", column_name, lambda name: ask(conn, name))

    def _has(self, kind: str, name: str, ask: Callable[[str], bool]) -> bool:
        """Dagster asks about the schema for each event, and nothing leaves it during a run."""
        if (kind, name) not in self._present and ask(name):
            self._present.add((kind, name))
        return (kind, name) in self._present

    def dispose(self) -> None:
        while self._engines:
            self._engines.popitem()[1].dispose()
        super().dispose()

    def _engine(self, shard: str) -> sql.Engine:
        if shard not in self._engines:
            self._engines[shard] = _engine(self.conn_string_for_shard(shard))
        return self._engines[shard]
