"""Every model template that trl ships, on every kind of chat, against independent oracles."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby

import pytest

from dataprep_assets.tokenization.examples import Ending
from dataprep_tests.support import ROOT, trl_template
from dataprep_tests.tokenization.labelling import (
    TOOLS,
    assistant,
    calling,
    label,
    mask_of,
    result,
    system,
    user,
)
from dataprep_tests.tokenization.template import oracle

OSLO, LIMA = {"town": "Oslo"}, {"town": "Lima"}
ASK, AGAIN, ANSWER, MORE = user("Apple"), user("Cherry"), assistant("Banana"), assistant("Damson")
CHATS = {
    "Plain": [ASK, ANSWER],
    "System message": [system("Quince"), ASK, ANSWER],
    "Several turns": [ASK, ANSWER, AGAIN, MORE, user("Elder"), assistant("Feijoa")],
    "Whitespace around texts": [
        *(user(" Apple\n"), assistant("\nBanana \n"), user("\n\nCherry "), assistant(" Damson "))
    ],
    "Ends with the user": [ASK, ANSWER, AGAIN],
    "Reasoning": [ASK, ANSWER | {"reasoning_content": "Hmm"}],
    "Reasoning, several turns": [
        *(ASK, ANSWER | {"reasoning_content": "Hmm"}, AGAIN, MORE | {"reasoning_content": "Aha"})
    ],
    "Tool call": [ASK, calling(OSLO), result("Sleet"), ANSWER, AGAIN, MORE],
    "Parallel calls": [ASK, calling(OSLO, LIMA), result("Sleet"), result("Haze"), ANSWER],
    "Call with text": [ASK, calling(OSLO, content="Wait"), result("Sleet"), ANSWER],
    "Calls with reasoning": [
        ASK,
        calling(OSLO, reasoning_content="Hmm"),
        result("Sleet"),
        calling(LIMA, reasoning_content="Aha"),
    ],
    "Call without definitions": [ASK, calling(OSLO), result("Sleet"), ANSWER],
}
EVERY_TEMPLATE_CAN = ("Plain", "Several turns", "Whitespace around texts")
QUICK = {"deepseekv3", "gemma4", "glm4moe", "gptoss", "idefics3", "inkling", "llama3_1", "qwen3"}
"""Templates that frame a turn in very different ways."""


def tools_of(chat):
    defined = chat != "Call without definitions" and any("tool_calls" in m for m in CHATS[chat])
    return TOOLS if defined else None


def labelled(name, engines):
    rows = [{"messages": messages, "tools": tools_of(chat)} for chat, messages in CHATS.items()]
    settings = {"tokenizer": oracle.TOKENIZER, "max_length": 9999, "engines": engines}
    # The oracle gives the template's own text, to which nothing is appended.
    return label(
        *rows, chat_template=trl_template(name), train={"close_last_turn": False}, **settings
    )


@dataclass
class Case:
    outcome: str
    compared: bool = False
    differences: set = field(default_factory=set)


@cache
def conformance(name):
    """Assert all that is known of a template's examples, and say what became of each chat."""
    found, reference = labelled(name, "auto"), labelled(name, "reference")
    assert (found.table, found.repairs) == (reference.table, reference.repairs)
    assert found.labeller.agrees([conversation for _, conversation in found.conversations])
    cases = {}
    for number, chat in enumerate(CHATS, 1):
        rows = [row for row in found.table if row["row"] == number]
        try:
            with oracle.in_the_mode_of(name, CHATS[chat]):
                cases[chat] = judged(name, chat, rows, found)
        except AssertionError as error:
            error.add_note(f"{name}, {chat}: {[row['detail'] for row in rows]}")
            raise
    return cases


def judged(name, chat, rows, found):
    messages, tools = CHATS[chat], tools_of(chat)
    if rows[0]["reason"]:
        assert not oracle.can_express(name, messages, tools)
        return Case("rejected")
    answers = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    texts = [found.decode(row["input_ids"]) for row in rows]
    written = renderings(name, messages, tools)
    whole = [text for text in written if says_all(text, messages)]
    if len(rows) == 1 and texts[0] in whole:
        case, turns = Case("whole"), [(messages, answers)]
    else:  # Only a template that strips something from the whole chat may have it split.
        assert not whole
        case, turns = Case("split"), [(messages[: index + 1], [index]) for index in answers]
    for row, text, (shown, trained) in zip(rows, texts, turns, strict=True):
        assert oracle.is_faithful(text, shown, tools), text
        shaped = (written if shown == messages else renderings(name, shown, tools))[text]
        assert row["input_ids"] == oracle.render(name, shaped, tools, tokenize=True)["input_ids"]
        spans = [oracle.turn_span(name, text, shown, shaped, tools, index) for index in trained]
        assert_trained(row, text, spans)
        for index, message in enumerate(shown):
            for word in filter(text.__contains__, oracle.words_of(message)):
                assert any(a <= text.index(word) < b for a, b, _ in spans) == (index in trained)
        if case.outcome == "whole" and (marked := oracle.marked_spans(name, text, shaped, tools)):
            case.compared, case.differences = True, set(differences(name, text, spans, marked))
    return case


def renderings(name, messages, tools):
    texts = {oracle.render(name, shaped, tools): shaped for shaped in oracle.shapes(name, messages)}
    return {text: shaped for text, shaped in texts.items() if text}


def says_all(text, messages):
    words = [word for message in messages for word in oracle.words_of(message)]
    return all(word in text for word in words) and oracle.is_faithful(text, messages, None)


def assert_trained(row, text, spans):
    """A token is trained if any of it lies in a span."""
    encoded = oracle.tokenizer()(text, add_special_tokens=False, return_offsets_mapping=True)
    offsets = encoded["offset_mapping"]
    expected = [any(a < end and start < b for a, b, _ in spans) for start, end in offsets]

    def shown(mask):
        runs = groupby(zip(offsets, mask, strict=True), lambda pair: pair[1])
        return ["".join(text[a:b] for (a, b), _ in run) for on, run in runs if on]

    assert shown(mask_of(row)) == shown(expected)
    assert mask_of(row) == expected
    assert (row["ending"] <= Ending.SEVERAL_TOKENS) == all(stopped for _, _, stopped in spans)


def generation_prompt(name):
    return oracle.render(name, [ASK], None, add_generation_prompt=True)


def differences(name, text, ours, theirs):
    """The class of each run of text that only we train, or only the template's marks."""
    sides = [
        (any(a <= at < b for a, b, _ in ours), any(a <= at < b for a, b in theirs))
        for at in range(len(text))
    ]
    starts, ends, end = {a for a, _, _ in ours}, {b for _, b, _ in ours}, 0
    for (we, they), run in groupby(sides):
        start, end = end, end + len(list(run))
        piece = text[start:end]
        if we == they:
            continue
        if they and start in ends and piece.isspace():
            yield "Marks include the whitespace after the terminator"
        elif they and start in ends and piece.strip() == oracle.tokenizer().eos_token:
            yield "Marks include an end token after the terminator"
        elif they and end in starts:
            yield "Marks include text of the generation prompt"
        elif we and start in starts and piece.isspace():
            yield "Marks leave out whitespace that follows the generation prompt"
        elif we and start in starts and generation_prompt(name).endswith(piece):
            yield "Marks leave out a header that is not prompted after a tool result"
        else:
            raise AssertionError(
                f"{'we' if we else 'marks'} alone train {piece!r} in {text[-300:]!r}"
            )


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in oracle.NAMES]
)
def test_each_chat_has_the_right_spans_or_cannot_be_expressed(name):
    cases = conformance(name)
    assert [cases[chat].outcome for chat in EVERY_TEMPLATE_CAN] == ["whole"] * 3


@pytest.mark.slow
def test_the_manual_states_the_result():
    results = [conformance(name) for name in oracle.NAMES]
    lines = []
    for chat in CHATS:
        outcomes = Counter(cases[chat].outcome for cases in results)
        counts = [outcomes[outcome] for outcome in ("whole", "split", "rejected")]
        counts.append(sum(cases[chat].compared for cases in results))
        lines.append(f"| {chat} | {' | '.join(map(str, counts))} |")
    classes = Counter(
        kind for cases in results for kind in set().union(*(c.differences for c in cases.values()))
    )
    lines += [f"| {kind} | {count} |" for kind, count in sorted(classes.items())]
    manual = (ROOT / "docs" / "verifying.md").read_text(encoding="utf-8")
    assert f"the {len(results)} model templates" in " ".join(manual.split())
    assert re.findall(r"^\|[^|]+(?:\| \d+ )+\|$", manual, re.MULTILINE) == lines, "\n".join(lines)
