"""Tasks, and the rule behind caching and resuming: a task runs unless its receipt exists."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed, wait
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from dataprep_assets.cache.store import AnyReceipt, Store
from dataprep_assets.errors import DataprepError
from dataprep_assets.execution.workers import Workers
from dataprep_assets.recipe.outside_files import OutsideFiles, for_tasks, refuse_changes
from dataprep_assets.recipe.time_limit import DEFAULT_SECONDS, enforced, refuse_overrun

T = TypeVar("T")

Progress = Callable[[str, int, int], None]
"""Called with a stage's title, the tasks done and the tasks in all."""


@dataclass(frozen=True)
class Task(Generic[AnyReceipt]):
    """A call of `function(store, key, *arguments)`, which writes shards and returns a receipt.

    The key hashes all that the result depends on, and nothing else:

        Task("chats.jsonl", cache_key(__name__, settings, shard.checksum), count, (settings, shard))
    """

    label: str
    key: str
    function: Callable[..., AnyReceipt]
    arguments: tuple[Any, ...]

    def __call__(self, store: Store) -> AnyReceipt:
        receipt = self.function(store, self.key, *self.arguments)
        # A result that depends on the clock, or on a file that moved under it, is never stored.
        refuse_overrun()
        refuse_changes()
        store.put(receipt.model_copy(update={"key": self.key}))
        return receipt.model_copy(update={"key": self.key, "fresh": True})


class Runner:
    """Runs tasks on the workers, unless the store has their receipts."""

    def __init__(
        self,
        store: Store,
        workers: Workers,
        progress: Progress | None = None,
        timeout_seconds: float = DEFAULT_SECONDS,
    ) -> None:
        self.store, self.workers, self.progress = store, workers, progress
        self._timeout = timeout_seconds
        self._note: Callable[[Sequence[str]], None] = lambda keys: None

    @contextmanager
    def noting_keys(self, note: Callable[[Sequence[str]], None]) -> Iterator[None]:
        """Within this block, `note` is told each task's key before it is looked up or run."""
        outer, self._note = self._note, note
        try:
            yield
        finally:
            self._note = outer

    def cached(
        self,
        title: str,
        tasks: Sequence[Task[AnyReceipt]],
        model: type[AnyReceipt],
    ) -> list[AnyReceipt]:
        """Each task's receipt, in order. A task whose shards are damaged runs again."""
        receipts = self.finished([task.key for task in tasks], model)
        due = {task.key: task for task in tasks if task.key not in receipts}
        fresh = self.each(title, [(task.label, task, (self.store,)) for task in due.values()])
        receipts.update(zip(due, fresh, strict=True))
        return [receipts[task.key] for task in tasks]

    def start(
        self, title: str, tasks: Sequence[Task[AnyReceipt]], model: type[AnyReceipt]
    ) -> Callable[[], list[AnyReceipt]]:
        """`cached`, for later. The workers start now, and a task that fails is run again then."""
        done, futures = self.finished([task.key for task in tasks], model), []
        with suppress(*self.workers.deaths):
            for task in () if self.workers.inline else (t for t in tasks if t.key not in done):
                call = for_tasks(), self._timeout, task.label, task, (self.store,)
                futures.append(self.workers.submit(_guarded, *call))

        def receipts() -> list[AnyReceipt]:
            wait(futures)
            return self.cached(title, tasks, model)

        return receipts

    def finished(self, keys: Sequence[str], model: type[AnyReceipt]) -> dict[str, AnyReceipt]:
        """The receipts that the store has for some keys."""
        self._note(keys)
        found = {key: self.store.get(key, model) for key in keys}
        return {key: receipt for key, receipt in found.items() if receipt}

    def each(
        self, title: str, calls: Sequence[tuple[str, Callable[..., T], tuple[Any, ...]]]
    ) -> list[T]:
        """The results of some labelled calls, in order."""
        results: dict[int, T] = {}
        futures: dict[Future[T], int] = {}
        remedy = "fewer workers" if self.workers.count > 1 else "smaller files, or more memory"

        def completed() -> Iterator[Future[T]]:
            files = for_tasks()
            for index, call in enumerate(calls):
                future = self.workers.submit(_guarded, files, self._timeout, *call)
                futures[future] = index
                if self.workers.inline:
                    yield future
            if not self.workers.inline:
                yield from as_completed(futures)

        try:
            if calls and self.progress:
                self.progress(title, 0, len(calls))
            for future in completed():
                index = futures[future]
                results[index] = _result(future, calls[index][0], remedy)
                if self.progress:
                    self.progress(title, len(results), len(calls))
        except self.workers.deaths:
            self.workers.close()
            # Calls start in order, so the first unfinished ones are those that were under way.
            ended = {index for future, index in futures.items() if _succeeded(future)}
            waiting = [label for index, (label, *_) in enumerate(calls) if index not in ended]
            raise DataprepError(
                f"A worker died while on {' or '.join(waiting[: self.workers.count])}. It may "
                f"have run out of memory: try {remedy}. Finished shards will be reused."
            ) from None
        finally:
            self.workers.abandon(futures)
        return [results[index] for index in range(len(calls))]


def _guarded(
    files: OutsideFiles | None,
    seconds: float,
    label: str,
    function: Callable[..., T],
    arguments: tuple[Any, ...],
) -> T:
    """Make a call with the run's own copies of outside files, and a limit on the user's code."""
    with files.active() if files else nullcontext(), enforced(seconds, label):
        return function(*arguments)


def _result(future: Future[T], label: str, remedy: str) -> T:
    try:
        return future.result()
    except MemoryError:
        raise DataprepError(
            f"Memory ran out on {label}. Try {remedy}. Finished shards will be reused."
        ) from None
    except Exception as error:
        error.add_note(f"While working on {label}.")
        raise


def _succeeded(future: Future[Any]) -> bool:
    return future.done() and not future.cancelled() and future.exception() is None
