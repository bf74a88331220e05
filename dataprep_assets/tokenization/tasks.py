"""The tasks behind `<name>_tokens`: one shard of examples for each shard of conversations."""

import gc
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa

from dataprep_assets.cache.arrow import to_numpy
from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.records import TaskOutput
from dataprep_assets.cache.store import Receipt, Shard, Store
from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.conversations.model import Kind, from_table
from dataprep_assets.conversations.numbering import record_keys
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.origins import Origins
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.recipe.source import Source, settings_of
from dataprep_assets.recipe.time_limit import Overdue, working_on
from dataprep_assets.tokenization.encoding import Encoder
from dataprep_assets.tokenization.labeller import Labeller, Plan
from dataprep_assets.tokenization.plain_chats import PlainChats
from dataprep_assets.tokenization.prompts import PromptLabeller
from dataprep_assets.tokenization.record import TokensRecord
from dataprep_assets.tokenization.template.layout import TemplateLayout
from dataprep_assets.tokenization.template.template_text import read_template
from dataprep_assets.tokenization.vocabulary import LoadedTokenizer, Vocabulary

SAMPLE_ROWS = 5
"""How many rows of each shard the fast engines are verified on."""
SAMPLE_CHARACTERS = 8_000
"""Once the sampled rows say this much, there are no more: the reference is fifty times slower."""


class _Tokenized(Receipt, frozen=True):
    mismatch: bool = False
    """Whether a fast engine disagreed with transformers. If so, nothing was written."""
    engines: list[str] = []
    refusals: list[str] = []
    stop_words: dict[str, list[int]] = {}


def token_settings(recipe: Recipe, source: Source) -> object:
    """All that decides a conversation's examples, besides the tokenizer's files."""
    template = source.chat_template and read_template(source.chat_template, recipe.folder)
    shared = recipe.tokenizer, recipe.max_length, recipe.engines
    return settings_of(source, Labelling), template, shared


def templates_for(
    recipe: Recipe, source: Source, tokenizer: LoadedTokenizer, images: bool = False
) -> dict[str, str]:
    """A source with `images` is rendered as the model's processor would render it."""
    if choice := source.chat_template:
        return {"default": read_template(choice, recipe.folder)}
    own = images and tokenizer.info.image_template
    return {"default": own} if own else tokenizer.info.templates


def plan_for(
    recipe: Recipe, source: Source, kind: Kind, tokenizer: LoadedTokenizer, images: bool = False
) -> Plan:
    return Plan(
        settings=Labelling.model_construct(
            **{k: getattr(source, k) for k in Labelling.model_fields}
        ),
        kind=Kind.PAIR if source.makes_pairs else kind,
        max_length=recipe.max_length,
        templates=templates_for(recipe, source, tokenizer, images),
        fast=recipe.engines == "auto",
    )


def build_tokens(
    recipe: Recipe,
    source: Source,
    tokenizer: LoadedTokenizer,
    conversations: ConversationsRecord,
    runner: Runner,
) -> TokensRecord:
    shards = conversations.shards()
    kinds = [FORMATS[conversations.format_of(origins)].kind for origins, _ in shards]
    images = bool(conversations.images)
    plans = {kind: plan_for(recipe, source, kind, tokenizer, images) for kind in set(kinds)}

    def run() -> list[_Tokenized]:
        tasks = [
            Task(
                origins.label,
                cache_key(__name__, plans[kind], tokenizer.key, shard.checksum),
                _tokenize,
                (plans[kind], tokenizer, shard, origins),
            )
            for (origins, shard), kind in zip(shards, kinds, strict=True)
        ]
        return runner.cached(f"{source.name}: tokenizing", tasks, _Tokenized)

    receipts, notes = run(), []
    if any(receipt.mismatch for receipt in receipts):
        # One mismatch discredits the fast engines for every shard, sampled or not.
        notes.append("a fast engine disagreed with transformers on this data")
        plans = {kind: plan.model_copy(update={"fast": False}) for kind, plan in plans.items()}
        receipts = run()
    return TokensRecord(
        outputs=[
            TaskOutput.of(origins, receipt, shard.row_offset)
            for (origins, shard), receipt in zip(shards, receipts, strict=True)
        ],
        engines=list(dict.fromkeys(engine for r in receipts for engine in r.engines)),
        engine_notes=notes + list(dict.fromkeys(why for r in receipts for why in r.refusals)),
        stop_words={word: ids for r in receipts for word, ids in r.stop_words.items()},
    )


@dataclass(frozen=True)
class _Tokenizer:
    """Equal keys mean equal tokenizers, whichever store holds them."""

    key: str
    store: Store = field(compare=False)
    loaded: LoadedTokenizer = field(compare=False)


def labeller_for(store: Store, plan: Plan, tokenizer: LoadedTokenizer) -> Labeller:
    """Kept between tasks, since engines take time to load and grow faster with use."""
    return _labeller(_Tokenizer(tokenizer.key, store, tokenizer), plan.model_dump_json())


def forget_engines() -> None:
    """Free their memory, which is 200 MB for a large vocabulary."""
    _plain_chats.cache_clear()
    _labeller.cache_clear()
    _encoder.cache_clear()
    gc.collect()
    pa.default_memory_pool().release_unused()


@lru_cache(maxsize=16)
def _labeller(tokenizer: _Tokenizer, plan_json: str) -> Labeller:
    plan = Plan.model_validate_json(plan_json)
    labeller = PromptLabeller if plan.kind is Kind.PROMPT else Labeller
    return labeller(plan, _encoder(tokenizer, plan.fast))


_plain_chats = lru_cache(maxsize=16)(PlainChats)


@lru_cache(maxsize=4)
def _encoder(tokenizer: _Tokenizer, fast: bool) -> Encoder:
    return Encoder(Vocabulary(tokenizer.store, tokenizer.loaded), fast=fast)


def _tokenize(
    store: Store, key: str, plan: Plan, tokenizer: LoadedTokenizer, shard: Shard, origins: Origins
) -> _Tokenized:
    conversations = store.read_verified(shard)
    labeller = labeller_for(store, plan, tokenizer)
    counts: Counter[str] = Counter()
    with working_on(origins):
        table = _plain_chats(labeller).table(conversations, counts)
        if plan.fast and not _engines_agree(labeller, conversations, table):
            return _Tokenized(mismatch=True)
    engines: list[Encoder | TemplateLayout] = [labeller.encoder]
    engines += [layout for layout in labeller.layouts if isinstance(layout, TemplateLayout)]
    words = [word for layout in labeller.layouts for word in layout.stop_words]
    return _Tokenized(
        shards=[store.write(key, table, row_offset=shard.row_offset)],
        counts=dict(+counts) | _totals(table) | {"rows": conversations["reason"].null_count},
        engines=[engine.engine for engine in engines],
        refusals=[refusal for engine in engines for refusal in engine.refusals],
        stop_words={word: list(labeller.encoder.ids(word)) for word in words},
    )


def _engines_agree(labeller: Labeller, conversations: pa.Table, examples: pa.Table) -> bool:
    """Tried on valid rows from all over a shard. Each by itself has to give its `examples` too."""
    valid = np.flatnonzero(to_numpy(conversations["reason"].is_null()))
    sample = conversations.take(valid[:: max(-(-len(valid) // SAMPLE_ROWS), 1)])
    tried, characters = [], 0
    for row, conversation in from_table(sample):
        if characters > SAMPLE_CHARACTERS:
            break
        characters += sum(len(text) for m in conversation.messages for text in m.texts())
        tried.append((row, conversation))
        try:
            if not labeller.agrees([conversation]):
                return False
        except Overdue as overdue:
            raise overdue.at(row) from None
    own = examples.filter(np.isin(record_keys(examples), record_keys(sample)[: len(tried)]))
    return not tried or bool(labeller.table(tried, Counter()).equals(own))


def _totals(table: pa.Table) -> dict[str, int]:
    reasons = table["reason"].drop_null().to_pylist()
    return Counter(reasons) | Counter(
        examples=table.num_rows - len(reasons),
        kept_rows=len(np.unique(record_keys(table)[to_numpy(table["reason"].is_null())])),
        tokens=int(to_numpy(table["tokens"]).sum(dtype=np.int64)),
        trained_tokens=int(to_numpy(table["trained_tokens"]).sum(dtype=np.int64)),
    )
