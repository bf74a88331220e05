"""What a build saves for serving: its chat templates, and `prompts.jsonl` to test them by."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.builds.inputs import Inputs
from dataprep_assets.builds.manifest import PROMPTS, SavedTemplate
from dataprep_assets.builds.reading.location import Location
from dataprep_assets.cache.arrow import Flags, Ints, flat, to_numpy
from dataprep_assets.cache.store import Store
from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.conversations.model import Kind, from_table
from dataprep_assets.conversations.numbering import positions_of_parts
from dataprep_assets.recipe.layouts import columns_of
from dataprep_assets.recipe.source import Source
from dataprep_assets.screening.sensitive_values import mask_all
from dataprep_assets.selection.arrangement import Arrangement
from dataprep_assets.selection.example_pool import ExamplePool
from dataprep_assets.tokenization.labeller import Plan
from dataprep_assets.tokenization.piecewise_layout import OWN_LAYOUTS
from dataprep_assets.tokenization.serving.layout_template import prompt_pieces
from dataprep_assets.tokenization.serving.saved_templates import (
    Defaults,
    after_reasoning,
    saved_templates,
    thinking_mode,
)
from dataprep_assets.tokenization.serving.trained_prompts import (
    Chosen,
    PromptFinder,
    TrainedPrompt,
    answers_only,
)
from dataprep_assets.tokenization.tasks import labeller_for, plan_for
from dataprep_assets.tokenization.vocabulary import LoadedTokenizer

EXAMPLES = 8
"""How many of each source are sampled."""
TOKENS = 50_000
"""Once the sample has this many, a source gives no further example after its first."""
_UNSET = object()


@dataclass(frozen=True)
class Serving:
    templates: list[SavedTemplate]
    texts: dict[str, str]
    """The text of each chat template, by the name under which it is saved."""
    prompts: list[TrainedPrompt]
    not_stops: str
    """Text that a model writes in the middle of an answer."""


@dataclass(frozen=True)
class _Chats:
    """The chats that one source has in the build."""

    source: Source
    plan: Plan
    arguments: list[dict[str, Any]]
    """Each set of variables that some row has, with `None` for what is no fixed switch."""
    trained_tokens: int
    sample: list[Chosen]
    has_images: bool


def plan_serving(
    inputs: Inputs, pool: ExamplePool, splits: dict[str, Arrangement], *, tokenized: bool
) -> Serving:
    """Sources that are asked alike share a template. The one that trains most is the default.

    A build that is not `tokenized` has one, since its trainer renders every row with that.
    """
    alike: dict[object, list[_Chats]] = defaultdict(list)
    for chats in _chats(inputs, pool, splits):
        source = chats.source
        way = source.layout or json.dumps([chats.plan.templates, source.template_arguments])
        alike[tokenized and (way, source.system_prompt or None)].append(chats)
    ways = sorted(alike.values(), key=lambda way: -sum(chats.trained_tokens for chats in way))
    # Only a processor's default template is sure to be given the images.
    ways.sort(key=lambda way: not any(chats.has_images for chats in way))
    names = ["default", *(f"source_{way[0].source.name}" for way in ways[1:])]
    calls = [
        (chats.source.name, _serve, (pool.store, inputs.tokenizer, chats, name, _defaults(way)))
        for name, way in zip(names, ways, strict=False)
        for chats in way
    ]
    results = pool.runner.each("training set: sampling prompts", calls)
    return Serving(
        _merged([template for result in results for template in result.templates]),
        {name: text for result in results for name, text in result.texts.items()},
        [prompt for result in results for prompt in result.prompts],
        "".join(result.not_stops for result in results),
    )


def _merged(templates: list[SavedTemplate]) -> list[SavedTemplate]:
    """One for each name, out of one for each source."""
    merged = []
    for _, group in groupby(templates, lambda template: template.name):
        same = list(group)
        keys = ("sources", "needs")
        lists = {key: sorted({name for t in same for name in getattr(t, key)}) for key in keys}
        merged.append(same[0].model_copy(update=lists))
    return merged


def read_prompts(build: Location) -> list[TrainedPrompt]:
    lines = build.buffer(PROMPTS).to_pybytes().splitlines()
    with build.reading(PROMPTS):
        return [TrainedPrompt.model_validate_json(line) for line in lines]


def _defaults(way: list[_Chats]) -> Defaults:
    """What all rows share. A row's own switch counts, and a recipe's that a row overrides stays."""
    prompts = {chats.source.system_prompt for chats in way}
    system = prompts.pop() if len(prompts) == 1 else None
    if way[0].source.layout:
        return Defaults(system, {})
    stated = _shared([chats.source.template_arguments for chats in way])
    own = _shared([c.source.template_arguments | row for c in way for row in c.arguments])
    return Defaults(system, stated | {k: v for k, v in own.items() if v is not None})


def _shared(arguments: list[dict[str, Any]]) -> dict[str, Any]:
    first, *others = arguments
    return {k: v for k, v in first.items() if all(other.get(k, _UNSET) == v for other in others)}


def _serve(
    store: Store, tokenizer: LoadedTokenizer, chats: _Chats, name: str, defaults: Defaults
) -> Serving:
    plan, source = chats.plan, chats.source
    labeller, relabeller = (labeller_for(store, p, tokenizer) for p in (plan, answers_only(plan)))
    finder = PromptFinder(plan, labeller, relabeller, name, defaults)
    prompts = [prompt for chosen in chats.sample for prompt in finder.prompts(chosen)]
    prompts = [prompt for prompt in prompts if not _holds_a_secret(prompt, source)]
    texts = saved_templates(plan, labeller, defaults)
    rows = [] if source.layout else [source.template_arguments | row for row in chats.arguments]
    needs = {k for row in rows for k, v in row.items() if defaults.arguments.get(k, _UNSET) != v}
    saved = SavedTemplate(
        name=name,
        sources=[source.name],
        defaults=[*["system_prompt"] * bool(defaults.system_prompt), *defaults.arguments],
        needs=sorted(needs),
        columns=sorted(columns_of(prompt_pieces(source.layout))) if source.layout else [],
        thinking=thinking_mode(plan, labeller, texts),
    )
    if name != "default":
        names = {"default": name, "tool_use": f"{name}.tool_use"}
        texts = {names[use]: text for use, text in texts.items() if use in names}
    return Serving([saved], texts, prompts, after_reasoning(labeller))


def _holds_a_secret(prompt: TrainedPrompt, source: Source) -> bool:
    """One that is only flagged is trained, but it is not written out as text."""
    written = prompt.model_dump(mode="json", exclude={"ids"})
    return bool(mask_all(written, ["secrets"], source.screen.allowed) != written)


def _chats(inputs: Inputs, pool: ExamplePool, splits: dict[str, Arrangement]) -> Iterator[_Chats]:
    written = np.concatenate([split.examples for split in splits.values()])
    trained = splits["train"].examples if "train" in splits else written
    tokens = np.bincount(pool.source[trained], pool.trained[trained], len(inputs.sources))
    is_written = np.zeros(len(pool.row), bool)
    is_written[written] = True
    for number, prepared in enumerate(inputs.sources):
        source, read = prepared.source, prepared.conversations
        kinds: list[Kind] = []
        sorts, arguments = np.zeros(len(pool.row), np.uint8), set[str | None]()
        for at, group in enumerate(pool.groups):
            span = pool.span(at)
            if group.source != source.name or not is_written[span].any():
                continue
            if (kind := FORMATS[read.format_of(group.origins)].kind) not in OWN_LAYOUTS:
                assert group.tokens
                table = pool.store.read(group.tokens).select(["arguments", "length"])
                table = table.take(pool.index[span])
                sorts[span] = _sorts(pool, at, table)
                arguments.update(pc.unique(table["arguments"].filter(is_written[span])).to_pylist())
                kinds.append(kind)
        if kinds:
            images = bool(prepared.conversations.images)
            yield _Chats(
                source,
                plan_for(pool.recipe, source, kinds[0], inputs.tokenizer, images),
                [json.loads(text) for text in sorted(text or "{}" for text in arguments)],
                int(tokens[number]),
                list(_sample(pool, written, sorts[written], TOKENS // len(inputs.sources))),
                images,
            )


def _sorts(pool: ExamplePool, number: int, tokens: pa.Table) -> Ints:
    """For each example of a group, a bit for each way in which a prompt can go wrong."""
    span, chats = pool.span(number), pool.store.read(pool.groups[number].conversations)
    lists = flat(chats["messages"])
    messages, owners = lists.flatten(), to_numpy(lists.value_parent_indices())

    def count(flags: pa.Array) -> Ints:
        return np.bincount(owners[to_numpy(flags)], minlength=len(lists))

    of_rows: list[Flags] = [
        count(pc.equal(messages.field("role"), "assistant")) > 1,
        count(pc.equal(messages.field("role"), "system")) > 0,
        *(count(messages.field(name).is_valid()) > 0 for name in ("tool_calls", "reasoning")),
        to_numpy(chats["tools"].is_valid()),
    ]
    lines = positions_of_parts(chats, pool.row[span], pool.part[span])
    flags = [
        np.ones(len(lines), bool),
        to_numpy(tokens["length"]) > pool.recipe.max_length,
        to_numpy(tokens["arguments"].is_valid()),
        *(some[lines] for some in of_rows),
    ]
    return np.asarray(np.packbits(flags, axis=0, bitorder="little")[0])


def _sample(pool: ExamplePool, written: Ints, sorts: Ints, budget: int) -> Iterator[Chosen]:
    """The first examples of each sort in the build's order, which no shard's bounds can change."""
    own = np.flatnonzero(sorts)
    bits = [1 << n for n in range(7, -1, -1)]
    firsts = [
        own[sorts[own] & bit == wanted][:EXAMPLES].tolist() for bit in bits for wanted in (bit, 0)
    ]
    places = dict.fromkeys(at for at in chain(*zip_longest(*firsts)) if at is not None)
    tokens = 0
    for place in list(places)[:EXAMPLES]:
        example = written[place]
        if tokens and tokens + pool.tokens[example] > budget:
            continue
        tokens += int(pool.tokens[example])
        group, row, part = pool.groups[pool.group[example]], pool.row[example], pool.part[example]
        assert group.tokens
        chats = pool.store.read(group.conversations)
        ((_, chat),) = from_table(chats.slice(int(positions_of_parts(chats, row, part)), 1))
        ids = pool.store.read(group.tokens)["input_ids"][int(pool.index[example])].as_py()
        yield Chosen(place, chat, int(part) // chat.records, ids)
