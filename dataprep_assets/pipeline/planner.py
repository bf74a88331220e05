"""The planner: the one place that judges an asset stale, and says what a run has to make."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from dataprep_assets.builds.output_folder import Output
from dataprep_assets.cache.files import digest
from dataprep_assets.cache.records import Record
from dataprep_assets.errors import DataprepError
from dataprep_assets.images.files import changed_images
from dataprep_assets.pipeline.errors import Stale, Staleness
from dataprep_assets.pipeline.graph import assets_of, code_versions, with_upstream
from dataprep_assets.pipeline.stage import AnyRecord, Asset
from dataprep_assets.pipeline.stages.base import FilesStage
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET
from dataprep_assets.pipeline.state import State
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.outside_files import OutsideFiles
from dataprep_assets.recipe.source import Files
from dataprep_assets.sources.fingerprint import fingerprint
from dataprep_assets.sources.stamps import recorded_identity, stamps_of
from dataprep_assets.tokenization.tokenizer_loading import tokenizer_key

Plan = dict[Asset[Any], Staleness]
"""The assets that are due, upstream first, each with the reason."""

HASH_SECONDS = 20.0
"""Touched files that take longer to compare with their record count as changed."""


@dataclass(frozen=True)
class RefreshPlan:
    assets: Plan
    """It is empty if the latest build is current."""
    inputs: str
    """See `Planner.inputs`."""
    untouched: str
    """What `inputs` would be if no file had been saved again with the same bytes."""
    touched: dict[str, str]
    """The new stamps of those files, with the recorded ones. Given back, it spares hashing them."""


class Planner:
    """Compares each asset's record with today's recipe, code, tokenizer and files.

    It remembers what it has read until `forget`. Looking at remote files can raise `Unreachable`.
    """

    def __init__(self, recipe: Recipe, tokenizer: Callable[[Recipe], str] | None = None) -> None:
        """`tokenizer` gives a variant's tokenizer's key. By default, it is not loaded for that."""
        self._recipe, self._state, self._graph = recipe.base, State(recipe), assets_of(recipe)
        self._key_of, self._keys = tokenizer or _tokenizer_key, dict[str, str]()
        self._files: dict[Asset[Any], Files] = {
            asset: asset.stage.files(recipe.base, asset.name)
            for asset in self._graph
            if isinstance(asset.stage, FilesStage)
        }
        self.outside = OutsideFiles()
        """Templates, functions and lists, as they were when their settings were hashed."""
        self._settings = cache(self._settings_hash)
        self._stamps = cache(lambda asset: stamps_of(recipe.base, self._files[asset]))
        self._images = cache(self._changed_images)
        self._current: dict[Asset[Any], Record] = {}

    def forget(self) -> None:
        """Records or source files may have been replaced."""
        self._current.clear()
        self._stamps.cache_clear()
        self._images.cache_clear()

    def origin(self, asset: Asset[Any]) -> Record:
        """The settings and inputs that an asset would be made from now. Raises `Stale`."""
        inputs = {each.key: self.current(each).version for each in self._graph[asset]}
        inputs |= (
            {"tokenizer": self._tokenizer(asset.variant)} if asset.stage.uses_tokenizer else {}
        )
        return Record(settings=self._settings(asset), inputs=inputs)

    def current(self, asset: Asset[AnyRecord]) -> AnyRecord:
        """An asset's record. Raises `Stale` unless it and all upstream of it are up to date."""
        if asset not in self._current:
            upstream = {each.key: self.current(each) for each in self._graph[asset]}
            if not (record := asset.stored(self._state)):
                raise Stale(asset.key, Staleness.MISSING)
            if not _is_made_from(record, upstream):
                raise Stale(asset.key, Staleness.UPSTREAM)
            if why := self.changed_settings(asset, record):
                raise Stale(asset.key, why)
            self._current[asset] = record
        return cast(AnyRecord, self._current[asset])

    def changed_settings(self, asset: Asset[Any], record: Record) -> Staleness | None:
        """Whether today's settings or tokenizer would make something else of the same inputs."""
        if record.settings != self._settings(asset):
            return Staleness.SETTINGS
        if asset.stage.uses_tokenizer and record.inputs.get("tokenizer") != self._tokenizer(
            asset.variant
        ):
            return Staleness.TOKENIZER
        return None

    def changed_files(
        self, asset: Asset[Any], deadline: float, touched: Mapping[str, str] = {}
    ) -> Staleness | None:
        """Whether an asset's files have changed or were only touched. Their stamps come first."""
        record, stamps = asset.stored(self._state), self._stamps(asset)
        if not record or record.problems:
            return Staleness.FILES
        if (recorded := recorded_identity(record)) == stamps.identity:
            return None
        if touched.get(stamps.identity) == recorded or stamps.have_the_bytes_of(record, deadline):
            return Staleness.TOUCHED
        return Staleness.FILES

    def last_records(self) -> dict[str, Record]:
        """By asset key, the records that follow from the files as they were last read.

        They describe the last run, whatever has become of the recipe since.
        """
        records: dict[str, Record] = {}
        for asset, inputs in self._graph.items():
            upstream = {each.key: records[each.key] for each in inputs if each.key in records}
            record = asset.stored(self._state)
            if record and len(upstream) == len(inputs) and _is_made_from(record, upstream):
                records[asset.key] = record
        return records

    def unsettled_file(self) -> str | None:
        """A source's local file that was written in the last `settle_seconds`."""
        rest = self._recipe.refresh.settle_seconds
        return next(filter(None, (self._stamps(a).written_within(rest) for a in self._files)), None)

    def inputs(self, touched: Mapping[str, str] = {}) -> str:
        """Identifies today's stamps, settings and tokenizer, whatever has been made of them."""
        stamps = [self._stamps(asset) for asset in self._files]
        with self.outside.active():
            versions = list(code_versions(self._recipe).values())
        files = [touched.get(each.identity, each.identity) for each in stamps]
        files += filter(None, map(self._images, self._graph))
        return digest(files, versions, *(self._tokenizer(r.variant) for r in self._recipe.family))

    def plan_refresh(
        self, unrecorded: Collection[Asset[Any]] = (), touched: Mapping[str, str] = {}
    ) -> RefreshPlan:
        """For a tick, which has to be cheap: it trusts stamps, and writes nothing."""
        deadline = time.monotonic() + HASH_SECONDS
        files = {asset: self.changed_files(asset, deadline, touched) for asset in self._files}

        def doubt(asset: Asset[Any], record: Any) -> Staleness | None:
            if asset.stage is TRAINING_SET:
                latest = Output(self._recipe.with_variant(asset.variant)).latest()
                if not (record.published and latest and latest.id == record.version):
                    return Staleness.UNPUBLISHED
            return Staleness.FILES if files.get(asset) is Staleness.FILES else None

        # Touched files start no run, but one that starts records their new stamps.
        if plan := self._plan(unrecorded, doubt):
            plan = self._plan(unrecorded, lambda asset, r: files.get(asset) or doubt(asset, r))
        touched = {
            self._stamps(asset).identity: recorded_identity(record)
            for asset, why in files.items()
            if why is Staleness.TOUCHED and (record := asset.stored(self._state))
        }
        return RefreshPlan(plan, self.inputs(), self.inputs(touched), touched)

    def plan_run(
        self, unrecorded: Collection[Asset[Any]], is_sound: Callable[[Asset[Any]], bool]
    ) -> Plan:
        """For `dataprep run`, which leaves out only what every byte and every check vouch for."""

        def doubt(asset: Asset[Any], record: Any) -> Staleness | None:
            files = self._files.get(asset)
            # Fetching can take any time, so it belongs in a step, which can be terminated.
            if asset.stage.gated or (files and files.is_remote):
                return Staleness.ALWAYS
            if files:
                if self._stamps(asset).identity != recorded_identity(record):
                    return Staleness.FILES
                now = fingerprint(self._recipe, files, self._state.store)
                if (now.files, now.skipped) != (record.files, record.skipped):
                    return Staleness.FILES
            return None if is_sound(asset) else Staleness.UNSOUND

        return self._plan(unrecorded, doubt)

    def _plan(
        self,
        unrecorded: Collection[Asset[Any]],
        doubt: Callable[[Asset[Any], Any], Staleness | None],
    ) -> Plan:
        """`doubt` is asked of each asset whose record is current."""
        due: Plan = {}

        def staleness(asset: Asset[Any]) -> Staleness | None:
            if not due.keys().isdisjoint(self._graph[asset]):
                return Staleness.UPSTREAM
            try:
                record = self.current(asset)
                if self._images(asset):
                    return Staleness.FILES
                return Staleness.UNRECORDED if asset in unrecorded else doubt(asset, record)
            except Stale as stale:
                return stale.why
            except (DataprepError, OSError):  # Its step will say what is wrong.
                return Staleness.UNSOUND

        for asset in self._graph:
            if why := staleness(asset):
                due[asset] = why
        # Dagster's checks block only within a run, so a branch starts again from its files.
        for asset in [asset for asset in due if asset.name]:
            for each in with_upstream(self._recipe, [asset]):
                if each.stage.scope is asset.stage.scope:
                    due.setdefault(each, Staleness.NEEDED)
        return {asset: due[asset] for asset in self._graph if asset in due}

    def _changed_images(self, asset: Asset[Any]) -> str:
        """Only its rows tell which image files a source has, so they are no part of its listing."""
        record = asset.stored(self._state) if asset.stage is CONVERSATIONS else None
        return changed_images(
            record.images if record else None, self._state.store, self._recipe.folder
        )

    def _tokenizer(self, variant: str) -> str:
        recipe = self._recipe.with_variant(variant)
        if (settings := recipe.tokenizer.model_dump_json()) not in self._keys:
            self._keys[settings] = self._key_of(recipe)
        return self._keys[settings]

    def _settings_hash(self, asset: Asset[Any]) -> str:
        with self.outside.active():
            return asset.settings_hash(self._recipe)


def _is_made_from(record: Record, upstream: Mapping[str, Record]) -> bool:
    made_from = {key: version for key, version in record.inputs.items() if key != "tokenizer"}
    return made_from == {key: each.version for key, each in upstream.items()}


def _tokenizer_key(recipe: Recipe) -> str:
    with suppress(DataprepError):  # It is for a run to say what is wrong with it.
        return tokenizer_key(recipe.tokenizer, recipe.folder)
    return ""
