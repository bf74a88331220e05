"""Tasks, and the rule behind caching and resuming: a task runs unless its receipt exists."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed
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
Call = tuple[str, Callable[..., T], tuple[Any, ...]]
"""A label, a function and its arguments."""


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
        self._under_way: dict[Future[Any], str] = {}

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
        with self.started(title, tasks, model) as receipts:
            return receipts()

    @contextmanager
    def started(
        self, title: str, tasks: Sequence[Task[AnyReceipt]], model: type[AnyReceipt]
    ) -> Iterator[Callable[[], list[AnyReceipt]]]:
        """The workers begin now. What this yields waits for them, and gives what `cached` does."""
        found = self.finished([task.key for task in tasks], model)
        due = {task.key: task for task in tasks if task.key not in found}
        with self._calling(title, [(t.label, t, (self.store,)) for t in due.values()]) as results:

            def receipts() -> list[AnyReceipt]:
                found.update(zip(due, results(), strict=True))
                return [found[task.key] for task in tasks]

            yield receipts

    def finished(self, keys: Sequence[str], model: type[AnyReceipt]) -> dict[str, AnyReceipt]:
        """The receipts that the store has for some keys."""
        self._note(keys)
        found = {key: self.store.get(key, model) for key in keys}
        return {key: receipt for key, receipt in found.items() if receipt}

    def each(self, title: str, calls: Sequence[Call[T]]) -> list[T]:
        """The results of some labelled calls, in order."""
        with self._calling(title, calls) as results:
            return results()

    @contextmanager
    def _calling(self, title: str, calls: Sequence[Call[T]]) -> Iterator[Callable[[], list[T]]]:
        futures: dict[Future[T], int] = {}
        files, report = for_tasks(), self.progress or (lambda title, done, total: None)
        remedy = "fewer workers" if self.workers.count > 1 else "smaller files, or more memory"

        def submitted() -> Iterator[Future[T]]:
            for index in range(len(futures), len(calls)):
                future = self.workers.submit(_guarded, files, self._timeout, *calls[index])
                futures[future], self._under_way[future] = index, calls[index][0]
                yield future

        def results() -> list[T]:
            found: dict[int, T] = {}
            try:
                if calls:
                    report(title, 0, len(calls))
                inline = self.workers.inline
                for future in submitted() if inline else as_completed([*futures, *submitted()]):
                    found[futures[future]] = _result(future, calls[futures[future]][0], remedy)
                    report(title, len(found), len(calls))
            except self.workers.deaths:
                self.workers.close()
                # Calls start in order, so the first unfinished ones are those that were under way.
                waiting = [label for each, label in self._under_way.items() if not _succeeded(each)]
                waiting += [label for label, *_ in calls[len(futures) :]]
                raise DataprepError(
                    f"A worker died while on {' or '.join(waiting[: self.workers.count])}. It may "
                    f"have run out of memory: try {remedy}. Finished shards will be reused."
                ) from None
            return [found[index] for index in range(len(calls))]

        try:
            if not self.workers.inline:
                with suppress(*self.workers.deaths):  # `results` meets it again.
                    list(submitted())
            yield results
        finally:
            self.workers.abandon(futures)
            for future in futures:
                del self._under_way[future]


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
