"""`Stage` and `Asset`. The graph, the planner and Dagster's definitions derive from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

from dataprep_assets.builds.output_folder import Output
from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.records import Record
from dataprep_assets.checks.file_integrity import Validator
from dataprep_assets.checks.verdicts import Check, Evidence, Verdict
from dataprep_assets.execution.tasks import Runner
from dataprep_assets.pipeline.blocked_report import BlockedReport
from dataprep_assets.pipeline.check_runner import CheckNames, CheckRunner
from dataprep_assets.pipeline.metadata.values import Metadata
from dataprep_assets.pipeline.state import State
from dataprep_assets.recipe.base import slug
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.tokenization.vocabulary import LoadedTokenizer

AnyRecord = TypeVar("AnyRecord", bound=Record)


@dataclass(frozen=True)
class Scope:
    """Gives the names that a stage has one asset for."""

    names: Callable[[Recipe], Sequence[str]]


EACH_SOURCE = Scope(lambda recipe: [source.name for source in recipe.sources])
EACH_EVALUATION = Scope(lambda recipe: [files.name for files in recipe.decontaminate])
WHOLE_RECIPE = Scope(lambda recipe: [""])


class Stage(ABC, Generic[AnyRecord, Evidence]):
    """One step of the pipeline: what it reads, how it is made, and how it is checked.

    A stage that gives each source an asset `<name>_rows`:

        class Rows(Stage[RowsRecord, RowsRecord]):
            name, description, record = "rows", "How many rows there are.", RowsRecord
            inputs = (CONVERSATIONS,)

            def settings(self, recipe, name):
                return None

            def make(self, run, name):
                return RowsRecord(rows=run.current(CONVERSATIONS.of(name)).counts["rows"])

            def checks(self, recipe, name):
                return checks_from(enough_rows)

            def evidence(self, run, name, record):
                return record
    """

    name: str
    """The end of its assets' keys."""
    description: str
    record: type[AnyRecord]
    scope: Scope = EACH_SOURCE
    inputs: "tuple[Stage[Any, Any], ...]" = ()
    """Of a stage with the same scope it reads the asset of the same name, and of any other all."""
    code: str = ""
    """The module whose imports make its version. By default, the one that defines the stage."""
    kinds: frozenset[str] = frozenset({"python", "arrow"})
    """What the UI labels its assets with."""
    uses_tokenizer = False
    """Whether its assets go stale when the tokenizer's files change."""
    gated = False
    """Whether it refuses to be made unless every check upstream of it passes."""

    def of(self, name: str = "") -> "Asset[AnyRecord]":
        """The recipe's own asset, which for most stages every variant shares."""
        return Asset(self, name)

    def within(self, recipe: Recipe, name: str = "") -> "Asset[AnyRecord]":
        """The asset that a variant uses."""
        return Asset(self, name, self.owner(recipe, name))

    def assets(self, recipe: Recipe) -> "list[Asset[AnyRecord]]":
        return [self.within(recipe, name) for name in self.scope.names(recipe)]

    def owner(self, recipe: Recipe, name: str) -> str:
        """The variant whose settings make the asset that this one uses."""
        return ""

    def upstream(self, recipe: Recipe, name: str) -> "list[Asset[Any]]":
        return [
            asset
            for stage in self.inputs
            for asset in (
                [stage.within(recipe, name)] if stage.scope is self.scope else stage.assets(recipe)
            )
        ]

    @abstractmethod
    def settings(self, recipe: Recipe, name: str) -> object:
        """The settings and outside files that it reads, as JSON. This must be quick and offline."""

    @abstractmethod
    def make(self, run: "RunContext", name: str) -> AnyRecord:
        """Do its work. Whatever is worth caching goes through `run.runner`, as tasks."""

    @abstractmethod
    def checks(self, recipe: Recipe, name: str) -> Sequence[Check[Evidence]]:
        """Only those that can apply, as far as the recipe tells."""

    @abstractmethod
    def evidence(self, run: "RunContext", name: str, record: AnyRecord) -> Evidence:
        """What its checks are given."""

    def is_damaged(self, evidence: Evidence) -> bool:
        """Whether its files are unsafe to read, so that only `arrow_validity` is measured."""
        return False

    def is_whole(self, run: "RunContext", record: AnyRecord) -> bool:
        """Whether any files that it wrote, and that none of its checks reads, are as written."""
        return True

    def verdicts(
        self, run: "RunContext", name: str, record: AnyRecord, only: CheckNames
    ) -> list[Verdict]:
        evidence = self.evidence(run, name, record)
        version = None if self.is_damaged(evidence) else record.version
        key = self.within(run.recipe, name).key
        return run.checks.run(key, self.checks(run.recipe, name), evidence, version, only)

    def metadata(self, run: "RunContext", name: str, record: AnyRecord) -> Metadata:
        """What the UI shows of a materialization."""
        return {}


@dataclass(frozen=True)
class Asset(Generic[AnyRecord]):
    """A stage for one name: `TOKENS.of("chats")` is the asset `chats_tokens`.

    That of a variant is `large/chats_tokens`. Its methods take any recipe of the family.
    """

    stage: Stage[AnyRecord, Any]
    name: str
    variant: str = ""

    @cached_property
    def key(self) -> str:
        own = f"{slug(self.name)}_{self.stage.name}" if self.name else self.stage.name
        return f"{slug(self.variant)}/{own}" if self.variant else own

    def inputs(self, recipe: Recipe) -> "list[Asset[Any]]":
        return self.stage.upstream(recipe.with_variant(self.variant), self.name)

    def checks(self, recipe: Recipe) -> Sequence[Check[Any]]:
        return self.stage.checks(recipe.with_variant(self.variant), self.name)

    def settings_hash(self, recipe: Recipe) -> str:
        """Changes with the stage's code, and with the settings and outside files that it reads."""
        module = self.stage.code or type(self.stage).__module__
        return cache_key(module, self.stage.settings(recipe.with_variant(self.variant), self.name))

    def stored(self, state: State) -> AnyRecord | None:
        """Its last record, whether or not that is current."""
        return state.load(self.key, self.stage.record)


class SharedRun(Protocol):
    """What all variants in a run share. `Pipeline` provides it."""

    runner: Runner
    checks: CheckRunner
    made: dict[Asset[Any], Record]
    accept_drift: bool

    @property
    def validator(self) -> Validator: ...

    def of(self, variant: str) -> "RunContext": ...

    def tokenizer(self, recipe: Recipe) -> LoadedTokenizer: ...

    def current(self, asset: Asset[AnyRecord]) -> AnyRecord:
        """An asset's record. Raises `Stale` unless it and all upstream of it are up to date."""

    def check(self, asset: Asset[Any], only: CheckNames = None) -> list[Verdict]: ...

    def gates(self, asset: Asset[Any]) -> list[Verdict]:
        """The verdicts on all that is upstream of an asset. Raises `Blocked` if one fails."""


class RunContext:
    """What a stage can reach while it is made or checked, as one variant sees it."""

    def __init__(self, shared: SharedRun, recipe: Recipe) -> None:
        self.shared, self.recipe = shared, recipe
        self.state, self.output = State(recipe), Output(recipe)
        self.report = BlockedReport(self.state, recipe.max_length)
        self.runner, self.checks, self.current = shared.runner, shared.checks, shared.current

    def tokenizer(self) -> LoadedTokenizer:
        return self.shared.tokenizer(self.recipe)
