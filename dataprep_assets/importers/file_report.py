"""The report of `dataprep init` on one file: its format, unread keys and longest row."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nlargest
from itertools import chain, islice
from typing import Any

from dataprep_assets.cache.store import Store
from dataprep_assets.conversations.conversion import collector_for, conversations_of
from dataprep_assets.conversations.detection.format_detection import (
    SAMPLE_ROWS,
    UndecidedFormat,
    detect_format,
)
from dataprep_assets.conversations.detection.trials import with_mappings
from dataprep_assets.conversations.detection.unread_question import question_about
from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.conversations.formats.prompt import PROMPTS_ONLY, are_prompts
from dataprep_assets.conversations.model import Conversation, Kind
from dataprep_assets.conversations.tasks import reader_for
from dataprep_assets.conversations.unread.findings import findings
from dataprep_assets.conversations.unread.model import Unread
from dataprep_assets.errors import DataprepError
from dataprep_assets.images.files import image_folder
from dataprep_assets.images.references import decoded_now
from dataprep_assets.reasons import MALFORMED, Reason, Rejected
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.model import SourceFile
from dataprep_assets.sources.readers import read_records
from dataprep_assets.sources.sizes import size_of
from dataprep_assets.tokenization.piecewise_layout import OWN_LAYOUTS
from dataprep_assets.tokenization.tasks import labeller_for, plan_for
from dataprep_assets.tokenization.tokenizer_loading import load_tokenizer
from dataprep_assets.tokenization.vocabulary import LoadedTokenizer

_NAMES_SHOWN = 12
_TEMPLATED_ROWS = 20
_ROWS_MEASURED = 20_000
_CHUNKS_MEASURED = 4
_LONGEST_TOKENIZED = 10
_BYTES_PER_TOKEN = 3


@dataclass
class FileReport:
    file: str
    format: str | None = None
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What the user has to settle before it builds."""
    suggestions: list[str] = field(default_factory=list)
    """Settings in YAML that may settle it."""
    longest: int = 0
    """The tokens of its longest sampled example."""


@dataclass
class Examiner:
    recipe: Recipe
    store: Store

    def report(self, source: Source, file: SourceFile) -> FileReport:
        report = FileReport(file.label)
        try:
            self._examine(source, file, report)
        except UndecidedFormat as error:
            problem, *more = str(error).splitlines()  # Only those may quote a row.
            report.problems.append(problem)
            report.notes += more
            report.suggestions += error.lines
        except DataprepError as error:
            report.problems.append(str(error))
        return report

    def _examine(self, source: Source, file: SourceFile, report: FileReport) -> None:
        reader, folder = reader_for(source, file, file.whole), self.recipe.folder
        if not (name := detect_format(reader, source, folder)):
            first = next((record for _, record in read_records(reader)), None)
            cause = first.detail if isinstance(first, Rejected) else "it is empty"
            report.problems.append(f"{file.label} has no readable row: {cause}.")
            return
        report.format, collector = name, collector_for(source, name)
        rows = islice(read_records(reader), SAMPLE_ROWS)
        converted = conversations_of(rows, source, folder, name, Counter(), collector)
        images = image_folder(source, folder, file)
        results = [(row, decoded_now(r, images)) for row, _, r in islice(converted, SAMPLE_ROWS)]
        faults = [
            (row, r) for row, r in results if isinstance(r, Rejected) and r.reason in MALFORMED
        ]
        # The ASCII rows of a file in another encoding show its format, and hide the fault.
        misencoded = [pair for pair in faults if pair[1].reason is Reason.INVALID_ENCODING]
        if faults:
            row, fault = (misencoded or faults)[0]
            allowed = (source.checks.rejected_rows.fail or 0) * len(results)
            serious = misencoded or len(faults) > allowed
            share = f"{len(faults)} of the first {len(results)} rows cannot be read"
            line = f"{share}, such as {file.label}:{row}: {fault.detail}."
            (report.problems if serious else report.notes).append(line)
        _add_unread(with_mappings(collector, source, name), source, report)
        if chats := [(row, r) for row, r in results if isinstance(r, Conversation)]:
            if FORMATS[name].kind is Kind.CHAT and are_prompts(chat for _, chat in chats):
                report.problems.append(f"{file.label}: {PROMPTS_ONLY}")
                report.suggestions.append("format: prompt")
            self._try_template(source, FORMATS[name].kind, chats, report)
            if FORMATS[name].kind is not Kind.TEXT:  # A document is cut into windows.
                self._measure(source, file, name, report)

    @property
    def model_max_length(self) -> int | None:
        tokenizer = self._tokenizer
        return None if isinstance(tokenizer, DataprepError) else tokenizer.info.model_max_length

    @cached_property
    def _tokenizer(self) -> LoadedTokenizer | DataprepError:
        try:
            return load_tokenizer(self.store, self.recipe.tokenizer, self.recipe.folder)
        except DataprepError as error:
            return error

    def _try_template(
        self, source: Source, kind: Kind, chats: list[tuple[int, Conversation]], report: FileReport
    ) -> None:
        if isinstance(tokenizer := self._tokenizer, DataprepError):
            report.notes.append(f"The template was not tried. {tokenizer}")
            return
        # Rows with tools or reasoning ask most of a template, so they are tried first.
        chats = sorted(chats, key=lambda pair: not _demanding(pair[1]))[:_TEMPLATED_ROWS]
        examples = self._examples(source, kind, chats, tokenizer)
        faults = {(e["row"], e["record"]): e for e in examples if e["reason"] in MALFORMED}
        writer = "The tokenizer" if kind in OWN_LAYOUTS else "The tokenizer's template"
        if first := next(iter(faults.values()), None):
            dropped = first["reason"] in (Reason.CONTENT_DROPPED, Reason.TEMPLATE_ERROR)
            report.problems.append(
                f"{writer} cannot express {len(faults)} of {len(chats)} rows that were tried, such "
                f"as {report.file}:{first['row']}: {first['detail']}."
                + " Choose a `chat_template` that can."
                * dropped
            )
        else:
            report.notes.append(f"{writer} can express the rows that were tried.")

    def _examples(
        self,
        source: Source,
        kind: Kind,
        chats: list[tuple[int, Conversation]],
        tokenizer: LoadedTokenizer,
    ) -> list[dict[str, Any]]:
        plan = plan_for(self.recipe, source, kind, tokenizer, any(c.images() for _, c in chats))
        plan = plan.model_copy(update={"fast": False, "max_length": 2**31 - 1})
        table = labeller_for(self.store, plan, tokenizer).table(chats, Counter())
        return list(table.select(["row", "record", "reason", "detail", "length"]).to_pylist())

    def _measure(self, source: Source, file: SourceFile, name: str, report: FileReport) -> None:
        """Rows from all over the file are ranked by their size, and the largest are tokenized."""
        if isinstance(tokenizer := self._tokenizer, DataprepError):
            return
        chunks = file.chunks[:: -(-len(file.chunks) // _CHUNKS_MEASURED)]
        readers = (reader_for(source, file, chunk) for chunk in chunks)
        rows = chain(*(islice(read_records(r), _ROWS_MEASURED // len(chunks)) for r in readers))
        converted = conversations_of(rows, source, self.recipe.folder, name, Counter())
        chats = ((row, chat) for row, _, chat in converted if isinstance(chat, Conversation))
        largest = nlargest(
            _LONGEST_TOKENIZED, chats, key=lambda pair: (len(pair[1].images()), size_of(pair[1]))
        )
        images = image_folder(source, self.recipe.folder, file)
        decoded = ((row, decoded_now(chat, images)) for row, chat in largest)
        largest = [(row, chat) for row, chat in decoded if isinstance(chat, Conversation)]
        examples = self._examples(source, FORMATS[name].kind, largest, tokenizer) if largest else []
        # A row that this template cannot write is estimated, since another will be chosen.
        estimates = {row: size_of(chat) // _BYTES_PER_TOKEN for row, chat in largest}
        report.longest = max((e["length"] or estimates[e["row"]] for e in examples), default=0)


def _demanding(chat: Conversation) -> bool:
    extras = (m.tool_calls or m.reasoning or m.role == "system" for m in chat.messages)
    return bool(chat.tools or chat.template_arguments) or any(extras)


def _add_unread(unread: Unread, source: Source, report: FileReport) -> None:
    unread.mask(source.screen.masked)
    if found := findings(unread, source):
        question = question_about(found, source)
        report.problems += [f"Nothing reads this: {finding}" for finding in found[:_NAMES_SHOWN]]
        report.notes.append(str(question))
        report.suggestions += question.lines
    if harmless := sorted(unread.columns() - Unread(keys=[f.key for f in found]).columns()):
        more = f" and {len(harmless) - _NAMES_SHOWN} more" * (len(harmless) > _NAMES_SHOWN)
        report.notes.append(f"Unread, and harmless: {', '.join(harmless[:_NAMES_SHOWN])}{more}.")
    elif not found:
        report.notes.append("Nothing is left unread.")
