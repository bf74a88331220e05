"""Where tasks run: in this process, in a process pool, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.recipe.secrets import without_credentials
from dataprep_assets.storage.lean import make_lean
from dataprep_assets.storage.store import code_version

T = TypeVar("T")

MOST_DEFAULT_WORKERS = 8


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_DEFAULT_WORKERS)


class Workers:
    """Starts its executor on first use, and again after `close`."""

    def __init__(
        self, count: int | None = None, dask_scheduler: str | None = None, *, own_code: bool = True
    ) -> None:
        """`own_code` says that tasks may run the user's or a model's code, which may need torch."""
        self._own_code = own_code
        self.count = count or default_workers()
        self._dask_scheduler = dask_scheduler
        self._executor: Executor | None = None
        self._cleanup = ExitStack()

    @property
    def inline(self) -> bool:
        return self.count == 1 and not self._dask_scheduler

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        if self.inline:
            done: Future[T] = Future()
            try:
                done.set_result(function(*arguments))
            except Exception as error:  # It is raised by `result`, as with any executor.
                done.set_exception(error)
            return done
        if self._executor is None:
            self._executor = self._cluster() if self._dask_scheduler else self._pool()
        return self._executor.submit(function, *arguments)

    def close(self) -> None:
        self._executor = None
        self._cleanup.close()

    def _pool(self) -> Executor:
        # Spawn, since a Dagster step has live threads that a fork would copy half-way.
        context = multiprocessing.get_context("spawn")
        leash, held = context.Pipe(duplex=False)
        pool = ProcessPoolExecutor(self.count, context, _start_worker, (leash, self._own_code))
        self._cleanup.callback(pool.shutdown, cancel_futures=True)
        self._cleanup.callback(held.close)
        return pool

    def _cluster(self) -> Executor:
        try:
            from distributed import Client
        except ImportError:
            raise RecipeError("`dask_scheduler` needs this package's `dask` extra.") from None
        try:
            client = Client(self._dask_scheduler, timeout=10, set_as_default=False)
            self._cleanup.enter_context(client).wait_for_workers(1, timeout=60)
        except (OSError, ValueError) as error:
            problem = without_credentials(str(error))
            raise DataprepError(f"The Dask cluster does not answer: {problem}") from None
        # Shards are named after this process's code, so no other code may write them.
        if set(client.run(code_version, on_error="return").values()) != {code_version()}:
            raise DataprepError(
                "The Dask workers need the same versions of dataprep-assets and its libraries "
                "as this process. Start them from the same environment."
            )
        executor: Executor = client.get_executor(pure=False)
        return executor


def _start_worker(leash: Any, own_code: bool) -> None:
    """Keep to one core, leave Ctrl-C to the parent, and end as soon as it lets go or dies."""
    os.environ.update(
        RAYON_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", OPENBLAS_NUM_THREADS="1"
    )
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow() -> None:
        leash.poll(None)
        os._exit(0)

    threading.Thread(target=follow, daemon=True).start()
    make_lean(without_torch=not own_code)
