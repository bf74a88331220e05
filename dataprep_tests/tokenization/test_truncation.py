"""Rows over `max_length`: never a broken character, and never a terminator that was not earned."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataprep_assets.tokenization import truncation
from dataprep_assets.tokenization.checksums import UNPROVEN
from dataprep_tests.support import (
    LENIENT,
    SMOLLM2,
    chat,
    reference_tokenizer,
    trl_template,
    verdict,
)
from dataprep_tests.tokenization.labelling import label, mask_of, template_file

COUNTING = "one two three four five six seven eight"
CUT = {"chat_template": "chatml", "overlength": "truncate"}
MODES = [
    "keep_start",
    *(pytest.param(m, marks=pytest.mark.slow) for m in ("keep_end", "drop_turns", "share_fields")),
]


def brief(row, **settings):
    texts = label(row, **CUT | settings).marked
    shortened = (text.replace("<|im_start|>", "<").replace("<|im_end|>", ">") for text in texts)
    return [text.replace("\n", " ") for text in shortened]


# A header is 3 tokens for the system and the user and 4 for the assistant. An ending is 2.
@pytest.mark.parametrize(
    ("mode", "limit", "row", "expected"),
    [
        ("keep_start", 13, chat("Q", COUNTING), "<user Q> <assistant «one two three»"),
        ("keep_start", 18, chat("Q", COUNTING), f"<user Q> <assistant «{COUNTING}»"),
        ("keep_start", 19, chat("Q", COUNTING), f"<user Q> <assistant «{COUNTING}>»"),
        ("keep_end", 11, chat(COUNTING, "A"), " seven eight> <assistant «A>» "),
        (
            "drop_turns",
            32,
            chat("Q", "A", "R", "B", "T", "C", system="S"),
            "<system S> <user R> <assistant «B>» <user T> <assistant «C>» ",
        ),
        (
            "drop_turns",
            31,
            chat("Q", "A", "R", "B", "T", "C", system="S"),
            "<system S> <user T> <assistant «C>» ",
        ),
        ("share_fields", 15, chat(COUNTING, "A B"), "<user one two> <assistant «A B>» "),
        ("share_fields", 15, chat(COUNTING, COUNTING), "<user one two> <assistant «one two» "),
    ],
)
def test_what_each_mode_keeps(mode, limit, row, expected):
    assert brief(row, truncate=mode, max_length=limit) == [expected]


@pytest.mark.parametrize(
    ("settings", "reason", "detail"),
    [
        ({"overlength": "drop"}, "overlength", "62 tokens, over the limit of 16"),
        ({}, "empty_labels", "the answer is cut away: 62 tokens, over the limit of 16"),
        (
            {"truncate": "drop_turns"},
            "overlength",
            "62 tokens, and its last exchange alone is over",
        ),
        ({"truncate": "share_fields", "max_length": 11}, "overlength", "leaves no room"),
        ({"truncate": "keep_end", "max_length": 3}, "empty_labels", "the answer is cut away"),
    ],
)
def test_a_row_that_cannot_be_made_to_fit_is_rejected(settings, reason, detail):
    ((found, why),) = label(
        chat("a" + " a" * 49, "A"), **CUT | {"max_length": 16} | settings
    ).rejects
    assert (found, detail in why) == (reason, True), why


def test_keeping_the_end_keeps_the_start_token(sentencepiece):
    settings = {"tokenizer": sentencepiece, "chat_template": trl_template("mistral")}
    found = label(chat(COUNTING, "Yes"), **CUT | settings, truncate="keep_end", max_length=8)
    assert (found.texts, found.trained) == (["<s> eight [/INST] Yes</s>"], [["Yes</s>"]])


def test_dropping_turns_from_a_split_row_trains_no_turn_twice():
    row = chat(*(text for n in "123" for text in (f"Q{n} {COUNTING}", f"<think>t</think>A{n}")))
    settings = {"chat_template": trl_template("qwen3"), "truncate": "drop_turns", "max_length": 60}
    found = label(row, **CUT | settings)
    assert found.trained == [[f"<think>\nt\n</think>\n\nA{n}<|im_end|>"] for n in "123"]
    assert ("Q1" in found.texts[2], "Q2" in found.texts[2]) == (False, True)


def test_dropping_turns_leaves_everything_trained():
    settings = {"truncate": "drop_turns", "max_length": 13, "train": {"turns": "everything"}}
    assert brief(chat("Q", "A", "R", "B"), **settings) == ["«<user R> <assistant B> »"]


PLAIN = (
    "{{ bos_token }}{% for m in messages %}{{ m.role[0] }}: {{ m.content }}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}a:{% endif %}"
)
MIXED = st.lists(
    st.sampled_from(["𩸽", "富士", "の", "髙", "ｶﾞ", "鬱", "🗻", "👩‍👧", "🇯🇵", "é", "ok", "。"]),
    min_size=1,
    max_size=4,
).map("".join)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("family", ["byte-level", "sentencepiece"])
def test_no_cut_at_any_length_breaks_a_character(family, mode, sentencepiece):
    tokenizer = SMOLLM2 if family == "byte-level" else sentencepiece
    stop = "<|im_end|>" if family == "byte-level" else "</s>"
    recipe = CUT | {"tokenizer": tokenizer, "chat_template": template_file(PLAIN), "truncate": mode}
    rows = [chat("𩸽", "𩸽𩸽𩸽")]

    # The rows are gathered first, since it is each new limit that takes time.
    @settings(max_examples=25)
    @given(st.lists(MIXED, min_size=2, max_size=4))
    def gather(texts):
        rows.append(chat(*texts))

    gather()
    whole = label(*rows, **recipe, engines="reference")
    cut_rows = 0
    for limit in range(2, max(map(len, whole.ids)) + 1):
        found = label(*rows, **recipe, engines="reference", max_length=limit)
        for row, text, runs in zip(found.kept, found.texts, found.trained, strict=True):
            uncut, uncut_text = whole.kept[row["row"] - 1], whole.texts[row["row"] - 1]
            assert len(row["input_ids"]) <= limit
            assert "\ufffd" not in text
            assert row["checksum"] != UNPROVEN
            remaining = iter(zip(uncut["input_ids"], mask_of(uncut), strict=True))
            assert all(p in remaining for p in zip(row["input_ids"], mask_of(row), strict=True))
            answers = [m["content"] for m in rows[row["row"] - 1]["messages"][1::2]]
            for finished in (run.strip().removesuffix(stop) for run in runs if run.endswith(stop)):
                assert any(answer.endswith(finished) for answer in answers)
            if mode == "keep_start":
                assert uncut_text.startswith(text)
                # No more is given up than the one character that did not fit.
                longer = range(len(row["input_ids"]) + 1, min(limit, uncut["tokens"]) + 1)
                assert all("\ufffd" in whole.decode(uncut["input_ids"][:n]) for n in longer)
            cut_rows += row["tokens"] < uncut["tokens"]
    assert cut_rows > 20


def test_text_integrity_blocks_a_cutter_that_splits_characters(project, monkeypatch):
    project.configure([chat("Q", "𩸽𩸽𩸽")], **CUT, max_length=15, checks=LENIENT)
    monkeypatch.setitem(truncation.TRUNCATIONS, "keep_start", lambda tokens, limit, _: [(0, limit)])
    result = project.run()
    found = verdict(result, "data_tokens", "text_integrity")
    assert (found.status, found.offenders[0].row, result.published) == ("fail", 1, False)


def test_text_integrity_passes_the_same_row_cut_between_characters(project):
    build = project.build([chat("Q", "𩸽𩸽𩸽")], **CUT, max_length=15, checks=LENIENT)
    assert verdict(build.result, "data_tokens", "text_integrity").status == "pass"
    assert build.trained() == [["𩸽"]]


def test_a_row_of_exactly_max_length_is_kept(project):
    rows = [chat("Hi", "Hello"), chat("Hi", "Hello there")]
    fits = len(reference_tokenizer(SMOLLM2).apply_chat_template(rows[0]["messages"])["input_ids"])
    assert project.build(rows, max_length=fits, checks=LENIENT).reasons() == {2: "overlength"}


def test_a_document_of_which_no_character_fits_a_window_is_rejected(project):
    rows = [{"text": "\U00013000" * 3}, {"text": "Oak is hard"}]
    build = project.build(rows, max_length=3, checks=LENIENT)
    assert build.reasons() == {1: "overlength"}
