"""Everything upstream of the training set: making it, and knowing whether it is current."""

from concurrent.futures import BrokenExecutor, Future

from dataprep_assets.conversations.stage import build_conversations, conversation_settings
from dataprep_assets.errors import DataprepError
from dataprep_assets.pipeline.graph import Asset, Stage
from dataprep_assets.pipeline.state import EvaluationRecord, State
from dataprep_assets.recipe.model import Evaluation, Recipe
from dataprep_assets.sources.model import SourceRecord
from dataprep_assets.sources.stage import fingerprint, source_settings
from dataprep_assets.storage.records import StageRecord
from dataprep_assets.storage.store import Receipt
from dataprep_assets.storage.tasks import Runner
from dataprep_assets.tokenization.setup import set_up_tokenizer
from dataprep_assets.tokenization.stage import build_tokens, token_settings
from dataprep_assets.training_set.contamination import evaluation_settings, index_evaluation


class Stale(DataprepError):
    """An asset was never made, or was made from other inputs or settings than today's."""

    def __init__(self, key: str) -> None:
        super().__init__(key)

    def __str__(self) -> str:
        return f"`{self.args[0]}` is missing or out of date. Materialize it first."


class Branches:
    def __init__(self, recipe: Recipe, state: State, runner: Runner) -> None:
        self._recipe, self._state, self._runner = recipe, state, runner
        self._tokenizer: Future[Receipt] | None = None

    def start_tokenizer(self) -> Future[Receipt]:
        """Loading it takes seconds, which can pass in a worker while other things are done."""
        if self._tokenizer is None:
            arguments = (self._state.store, self._recipe.tokenizer, self._recipe.folder)
            self._tokenizer = self._runner.workers.submit(set_up_tokenizer, *arguments)
        return self._tokenizer

    def tokenizer(self) -> Receipt:
        try:
            return self.start_tokenizer().result()
        except BrokenExecutor:
            self._tokenizer = None
            self._runner.workers.close()
            raise DataprepError("A worker died while loading the tokenizer.") from None

    def make(self, asset: Asset) -> SourceRecord | StageRecord:
        recipe, store = self._recipe, self._state.store
        if asset.stage is Stage.EVALUATION:
            settings = self._evaluation(asset.name)
            found = fingerprint(recipe, settings, store)
            index = None if found.problems else index_evaluation(settings, found, self._runner)
            return EvaluationRecord(**dict(found), index=index)
        source = recipe.source(asset.name)
        if asset.stage is Stage.SOURCE:
            return fingerprint(recipe, source, store, self._state.load(asset, SourceRecord))
        if asset.stage is Stage.TOKENS:
            conversations = self.stage(Asset(Stage.CONVERSATIONS, asset.name))
            return build_tokens(recipe, source, self.tokenizer(), conversations, self._runner)
        files = self.files(Asset(Stage.SOURCE, asset.name))
        if files.problems:
            raise DataprepError(" ".join(files.problems))
        return build_conversations(source, recipe.folder, files, self._runner)

    def files(self, asset: Asset) -> EvaluationRecord:
        """The current record of a source or of evaluation files. Only the latter has an index."""
        record = self._state.load(asset, EvaluationRecord)
        evaluated = asset.stage is Stage.EVALUATION
        settings = self._evaluation(asset.name) if evaluated else self._recipe.source(asset.name)
        if not record or record.settings != source_settings(settings):
            raise Stale(asset.key)
        if record.index and record.index.settings != evaluation_settings(
            self._evaluation(asset.name)
        ):
            raise Stale(asset.key)
        return record

    def stage(self, asset: Asset) -> StageRecord:
        """The current record of a source's conversations or tokens."""
        recipe, source = self._recipe, self._recipe.source(asset.name)
        if asset.stage is Stage.CONVERSATIONS:
            upstream = self.files(Asset(Stage.SOURCE, asset.name)).version
            settings = conversation_settings(source, recipe.folder)
        else:
            upstream = self.stage(Asset(Stage.CONVERSATIONS, asset.name)).version
            settings = token_settings(recipe, source, self.tokenizer())
        record = self._state.load(asset, StageRecord)
        if not record or (record.settings, record.upstream) != (settings, upstream):
            raise Stale(asset.key)
        return record

    def _evaluation(self, name: str) -> Evaluation:
        return next(files for files in self._recipe.decontaminate if files.name == name)
