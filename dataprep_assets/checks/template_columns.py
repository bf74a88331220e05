"""The check that no column which the chat template would have written was left unread."""

from collections.abc import Iterator
from contextlib import suppress

from dataprep_assets.checks.evidence import TokenEvidence
from dataprep_assets.checks.verdicts import OFFENDERS_SHOWN, Offender, Status, Verdict
from dataprep_assets.conversations.detection.setting_lines import list_line
from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.conversations.unread.model import KeyLevel, UnreadKey
from dataprep_assets.errors import RecipeError
from dataprep_assets.tokenization.piecewise_layout import OWN_LAYOUTS
from dataprep_assets.tokenization.tasks import templates_for
from dataprep_assets.tokenization.template.chat_template import ChatTemplate
from dataprep_assets.tokenization.template.template_text import template_for, variables_of
from dataprep_assets.tokenization.template.variable_probe import reads_variable


def unread_data(evidence: TokenEvidence) -> Verdict:
    """No column that nothing read is named like a variable of the chat template."""
    columns = list(_unread_columns(evidence))
    steps = {step for _, key in columns for step in key.path.split(".")}
    read = _variables_among(steps, evidence) if steps else set()
    found: dict[str, Offender] = {}
    for file, key in columns:
        if not read.isdisjoint(key.path.split(".")):
            first = min(key.seen.values(), key=lambda sighting: sighting.row)
            detail = f"`{key.path}` holds {first.sample}"
            found.setdefault(key.path, Offender(file=file, row=first.row, detail=detail))
    if not found:
        summary = "no unread column is a variable of the template"
        return Verdict(status=Status.PASS, summary=summary, value=0)
    names = ", ".join(f"`{path}`" for path in found)
    ignoring = list_line("ignore", [*evidence.source.ignore, *found])
    return Verdict(
        status=Status.FAIL,
        summary=f"nothing hands {names} to the chat template, which has a variable of that name",
        value=len(found),
        count=len(found),
        offenders=list(found.values())[:OFFENDERS_SHOWN],
        advice="To use it, move it into the row's `chat_template_kwargs`, in the file or with a "
        f"`transform`. If it is not wanted, give the source `{ignoring}`.",
    )


def _unread_columns(evidence: TokenEvidence) -> Iterator[tuple[str, UnreadKey]]:
    """Those of files that a template lays out, unless the recipe has switched them off."""
    source, record = evidence.source, evidence.conversations
    if source.layout or source.columns.template_arguments == ():
        return
    for file, unread in record.unread.items():
        for key in () if FORMATS[record.formats[file]].kind in OWN_LAYOUTS else unread.keys:
            if key.place is KeyLevel.ROW:
                yield file, key


def _variables_among(names: set[str], evidence: TokenEvidence) -> set[str]:
    tokenizer, read = evidence.tokenizer(), set[str]()
    templates = templates_for(evidence.recipe, evidence.source, tokenizer)
    for tools in (False, True):
        text = template_for(templates, tools) or ""
        if mentioned := (names - read) & variables_of([text]):
            with suppress(RecipeError):  # Such rows were rejected.
                found = ChatTemplate(text, evidence.source, tokenizer.info, tools=tools, fast=False)
                read |= {name for name in mentioned if reads_variable(found, text, name)}
    return read
