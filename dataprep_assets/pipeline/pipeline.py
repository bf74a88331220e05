"""One run's view of a recipe: materialize an asset, check it, and publish only what passes."""

import errno
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from dataprep_assets.checks.build import BuildEvidence
from dataprep_assets.checks.files import Validator
from dataprep_assets.checks.stages import StageEvidence
from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.errors import DataprepError
from dataprep_assets.pipeline.branches import Branches, Stale
from dataprep_assets.pipeline.graph import TRAINING_SET, Asset, Stage, assets_of, checks_of
from dataprep_assets.pipeline.state import BuildRecord, Record, State
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.storage.files import atomic, write_atomically
from dataprep_assets.storage.store import cache_key
from dataprep_assets.storage.tasks import Progress, Runner
from dataprep_assets.storage.workers import Workers
from dataprep_assets.training_set import ledger
from dataprep_assets.training_set.manifest import MANIFEST, REJECTS
from dataprep_assets.training_set.publishing import Output
from dataprep_assets.training_set.stage import Branch, Inputs, assemble

_OPERATING = {"alerts", "refresh", "dask_scheduler", "output"}
"""Settings that do not change a build."""


class Blocked(DataprepError):
    """A check failed, so nothing was published."""

    def __init__(self, verdicts: list[Verdict]) -> None:
        failed = [f"{v.asset} {v.check}: {v.summary}" for v in verdicts if v.status is Status.FAIL]
        super().__init__("\n".join(["Nothing was published, since these checks fail:", *failed]))
        self.verdicts = verdicts


class Pipeline:
    """Use it as a context manager: leaving stops the workers and writes a blocked run's report."""

    def __init__(
        self, recipe: Recipe, workers: int | None = None, progress: Progress | None = None
    ) -> None:
        self.recipe, self.state, self.output = recipe, State(recipe), Output(recipe)
        scheduler = recipe.dask_scheduler and recipe.dask_scheduler.get_secret_value()
        self.runner = Runner(self.state.store, Workers(workers, scheduler or None), progress)
        self.branches = Branches(recipe, self.state, self.runner)
        self.verdicts: dict[tuple[str, str], Verdict] = {}
        """What has been measured so far, by asset and check."""
        self.errors: list[DataprepError] = []
        self.record: BuildRecord | None = None
        """The build that this run assembled or reused, whether or not it was published."""
        self._validator = Validator(self.runner.workers.count)
        self._measured: dict[tuple[str, str], str] = {}
        self._has_rejects = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, interruption: type[BaseException] | None, *details: object) -> None:
        try:
            if self.blocked and interruption is not KeyboardInterrupt:
                with suppress(OSError):  # A full disk has been reported already.
                    self._write_report()
        finally:
            self.runner.workers.close()

    @property
    def blocked(self) -> bool:
        return bool(self.errors) or any(v.status is Status.FAIL for v in self.verdicts.values())

    def materialize(self, asset: Asset) -> Record:
        try:
            with self.state.lock():
                record = self._publish() if asset == TRAINING_SET else self.branches.make(asset)
                self.state.save(asset, record)
                return record
        except DataprepError as error:
            self.errors.append(error)
            raise
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            advice = " Free some space, for example with `dataprep gc`, and run again." * full
            self.errors.append(DataprepError(f"Cannot write `{asset.key}`: {error}.{advice}"))
            raise self.errors[-1] from None

    def check(self, asset: Asset, names: Collection[str] | None = None) -> list[Verdict]:
        """Run some or all of an asset's checks on what is on disk now."""
        if asset.stage in (Stage.SOURCE, Stage.EVALUATION):
            files = self.branches.files(asset)
            return self._judge(asset, files, files.version, names)
        if asset != TRAINING_SET:
            source, stage = self.recipe.source(asset.name), self.branches.stage(asset)
            evidence = StageEvidence(
                source, self.recipe.max_length, stage, self.state.store, self._validator
            )
            return self._judge(
                asset, evidence, None if evidence.damaged() else stage.version, names
            )
        record = self.state.load(asset, BuildRecord)
        if not record or record.key != self._build_key(self._inputs()):
            raise Stale(asset.key)
        if not record.published:
            return [v for v in record.verdicts if names is None or v.check in names]
        return self._check_build(record, self.output.builds / record.version, names)

    def _check_build(
        self, record: BuildRecord, folder: Path, names: Collection[str] | None = None
    ) -> list[Verdict]:
        def upstream(name: str) -> list[Verdict]:
            return [
                self.check(Asset(Stage.TOKENS, s.name), [name])[-1] for s in self.recipe.sources
            ]

        evidence = BuildEvidence(
            self.recipe,
            folder,
            record.manifest,
            record.slices,
            upstream,
            record.previous,
            self.runner,
            self._validator,
        )
        return self._judge(
            TRAINING_SET, evidence, None if evidence.damaged() else record.version, names
        )

    def _judge(
        self, asset: Asset, evidence: object, version: str | None, names: Collection[str] | None
    ) -> list[Verdict]:
        """Each version is measured once. Damaged files have none, and prove only their damage."""
        verdicts = []
        for name, check in checks_of(self.recipe, asset).items():
            if names is not None and name not in names:
                continue
            key = (asset.key, name)
            if version is None and name != "arrow_validity":
                summary = "not measured, since its files are damaged"
                verdicts.append(
                    Verdict(asset=key[0], check=name, status=Status.FAIL, summary=summary, value=0)
                )
                continue
            if version is None or self._measured.get(key) != version:
                self.verdicts[key] = check(evidence).model_copy(
                    update={"asset": key[0], "check": name}
                )
                self._measured[key] = version or ""
            verdicts.append(self.verdicts[key])
        return verdicts

    def branch(self, name: str) -> Branch:
        """As much of a source as is current. Raises `Stale` unless its conversations are."""
        conversations, tokens = self.branches.stage(Asset(Stage.CONVERSATIONS, name)), None
        with suppress(DataprepError):
            tokens = self.branches.stage(Asset(Stage.TOKENS, name))
        return Branch(
            self.recipe.source(name),
            self.branches.files(Asset(Stage.SOURCE, name)),
            conversations,
            tokens,
        )

    def current_branches(self) -> list[Branch]:
        branches = []
        for source in self.recipe.sources:
            with suppress(DataprepError):
                branches.append(self.branch(source.name))
        return branches

    def _inputs(self) -> Inputs:
        files = {
            e.name: self.branches.files(Asset(Stage.EVALUATION, e.name))
            for e in self.recipe.decontaminate
        }
        return Inputs(
            [self.branch(source.name) for source in self.recipe.sources],
            {name: (record, record.index) for name, record in files.items() if record.index},
            self.branches.tokenizer(),
        )

    def _build_key(self, inputs: Inputs) -> str:
        versions = [branch.tokens and branch.tokens.version for branch in inputs.branches]
        versions += [index.version for _, index in inputs.evaluations.values()]
        return cache_key(self.recipe.model_dump(mode="json", exclude=_OPERATING), versions)

    def _gates(self) -> list[Verdict]:
        """Dagster's blocking lasts one run, so every upstream check is enforced here as well."""
        verdicts: list[Verdict] = []
        for asset in list(assets_of(self.recipe))[:-1]:
            try:
                verdicts += self.check(asset)
            except Stale:
                if not any(verdict.status is Status.FAIL for verdict in verdicts):
                    raise
        if any(verdict.status is Status.FAIL for verdict in verdicts):
            raise Blocked(verdicts)
        return verdicts

    def _publish(self) -> BuildRecord:
        gates, inputs = self._gates(), self._inputs()
        key, old = self._build_key(inputs), self.state.load(TRAINING_SET, BuildRecord)
        with self.output.locked(), self.output.staging() as staged:
            try:
                if (
                    old
                    and old.key == key
                    and old.published
                    and (self.output.builds / old.version / MANIFEST).exists()
                ):
                    record, folder = (
                        old.model_copy(update={"reused": True}),
                        self.output.builds / old.version,
                    )
                else:
                    record, folder = self._assemble(key, inputs, staged, old), staged
                own = self._check_build(record, folder)
                published = not any(verdict.status is Status.FAIL for verdict in own)
                self.record = record = record.model_copy(
                    update={"verdicts": own, "published": published}
                )
                if not published:
                    self.state.save(TRAINING_SET, record)
                    raise Blocked(own)
            except DataprepError:
                if (staged / REJECTS).exists():
                    with atomic(self.state.blocked / REJECTS) as temporary:
                        shutil.copyfile(staged / REJECTS, temporary)
                    self._has_rejects = True
                raise
            verdicts = [verdict.model_dump(mode="json") for verdict in gates + own]
            self.output.publish(folder, record.manifest.model_copy(update={"verdicts": verdicts}))
        shutil.rmtree(self.state.blocked, ignore_errors=True)
        return record

    def _assemble(
        self, key: str, inputs: Inputs, folder: Path, old: BuildRecord | None
    ) -> BuildRecord:
        manifest, keys = assemble(self.recipe, inputs, folder, self.runner)
        latest = self.output.latest()
        unchanged = bool(latest and latest.id == manifest.id)
        previous = latest and latest.sources
        if unchanged:
            previous = old.previous if old and old.version == manifest.id else None
        slices = [piece for branch in inputs.branches for piece in branch.slices()]
        return BuildRecord(
            key=key,
            manifest=manifest,
            slices=slices,
            keys=keys,
            previous=previous,
            published=False,
            reused=unchanged,
        )

    def _write_report(self) -> None:
        store = self.state.store
        verdicts = TypeAdapter(list[Verdict]).dump_json(list(self.verdicts.values()), indent=2)
        write_atomically(self.state.blocked / "verdicts.json", verdicts.decode())
        if self._has_rejects:
            return
        slices = [piece for branch in self.current_branches() for piece in branch.slices()]
        shards = [
            shard for piece in slices for shard in (piece.conversations, piece.tokens) if shard
        ]
        damaged = self._validator.damaged(store.folder, shards)
        whole = [
            s
            for s in slices
            if not damaged.keys() & {s.conversations.name, s.tokens and s.tokens.name}
        ]
        with atomic(self.state.blocked / REJECTS) as temporary:
            ledger.write_rejects(temporary, ledger.rejects(store, whole, None))
