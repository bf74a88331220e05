"""Samples in a terminal. Colour only repeats what brackets say."""

from rich.text import Text

from dataprep_assets.cli.common import console
from dataprep_assets.quoting import visible
from dataprep_assets.reports.show import CLOSING, OPENING, Cut, ExamplePreview

_QUOTED = 160


def print_samples(samples: list[ExamplePreview]) -> None:
    out = console()
    if not samples:
        out.print("The files hold no rows.")
        return
    if any(sample.segments for sample in samples):
        out.print(Text.assemble("Loss falls on the text in ", _run("brackets", True), ".\n"))
    for sample in samples:
        out.print(Text(visible(_heading(sample)), "bold"))
        if sample.reason:
            out.print(Text(visible(f"Rejected ({sample.reason}): {sample.detail}"), "red"))
        if sample.inserted:
            out.print(Text(f"Not from the row: {_quoted(' '.join(sample.inserted))}", "yellow"))
        if sample.repairs:
            repairs = ", ".join(f"{name} ({count})" for name, count in sample.repairs.items())
            out.print(Text(f"Repairs in this row: {repairs}", "yellow"))
        if sample.segments:
            out.print(_body(sample))
        out.print()


def _heading(sample: ExamplePreview) -> str:
    facts = [f"{sample.source}: {sample.file}:{sample.row}", sample.format]
    facts += [f"part {sample.part}"] if sample.part else []
    facts += [f"{sample.side} answer"] if sample.side else []
    if not sample.reason:
        facts.append(f"{sample.trained_tokens:,} of {sample.tokens:,} tokens trained")
    return ", ".join(facts)


def _body(sample: ExamplePreview) -> Text:
    """The text, with a note in the place of each cut."""
    body, cuts, position = Text(), list(sample.cuts), 0
    for text, trained in sample.segments:
        while cuts and cuts[0].at < position + len(text):
            cut = cuts.pop(0)
            before, text = text[: cut.at - position], text[cut.at - position :]
            body += _run(before, trained) + _note(cut)
            position = cut.at
        body += _run(text, trained)
        position += len(text)
    return Text.assemble(body, *map(_note, cuts))


def _run(text: str, trained: bool) -> Text:
    if trained and text:
        return Text(f"{OPENING}{visible(text)}{CLOSING}", "green")
    return Text(visible(text))


def _note(cut: Cut) -> Text:
    return Text(f"[✂ {cut.tokens:,} tokens cut: {_quoted(cut.text)}]", "red")


def _quoted(text: str) -> str:
    half = _QUOTED // 2
    return visible(repr(text if len(text) <= _QUOTED else f"{text[:half]}…{text[-half:]}"))
