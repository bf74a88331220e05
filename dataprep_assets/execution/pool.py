"""A process pool that gives each call to the first of its workers that is free.

A worker's first task costs it a second or more, for transformers and the tokenizer's engines.
`ProcessPoolExecutor` takes its workers in turn, so a run of small tasks, one after another, would
pay that in every worker. Here they all go to the same one, and the others join only if tasks queue.
"""

import atexit
import heapq
import multiprocessing
import os
import pickle
import threading
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from multiprocessing.connection import Connection
from typing import Any, TypeVar

T = TypeVar("T")
_Call = tuple[Future[Any], tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]]


class WorkerTraceback(Exception):
    """Where in a worker an error was raised. It stands as that error's cause."""


class Pool(Executor):
    """Its workers end as soon as it is shut down, this process dies, or one of them does."""

    def __init__(self, count: int, method: str, prepare: Callable[[], None]) -> None:
        """With `fork` all start now, while there is one thread. Else each starts when needed."""
        self._context: Any = multiprocessing.get_context(method)
        self._prepare, self._lock = prepare, threading.Lock()
        self._leash, self._held = self._context.Pipe(duplex=False)
        self._workers: dict[int, tuple[Any, Connection]] = {}
        self._free, self._waiting = list(range(count)), deque[_Call]()
        atexit.register(self._held.close)  # Else the interpreter would wait for them for ever.
        for number in self._free if method == "fork" else ():
            self._connection(number)

    def submit(self, function: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        call: _Call = Future[T](), (function, arguments, options)
        with self._lock:
            if self._held.closed:
                raise BrokenExecutor("The workers have ended.")
            if self._free:
                number = heapq.heappop(self._free)
                threading.Thread(target=self._feed, args=(number, call), daemon=True).start()
            else:
                self._waiting.append(call)
        return call[0]

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Calls that have not finished fail with `BrokenExecutor`."""
        with self._lock:
            self._held.close()
        atexit.unregister(self._held.close)
        for process, _ in self._workers.values() if wait else ():
            process.join()

    def _feed(self, number: int, call: _Call | None) -> None:
        """Keep one worker busy until no call waits."""
        while call:
            future, work = call
            outcome = self._outcome(number, work) if future.set_running_or_notify_cancel() else None
            # The worker is free before anyone hears of its result, and so gets what follows it.
            with self._lock:
                if not (call := self._waiting.popleft() if self._waiting else None):
                    heapq.heappush(self._free, number)
            if outcome:
                result, error = outcome
                future.set_exception(error) if error is not None else future.set_result(result)

    def _outcome(self, number: int, work: object) -> tuple[Any, BaseException | None]:
        try:
            result, error, trace = pickle.loads(self._exchange(number, pickle.dumps(work)))
        except Exception as failure:  # The worker is gone, or something cannot be pickled.
            return None, failure
        if error is not None:
            error.__cause__ = WorkerTraceback(trace)
        return result, error

    def _exchange(self, number: int, request: bytes) -> bytes:
        connection = self._connection(number)
        try:
            connection.send_bytes(request)
            return connection.recv_bytes()
        except (EOFError, OSError):
            self.shutdown(wait=False)
            raise BrokenExecutor("A worker died.") from None

    def _connection(self, number: int) -> Connection:
        with self._lock:
            if self._held.closed:
                raise BrokenExecutor("The workers have ended.")
            if number not in self._workers:
                ours, its = self._context.Pipe()
                arguments = (its, self._leash, self._held, self._prepare)
                with its:
                    (process := self._context.Process(target=_serve, args=arguments)).start()
                self._workers[number] = process, ours
            return self._workers[number][1]


def _serve(
    connection: Connection, leash: Connection, held: Connection, prepare: Callable[[], None]
) -> None:
    def follow() -> None:
        leash.poll(None)
        os._exit(0)

    held.close()  # Only the parent may hold it.
    threading.Thread(target=follow, daemon=True).start()
    prepare()
    try:
        while True:
            connection.send_bytes(_answer(connection.recv_bytes()))
    except (EOFError, OSError):  # The parent is gone.
        os._exit(0)


def _answer(request: bytes) -> bytes:
    try:
        function, arguments, options = pickle.loads(request)
        return pickle.dumps((function(*arguments, **options), None, ""))
    except BaseException as error:  # It is for the caller to deal with.
        trace = traceback.format_exc()
        try:
            return pickle.dumps((None, error, trace))
        except Exception:
            return pickle.dumps((None, RuntimeError(repr(error)), trace))
