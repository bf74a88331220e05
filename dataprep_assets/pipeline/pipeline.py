"""The pipeline of one run: what its steps call to make an asset, check it, and pass the gate."""

import errno
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, Self, cast

from dataprep_assets.builds.exports import check_export_names
from dataprep_assets.cache.records import Record
from dataprep_assets.checks.file_integrity import Validator
from dataprep_assets.checks.verdicts import Verdict
from dataprep_assets.errors import DataprepError
from dataprep_assets.execution.dask_cluster import Cluster
from dataprep_assets.execution.tasks import Progress, Runner
from dataprep_assets.execution.workers import Workers
from dataprep_assets.pipeline.check_runner import CheckNames, CheckRunner, fails
from dataprep_assets.pipeline.errors import Blocked, Stale, naming_variant
from dataprep_assets.pipeline.graph import last_asset, with_upstream
from dataprep_assets.pipeline.planner import Plan, Planner
from dataprep_assets.pipeline.stage import AnyRecord, Asset, RunContext
from dataprep_assets.pipeline.stages.prepared import prepared_sources
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET
from dataprep_assets.pipeline.state import State
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.tokenization.tokenizer_loading import load_tokenizer
from dataprep_assets.tokenization.vocabulary import LoadedTokenizer


class Pipeline:
    """All that a run's steps share. Leaving it stops the workers and writes any report."""

    def __init__(
        self, recipe: Recipe, workers: int | None = None, progress: Progress | None = None
    ) -> None:
        """Given a variant, it plans and reports on that one alone."""
        self.asked, self.recipe = recipe, recipe.base
        check_export_names([name for each in recipe.family for name in each.exports])
        self.state = State(recipe)
        scheduler = recipe.dask_scheduler and recipe.dask_scheduler.get_secret_value()
        cluster = Cluster(scheduler, self.state.folder) if scheduler else None
        pool = Workers(workers, cluster, own_code=recipe.runs_own_code)
        self.runner = Runner(self.state.store, pool, progress, recipe.timeout_seconds)
        self.checks = CheckRunner()
        self.made: dict[Asset[Any], Record] = {}
        """What this run materialized. Another run may have replaced the records on disk since."""
        self.started: set[Asset[Any]] = set()
        """What this run began to make, once its gates had passed."""
        self.errors: dict[DataprepError, Asset[Any] | None] = {}
        """Each with the asset that it stopped, if that is known."""
        self.accept_drift = False
        """Whether this run publishes although `drift` would fail."""
        self.planner = Planner(self.asked, lambda each: self.tokenizer(each).key)
        self._cleanup, self._is_working = ExitStack(), False
        self._tokenizers: dict[str, Future[LoadedTokenizer]] = {}
        self._contexts = {each.variant: RunContext(self, each) for each in recipe.family}

    def __enter__(self) -> Self:
        self._cleanup.enter_context(self.state.running())
        self._cleanup.callback(self.runner.workers.close)
        self.state.create()
        return self

    def __exit__(self, interruption: type[BaseException] | None, *details: object) -> None:
        with self._cleanup:
            for each in () if interruption is KeyboardInterrupt else self.asked.targets:
                if self.blocks(each):
                    # A full disk has been reported already.
                    with suppress(OSError), self.working():
                        run = self.of(each.variant)
                        run.report.write(
                            self.verdicts_of(each), prepared_sources(run), self.validator
                        )

    def of(self, variant: str) -> RunContext:
        return self._contexts[variant]

    @property
    def blocked(self) -> bool:
        return bool(self.errors) or fails(self.checks.verdicts.values())

    def blocks(self, variant: Recipe) -> bool:
        """Whether anything has failed that one variant, or the recipe itself, is made from."""
        if not self.blocked:
            return False
        needed = {None, *with_upstream(variant, [last_asset(variant)])}
        return not needed.isdisjoint(self.errors.values()) or fails(self.verdicts_of(variant))

    def verdicts_of(self, variant: Recipe) -> list[Verdict]:
        needed = {asset.key for asset in with_upstream(variant, [last_asset(variant)])}
        return [verdict for verdict in self.checks.verdicts.values() if verdict.asset in needed]

    @cached_property
    def validator(self) -> Validator:
        builds = (TRAINING_SET.within(each).stored(self.state) for each in self.recipe.family)
        return Validator(self.runner, [f for b in builds if b for f in b.validated_files()])

    def start_tokenizer(self, recipe: Recipe) -> Future[LoadedTokenizer]:
        """Loading it takes seconds, which can pass in a worker while other things are done."""
        if (settings := recipe.tokenizer.model_dump_json()) not in self._tokenizers:
            arguments = (self.state.store, recipe.tokenizer, recipe.folder)
            self._tokenizers[settings] = self.runner.workers.submit(load_tokenizer, *arguments)
        return self._tokenizers[settings]

    def tokenizer(self, recipe: Recipe) -> LoadedTokenizer:
        for _ in range(2):  # The first load is lost if another task's failure closed the pool.
            try:
                return self.start_tokenizer(recipe).result()
            except self.runner.workers.deaths:
                del self._tokenizers[recipe.tokenizer.model_dump_json()]
                self.runner.workers.close()
        raise DataprepError("A worker died while loading the tokenizer.")

    @contextmanager
    def working(self) -> Iterator[None]:
        """Take the recipe's turn. No other run can replace a record then, so each is read once."""
        if self._is_working:
            yield
            return
        with self.state.turn(), self.planner.outside.active():
            self.planner.forget()
            self._is_working = True
            try:
                yield
            finally:
                self._is_working = False

    def plan(self, unrecorded: Collection[Asset[Any]]) -> Plan:
        """What `dataprep run` launches. The checks of all other assets are measured on the way."""

        def is_sound(asset: Asset[Any]) -> bool:
            is_whole = asset.stage.is_whole(self.of(asset.variant), self.current(asset))
            return is_whole and not fails(self.check(asset))

        with self.working():
            return self.planner.plan_run(unrecorded, is_sound)

    def current(self, asset: Asset[AnyRecord]) -> AnyRecord:
        return self.planner.current(asset)

    def materialize(self, asset: Asset[AnyRecord]) -> AnyRecord:
        try:
            with self.working(), naming_variant(asset.variant):
                return self._make(asset)
        except DataprepError as error:
            self.errors[error] = asset
            raise
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            advice = " Free some space, for example with `dataprep gc`, and run again." * full
            reported = DataprepError(f"Cannot write `{asset.key}`: {error}.{advice}")
            self.errors[reported] = asset
            raise reported from None

    def check(self, asset: Asset[Any], only: CheckNames = None) -> list[Verdict]:
        """Run some or all of an asset's checks on what is on disk now."""
        with self.working():
            return asset.stage.verdicts(
                self.of(asset.variant), asset.name, self.current(asset), only
            )

    def gates(self, asset: Asset[Any]) -> list[Verdict]:
        """Dagster's blocking lasts one run, so a gated stage enforces upstream checks itself."""
        verdicts: list[Verdict] = []
        stale: list[Stale] = []
        for upstream in with_upstream(self.recipe, asset.inputs(self.recipe)):
            try:
                verdicts += self.check(upstream)
            except Stale as error:
                stale.append(error)
        # What follows a failed check is never made, so the failure is the cause to name.
        if fails(verdicts):
            raise Blocked(verdicts)
        if stale:
            raise stale[0]
        return verdicts

    def _make(self, asset: Asset[AnyRecord]) -> AnyRecord:
        if asset.stage.gated:
            self.gates(asset)
        self.started.add(asset)
        origin = self.planner.origin(asset).model_dump(include={"settings", "inputs"})
        run = self.of(asset.variant)
        tasks = {run.tokenizer().key} if asset.stage.uses_tokenizer else set[str]()
        journal = self.state.journal(asset.key)

        def note(keys: Sequence[str]) -> None:
            tasks.update(keys)
            journal(keys)

        def saved(record: Record) -> AnyRecord:
            keys = sorted(tasks.union(record.cache_keys))
            self.made[asset] = record.model_copy(update=origin | {"cache_keys": keys})
            self.planner.forget()
            self.state.save(asset.key, self.made[asset])
            return cast(AnyRecord, self.made[asset])

        try:
            with self.runner.noting_keys(note):
                return saved(asset.stage.make(run, asset.name))
        except Blocked as blocked:
            if blocked.record:
                saved(blocked.record)
            raise
