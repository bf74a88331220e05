"""The workers that run tasks: this process, a process pool, or a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection
from typing import Any, Literal, TypeVar

from dataprep_assets.execution.dask_cluster import Cluster
from dataprep_assets.execution.process_tuning import tune_process

T = TypeVar("T")

MOST_DEFAULT_WORKERS = 8
_start_method: Literal["spawn", "forkserver"] = "spawn"


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_DEFAULT_WORKERS)


def start_fork_server(preloaded: str) -> None:
    """Let a server import one module while this process goes on, and fork later workers from it.

    Only for a process of our own that runs none of the user's code. The server keeps today's
    environment, and a forked worker could not use a GPU.
    """
    global _start_method
    # The server would otherwise look for modules in the current folder, among the user's files.
    os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(sys.path))
    forkserver.set_forkserver_preload([preloaded])
    resource_tracker.ensure_running()  # First, since it lifts the mask.
    with _masking_interrupts(), suppress(OSError):  # A long `TMPDIR` cannot hold its socket.
        forkserver.ensure_running()
        _start_method = "forkserver"


@contextmanager
def _masking_interrupts() -> Iterator[None]:
    """A process that starts here inherits the mask, so Ctrl-C cannot catch it while it imports."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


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
        self._cleanup = ExitStack()
        self.deaths: tuple[type[Exception], ...] = (BrokenExecutor,)
        """What a task raises when its worker is lost for good."""

    @property
    def inline(self) -> bool:
        return self.count == 1 and not self._cluster

    @property
    def forked(self) -> bool:
        """Whether the first call has to wait until the server has done its imports."""
        return _start_method == "forkserver"

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        if self.inline:
            done: Future[T] = Future()
            try:
                done.set_result(function(*arguments))
            except Exception as error:  # It is raised by `result`, as with any executor.
                done.set_exception(error)
            return done
        if self._executor is None:
            start = self._cluster.executor() if self._cluster else _pool(self.count, self._own_code)
            self._executor = self._cleanup.enter_context(start)
            self.deaths = self._cluster.deaths() if self._cluster else self.deaths
        with _masking_interrupts():
            return self._executor.submit(function, *arguments)

    def abandon(self, futures: Collection[Future[Any]]) -> None:
        """Stop the calls among these that have not finished. A pool has to be closed for that."""
        if self._cluster:
            for future in futures:
                future.cancel()
        elif not all(future.done() for future in futures):
            self.close()

    def close(self) -> None:
        self._executor = None
        self._cleanup.close()


@contextmanager
def _pool(count: int, own_code: bool) -> Iterator[Executor]:
    """Its workers start as they are needed. They end with this block, or this process."""
    context = multiprocessing.get_context(_start_method)
    leash, held = context.Pipe(duplex=False)
    with leash, ProcessPoolExecutor(count, context, _prepare, (leash, own_code)) as pool, held:
        yield pool


def _prepare(leash: Connection, own_code: bool) -> None:
    """Keep a worker to one core, leave Ctrl-C to its parent, and end it when the leash closes."""

    def follow() -> None:
        leash.poll(None)
        os._exit(0)

    threading.Thread(target=follow, daemon=True).start()
    os.environ.update(
        RAYON_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", OPENBLAS_NUM_THREADS="1"
    )
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tune_process(without_torch=not own_code)
