"""The Dagster instance of most tests: in memory, with its runs but without their events.

Storing and querying events would take four times as long as a small run's own work. Without them,
each asset on disk counts as recorded, so a second run launches only what the planner finds due.
The tests of what is recorded, in `orchestration/`, use the instance on disk that users get.
"""

import threading
from contextlib import contextmanager, nullcontext

import dagster as dg

from dataprep_assets.orchestration.history import unrecorded_assets
from dataprep_assets.orchestration.local import run_in_process

_INSTANCE = dg.DagsterInstance.ephemeral()
_events = _INSTANCE.event_log_storage
_events.store_event = lambda event: None
_events.get_asset_records = lambda keys: []
_events.get_latest_materialization_events = lambda keys: {}
_events.fetch_observations = lambda *_, **__: dg.EventRecordsResult([], "", False)
run_in_process.unrecorded_assets = lambda recipe, instance: (
    set() if instance is _INSTANCE else unrecorded_assets(recipe, instance)
)
_connect, _lock = _INSTANCE.run_storage.connect, threading.RLock()


@contextmanager
def _one_thread_at_a_time():
    """SQLite in memory does not wait for a lock, and a thread polls each run's status."""
    with _lock, _connect() as connection:
        yield connection


_INSTANCE.run_storage.connect = _one_thread_at_a_time


def open_in_memory(recipe):
    return nullcontext(_INSTANCE)
