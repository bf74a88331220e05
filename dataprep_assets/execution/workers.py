"""Where tasks run: in this process, in a process pool, or on a Dask cluster."""

import gc
import os
import signal
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from dataprep_assets.execution.dask_cluster import Cluster
from dataprep_assets.execution.pool import Pool
from dataprep_assets.execution.process_tuning import has_one_thread, tune_process

T = TypeVar("T")

MOST_DEFAULT_WORKERS = 8


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_DEFAULT_WORKERS)


class Workers:
    """Starts its executor on first use, and again after `close`."""

    def __init__(
        self, count: int | None = None, cluster: Cluster | None = None, *, own_code: bool = True
    ) -> None:
        """`own_code` says that tasks may run the user's or a model's code, which may need torch."""
        self._own_code = own_code
        self.count = count or default_workers()
        self._cluster = cluster
        self._executor: Executor | None = None
        self._cleanup, self._dismissed = ExitStack(), False
        self.deaths: tuple[type[Exception], ...] = (BrokenExecutor,)
        """What a task raises when its worker is lost for good."""

    @property
    def inline(self) -> bool:
        return self.count == 1 and not self._cluster

    def fork(self) -> None:
        """Start the pool now as copies of this process, which then need import nothing.

        Call it before any lock is taken. It does nothing where a fork could copy a thread half-way.
        """
        if not (self.inline or self._cluster or self._executor) and has_one_thread():
            self._executor = self._pool("fork")

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        if self.inline:
            done: Future[T] = Future()
            try:
                done.set_result(function(*arguments))
            except Exception as error:  # It is raised by `result`, as with any executor.
                done.set_exception(error)
            return done
        if self._dismissed:
            raise BrokenExecutor("The workers were dismissed.")
        if self._executor is None and self._cluster:
            self._executor = self._cleanup.enter_context(self._cluster.executor())
            self.deaths = self._cluster.deaths()
        self._executor = self._executor or self._pool("spawn")
        return self._executor.submit(function, *arguments)

    def close(self) -> None:
        self._executor = None
        self._cleanup.close()

    def dismiss(self) -> None:
        """Close for good, so that another thread's tasks fail rather than start new workers."""
        self._dismissed = True
        self.close()

    def _pool(self, method: str) -> Executor:
        pool = Pool(self.count, method, partial(_prepare_worker, self._own_code))
        return self._cleanup.enter_context(pool)


def _prepare_worker(own_code: bool) -> None:
    """Keep to one core, and leave Ctrl-C to the parent."""
    gc.freeze()  # Else a collection would copy every page that a fork shares.
    os.environ.update(
        RAYON_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", OPENBLAS_NUM_THREADS="1"
    )
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tune_process(without_torch=not own_code)
