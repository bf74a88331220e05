"""The stage `<name>_tokens`."""

from collections.abc import Sequence
from typing import Any

from dataprep_assets.checks import shards, template_columns
from dataprep_assets.checks.evidence import TokenEvidence
from dataprep_assets.checks.stop_token import stop_token
from dataprep_assets.checks.verdicts import Check, checks_from
from dataprep_assets.pipeline.metadata.tokens import token_counts, token_samples
from dataprep_assets.pipeline.metadata.values import Metadata
from dataprep_assets.pipeline.stage import RunContext
from dataprep_assets.pipeline.stages.base import ShardedStage
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.tokenization.record import TokensRecord
from dataprep_assets.tokenization.tasks import build_tokens, token_settings


class TokensStage(ShardedStage[TokensRecord]):
    name = "tokens"
    description = "Ids and trained spans, with each example's length before cutting."
    record = TokensRecord
    inputs = (CONVERSATIONS,)
    code = build_tokens.__module__
    kinds = frozenset({"huggingface", "arrow"})
    uses_tokenizer = True

    def owner(self, recipe: Recipe, name: str) -> str:
        return recipe.tokenized_by(name)

    def settings(self, recipe: Recipe, name: str) -> object:
        return token_settings(recipe, recipe.source(name))

    def make(self, run: RunContext, name: str) -> TokensRecord:
        source, conversations = run.recipe.source(name), run.current(CONVERSATIONS.of(name))
        return build_tokens(run.recipe, source, run.tokenizer(), conversations, run.runner)

    def checks(self, recipe: Recipe, name: str) -> Sequence[Check[Any]]:
        return checks_from(
            shards.arrow_validity,
            shards.truncation_rate,
            shards.empty_labels,
            shards.rejected_rows,
            stop_token,
            shards.text_integrity,
            *[template_columns.unread_data] * (not recipe.source(name).layout),
        )

    def evidence(self, run: RunContext, name: str, record: TokensRecord) -> TokenEvidence:
        shared = run.recipe, run.recipe.source(name), record, run.state.store, run.shared.validator
        return TokenEvidence(*shared, run.current(CONVERSATIONS.of(name)), run.tokenizer)

    def metadata(self, run: RunContext, name: str, record: TokensRecord) -> Metadata:
        if self.is_damaged(self.evidence(run, name, record)):
            return token_counts(record)
        shown = token_samples(record, run.state.store, run.tokenizer(), run.recipe.max_length)
        return token_counts(record) | shown


TOKENS = TokensStage()
