"""Working on the sources' branches before their steps ask, and finding those that need no step."""

import threading
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, cast

from dataprep_assets.cache.records import Record, ShardedRecord
from dataprep_assets.checks.verdicts import Verdict
from dataprep_assets.execution.tasks import Progress
from dataprep_assets.pipeline.check_runner import CheckNames, fails
from dataprep_assets.pipeline.graph import Graph, assets_of
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.refresh import current_inputs
from dataprep_assets.pipeline.stage import AnyRecord, Asset
from dataprep_assets.pipeline.stages.base import FilesStage
from dataprep_assets.recipe.model import Recipe

Unchanged = dict[Asset[Any], tuple[Record, list[Verdict]]]
"""Assets that are as an earlier run left them, are whole, and pass their checks."""

_Outcome = tuple[Record, list[Verdict]]
_STOP_SECONDS = 2
"""How long Ctrl-C waits for the thread, which may be waiting for another run's lock."""


class HeadStart(Pipeline):
    """The pipeline of a run that makes everything, and so can start before it is asked.

        with HeadStart(recipe) as pipeline:
            pipeline.start()
            ...  # Dagster is imported. Meanwhile the files are hashed, parsed and tokenized.
            due = assets_of(recipe).keys() - pipeline.unchanged().keys()
            pipeline.materialize(asset)  # Waits for the thread to get there, if it has not yet.

    The thread keeps to a run's rule: nothing is made from an asset that failed, or failed a check.
    It leaves the gated stages to their steps, so nothing is published by a run without a record.
    """

    def __init__(
        self, recipe: Recipe, workers: int | None = None, progress: Progress | None = None
    ) -> None:
        super().__init__(recipe, workers, progress)
        self._branches = _local_branches(recipe)
        self._outcomes = {asset: Future[_Outcome]() for asset in self._branches}
        self._unchanged = Future[Unchanged]()
        self._thread: threading.Thread | None = None
        self._stopping = self._at_gate = False
        self.inputs: str | None = None
        """Identifies the files and settings that it started on."""

    def start(self) -> None:
        """The user's code may need the main thread, and only that can stop a runaway pattern."""
        self.start_tokenizer()
        self.inputs = current_inputs(self.recipe)
        if not (self.runner.workers.inline or self.recipe.runs_own_code):
            self._thread = threading.Thread(target=self._work, daemon=True)
            self._thread.start()

    def __exit__(self, interruption: type[BaseException] | None, *details: object) -> None:
        self._stopping = True
        try:
            if self._thread and interruption is KeyboardInterrupt:
                self.runner.workers.dismiss()
                self._thread.join(_STOP_SECONDS)
            elif self._thread:
                self._thread.join()
        finally:
            super().__exit__(interruption, *details)

    def unchanged(self) -> Unchanged:
        """Judged by every byte of the files and of the shards, and by every check."""
        if not (self._thread or self._unchanged.done()):
            self._unchanged.set_result(self._find_unchanged())
        return self._unchanged.result()

    def materialize(self, asset: Asset[AnyRecord]) -> AnyRecord:
        if outcome := self._outcome(asset):
            return cast(AnyRecord, outcome[0])
        if self._thread:
            self._thread.join()
        self._at_gate |= asset.stage.gated
        return super().materialize(asset)

    def check(self, asset: Asset[Any], only: CheckNames = None) -> list[Verdict]:
        """A gate looks at what is on disk by then."""
        if not self._at_gate and (outcome := self._outcome(asset)):
            return [verdict for verdict in outcome[1] if only is None or verdict.check in only]
        return super().check(asset, only)

    def _outcome(self, asset: Asset[Any]) -> _Outcome | None:
        """Raises what making or checking it raised. `None` if it is left to its step."""
        future = self._outcomes.get(asset)
        with suppress(CancelledError):
            return future.result() if future and (self._thread or future.done()) else None
        return None

    def _work(self) -> None:
        try:
            self._unchanged.set_result(self._find_unchanged())
            passed = set[Asset[Any]]()
            for asset, inputs in self._branches.items():
                if not self._stopping and passed.issuperset(inputs) and self._passes(asset):
                    passed.add(asset)
                self._outcomes[asset].cancel()
        except BaseException as error:  # It is for the main thread to raise.
            futures: list[Future[Any]] = [self._unchanged, *self._outcomes.values()]
            for future in futures:
                if not future.done():
                    future.set_exception(error)

    def _passes(self, asset: Asset[Any]) -> bool:
        """Make and check an asset, unless that is done."""
        if not (future := self._outcomes[asset]).done():
            try:
                with self.working():
                    future.set_result((super().materialize(asset), super().check(asset)))
            except Exception as error:  # Its step raises it.
                future.set_exception(error)
        return not (future.exception() or fails(future.result()[1]))

    def _find_unchanged(self) -> Unchanged:
        found: Unchanged = {}
        with suppress(OSError), self.working():  # A step will say what is wrong with the disk.
            for asset, inputs in self._branches.items():
                if not self._stopping and found.keys() >= set(inputs) and self._stands(asset):
                    found[asset] = self._outcomes[asset].result()
        return found

    def _stands(self, asset: Asset[Any]) -> bool:
        try:
            record = self.current(asset)
            if isinstance(asset.stage, FilesStage):
                return self._passes(asset) and self.made[asset].version == record.version
            if asset.stage.is_damaged(asset.stage.evidence(self, asset.name, record)):
                return False
            self._outcomes[asset].set_result((reused := _reused(record), super().check(asset)))
        except Exception:  # It is out of date, or its step will say what is wrong.
            return False
        self.made[asset] = reused
        return self._passes(asset)


def _reused(record: Record) -> Record:
    """The record as making it again would give it, with every task found in the cache."""
    if not isinstance(record, ShardedRecord):
        return record
    outputs = [output.model_copy(update={"fresh": False}) for output in record.outputs]
    return record.model_copy(update={"outputs": outputs})


def _local_branches(recipe: Recipe) -> Graph:
    """Level by level, as Dagster takes them, and what has to wait for the tokenizer last.

    Fetching files from another machine can take any time, so that happens in a step, which the UI
    shows and can terminate.
    """
    graph, depths = assets_of(recipe), dict[Asset[Any], int]()
    for asset, inputs in graph.items():
        stage = asset.stage
        remote = isinstance(stage, FilesStage) and stage.files(recipe, asset.name).is_remote
        if not (remote or stage.gated) and depths.keys() >= set(inputs):
            depths[asset] = 1 + max((depths[each] for each in inputs), default=0)
    order = sorted(depths, key=lambda asset: (depths[asset], asset.stage.uses_tokenizer))
    return {asset: graph[asset] for asset in order}
