"""The check `second_opinion`: a sample of the build, compared with what transformers gives."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from dataprep_assets.builds.inputs import PreparedSource
from dataprep_assets.builds.kinds import kind_of
from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.store import Receipt, Store
from dataprep_assets.checks.accounting import OUR_FAULT
from dataprep_assets.checks.evidence import BuildEvidence
from dataprep_assets.checks.parity.check import asking_task
from dataprep_assets.checks.parity.tokenizer_folder import BuildTokenizer, load_saved
from dataprep_assets.checks.second_opinion.images import image_fault
from dataprep_assets.checks.second_opinion.reference import TemplateReference
from dataprep_assets.checks.second_opinion.sample import Sampled, sample
from dataprep_assets.checks.second_opinion.trained_text import (
    Published,
    ReferenceTokenizer,
    document_fault,
    layout_fault,
    messages_fault,
    misplaced_text,
    turns_of,
)
from dataprep_assets.checks.verdicts import Finish, Offender, Verdict, proof
from dataprep_assets.checks.written_examples import IGNORED
from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.execution.tasks import Task
from dataprep_assets.reasons import Repair
from dataprep_assets.recipe.source import Source
from dataprep_assets.tokenization.tasks import labeller_for, plan_for, templates_for
from dataprep_assets.tokenization.template.template_text import template_for

_BEFORE_LAYOUT = {
    Repair.CALLS_FROM_TEXT,
    Repair.DOUBLED_TOKEN_REMOVED,
    Repair.RESULT_TAGS_REMOVED,
    Repair.TEMPLATE_ARGUMENT_UNUSED,
    Repair.THINKING_TURNED_OFF,
    Repair.THINKING_TURNED_ON,
    Repair.TOOLS_IN_SYSTEM_TEXT,
}


class _Opinion(Receipt, frozen=True):
    faults: list[Offender]


@dataclass(frozen=True)
class _Case:
    source: Source
    tokenized: bool
    tokenizer: BuildTokenizer
    added: tuple[str, ...]
    templates: dict[str, str]
    stop_words: list[str]
    max_length: int
    examples: list[Sampled]
    given: list[list[Conversation]]
    """For each of them, what its layout was given: a conversation for each thinking mode."""


def second_opinion(evidence: BuildEvidence) -> Iterator[Finish]:
    """Sampled examples are what transformers makes of their chats, and train the answers."""
    manifest, examples = evidence.manifest, sample(evidence)
    added = tuple(token.text for token in evidence.recipe.tokenizer.added_tokens)
    tasks = list[Task[_Opinion]]()
    for prepared in evidence.sources():
        source, sampled = prepared.source, examples[prepared.source.name]
        images = bool(prepared.conversations.images)
        assert prepared.tokens
        case = _Case(
            source,
            kind_of(manifest).tokenized,
            BuildTokenizer.of(evidence.folder, manifest),
            added,
            templates_for(evidence.recipe, source, evidence.tokenizer(), images),
            list(prepared.tokens.stop_words),
            manifest.max_length,
            sampled,
            _given(evidence, prepared, sampled),
        )
        versions = prepared.conversations.version, prepared.tokens.version
        key = cache_key(__name__, manifest.id, source.name, versions, evidence.recipe.seed)
        tasks.append(
            Task(source.name, key, _judge, (case, None if tasks else asking_task(evidence)))
        )
    count = sum(map(len, examples.values()))
    with evidence.runner.started("training set: second opinion", tasks, _Opinion) as opinions:
        yield lambda: _verdict(opinions(), count)


def _verdict(opinions: list[_Opinion], count: int) -> Verdict:
    verdict = proof(
        [fault for opinion in opinions for fault in opinion.faults],
        f"{count:,} sampled examples are confirmed",
        f"of {count:,} sampled examples are not confirmed",
        f"{OUR_FAULT} Where the ids differ, `engines: reference` may avoid it.",
    )
    return verdict.model_copy(update={"total": count})


def _given(
    evidence: BuildEvidence, prepared: PreparedSource, examples: list[Sampled]
) -> list[list[Conversation]]:
    """A counted repair that precedes the layout, such as the thinking mode, is taken as made."""
    assert prepared.tokens
    if _BEFORE_LAYOUT.isdisjoint(prepared.tokens.repairs):
        return [[example.conversation] for example in examples]
    given, tokenizer = [], evidence.tokenizer()
    for example in examples:
        kind = FORMATS[prepared.conversations.formats[example.file]].kind
        images = bool(prepared.conversations.images)
        plan = plan_for(evidence.recipe, prepared.source, kind, tokenizer, images)
        labeller = labeller_for(evidence.runner.store, plan, tokenizer)
        given.append(labeller.prepared(example.conversation, Counter()))
    return given


@lru_cache(maxsize=4)
def _reference_tokenizer(tokenizer: BuildTokenizer, added: tuple[str, ...]) -> ReferenceTokenizer:
    return ReferenceTokenizer(load_saved(tokenizer).loaded, added)


def _judge(store: Store, key: str, case: _Case, parity: Task[Any] | None) -> _Opinion:
    """It also does the task of `prompt_parity`, or another worker would load the tokenizer too."""
    if parity:
        parity(store)
    references = {
        tools: TemplateReference(
            _reference_tokenizer(case.tokenizer, case.added),
            case.source,
            case.max_length,
            text,
            case.stop_words,
            tools,
        )
        for tools in (False, True)
        if case.tokenized and (text := template_for(case.templates, tools))
    }
    faults = [
        Offender(file=example.file, row=example.row, detail=fault)
        for example, given in zip(case.examples, case.given, strict=True)
        if (fault := _fault(case, references, example, given))
    ]
    return _Opinion(faults=sorted(faults, key=lambda fault: (fault.file, fault.row)))


def _fault(
    case: _Case,
    references: dict[bool, TemplateReference],
    example: Sampled,
    given: list[Conversation],
) -> str | None:
    columns, source, chat = example.columns, case.source, given[0]
    if not case.tokenized:
        return messages_fault(turns_of(chat, source), chat, columns, example.cut)
    tokenizer, role = _reference_tokenizer(case.tokenizer, case.added), chat.messages[0].role
    trained = (columns["labels"] != IGNORED).tolist()
    published = Published(example.part, columns["input_ids"].tolist(), trained)
    if role == "text":
        return document_fault(tokenizer, chat.messages[0].content, published, source)
    if example.cut and (role == "segment" or source.layout):
        return None
    if role == "segment":
        return misplaced_text(tokenizer, turns_of(chat, source), published)
    if source.layout:
        return layout_fault(tokenizer, source.layout, turns_of(chat, source), published)
    if not (reference := references.get(bool(chat.tools))):
        return "it has no chat template"
    if chat.images():
        return image_fault(reference, case.tokenizer, given, example, published)
    return reference.fault(given, published)
