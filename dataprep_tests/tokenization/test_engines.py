"""A fast engine gives the reference's output, or is not used."""

import random
import sys
import unicodedata

import numpy as np
import pytest

from dataprep_assets.tokenization import engines, tasks
from dataprep_assets.tokenization.template import chat_template
from dataprep_tests.support import (
    GPT2,
    LENIENT,
    PUBLIC_DATA,
    SMOLLM2,
    SMOLLM3,
    Project,
    chat,
    numbered_chats,
    public_data,
    reference_tokenizer,
    trl_template,
)
from dataprep_tests.tokenization.labelling import TOOLS


def both_builds(project, rows=None, **settings):
    return [
        Project(project.folder / choice).build(rows, checks=LENIENT, engines=choice, **settings)
        for choice in ("auto", "reference")
    ]


def unicode_texts(seed, count):
    """Every general category equally often, among the ASCII that pre-tokenizers treat specially."""
    rng, categories = random.Random(seed), {}
    for code in [*range(0x20000), *range(0x20000, 0x110000, 97)]:
        categories.setdefault(unicodedata.category(chr(code)), []).append(chr(code))
    del categories["Cs"]
    common = [
        *" \n\t\r'.,09az",
        "  ",
        "\n\n",
        "'s",
        "'LL",
        "1234",
        " the",
        "▁",
        "ſ",
        "\x85",
        "\x1f",
    ]
    pools = [*categories.values(), *[common] * 20]
    return ["".join(rng.choice(rng.choice(pools)) for _ in range(12)) for _ in range(count)]


@pytest.mark.slow
@pytest.mark.parametrize("name", [SMOLLM2, SMOLLM3, GPT2, "sentencepiece"])
def test_any_unicode_gives_identical_builds(project, request, name):
    tokenizer = request.getfixturevalue(name) if name == "sentencepiece" else name
    texts = unicode_texts(len(name), 3000)
    rows = [
        chat(f"Q{question}", f"{answer}A")
        for question, answer in zip(texts[::2], texts[1::2], strict=True)
    ]
    template = {"chat_template": "llama3"} if name in (GPT2, "sentencepiece") else {}
    fast, reference = both_builds(project, rows, tokenizer=tokenizer, **template)
    assert fast.manifest["engines"] == ["gigatoken", "minijinja"], fast.manifest["engine_notes"]
    assert reference.manifest["engines"] == ["tokenizers", "transformers"]
    assert fast.examples() == reference.examples()
    assert fast.manifest["id"] == reference.manifest["id"]
    assert len(fast.provenance) > 1000


@pytest.mark.slow
@pytest.mark.parametrize("tokenizer", [SMOLLM2, SMOLLM3])
@pytest.mark.parametrize("kind", ["sft", "dpo_en_demo.json", "kto_en_demo.json"])
def test_the_public_data_gives_identical_builds(project, tokenizer, kind):
    sources = [{"path": public_data(kind if kind != "sft" else "gsm8k_test.jsonl")}]
    if kind == "sft":
        plain = ("alpaca_en_demo.json", "alpaca_zh_demo.json", "fastchat_dummy.json")
        tools = ("glaive_toolcall_en_demo.json", "reason_tool_use_demo_50.jsonl")
        sources += [{"path": PUBLIC_DATA / name} for name in (*plain, "gsm8k_train.jsonl")]
        sources += [
            {"path": PUBLIC_DATA / n, "chat_template": trl_template("qwen3")} for n in tools
        ]
        sources += [
            {"path": PUBLIC_DATA / "e2e_dev.csv", "columns": {"prompt": "mr", "answer": "ref"}},
            {"path": PUBLIC_DATA / "kokoro_cp932.txt", "encoding": "cp932"},
        ]
    fast, reference = both_builds(
        project, sources=sources, tokenizer=tokenizer, overlength="truncate", screen="flag"
    )
    assert "tokenizers" not in fast.manifest["engines"]
    assert reference.manifest["engines"] == ["tokenizers", "transformers"]
    assert fast.manifest["id"] == reference.manifest["id"]


@pytest.fixture
def fresh_engines():
    tasks.forget_engines()
    yield
    tasks.forget_engines()


def assert_reference_ids(build, rows):
    expected = reference_tokenizer(SMOLLM2).apply_chat_template([row["messages"] for row in rows])
    assert [example["input_ids"] for example in build.examples()] == expected["input_ids"]


def test_without_the_fast_engines_installed_the_reference_does_the_work(
    project, monkeypatch, fresh_engines
):
    for module in ("fastokens", "gigatoken", "minijinja"):
        monkeypatch.setitem(sys.modules, module, None)
    build = project.build(rows := numbered_chats(5))
    assert build.manifest["engines"] == ["tokenizers", "transformers"]
    assert any("fastokens cannot be used" in note for note in build.result.notes)
    assert_reference_ids(build, rows)


def test_the_second_encoder_stands_in_for_the_first(project, monkeypatch, fresh_engines):
    monkeypatch.setitem(sys.modules, "gigatoken", None)
    build = project.build(rows := [chat("Q", text) for text in ("Tromsø 1234", "富士山  🗻")])
    assert build.manifest["engines"] == ["fastokens", "minijinja"]
    assert_reference_ids(build, rows)


def test_an_encoder_that_errs_only_on_the_data_is_caught(project, monkeypatch, fresh_engines):
    """Its wrong ids spell the right text, so only the comparison on a sample can see it."""
    vocabulary = reference_tokenizer(SMOLLM2).get_vocab()
    whole, halves = vocabulary["Ġfollows"], [vocabulary["Ġfollow"], vocabulary["s"]]

    def wrong(backend):
        right = engines._fastokens(backend)

        def encode(texts):
            ids, offsets = right(texts)
            rows = np.split(ids, offsets[1:-1])
            rows = [[j for i in row for j in (halves if i == whole else [i])] for row in rows]
            return np.concatenate(rows).astype(np.int32), np.cumsum([0, *map(len, rows)])

        return encode

    monkeypatch.setitem(engines.FAST_ENCODERS, "gigatoken", wrong)
    build = project.build(rows := numbered_chats(20))
    assert build.manifest["engines"] == ["tokenizers", "transformers"]
    assert any("disagreed with transformers" in note for note in build.result.notes)
    assert_reference_ids(build, rows)


@pytest.mark.parametrize("fault", [("Q", "q"), ("assistant\n", "assistant")])
def test_a_renderer_that_errs_only_on_tool_rows_changes_nothing(
    project, monkeypatch, fresh_engines, fault
):
    """One errs in the text. The other errs in the generation prompt, which moves the labels."""

    def wrong(*arguments):
        right = engines.fast_renderer(*arguments)

        def render(messages, **more):
            text = right(messages, **more)
            if more["tools"] and more["add_generation_prompt"] == (fault[0] != "Q"):
                return fault[1].join(text.rsplit(fault[0], 1))
            return text

        return render

    monkeypatch.setattr(chat_template, "fast_renderer", wrong)
    rows = [chat("Q", "A") | {"tools": TOOLS}]
    build = project.build(rows, chat_template=trl_template("qwen2_5"))
    assert build.trained() == [["A<|im_end|>"]]
    assert "user\nQ<|im_end|>" in build.texts()[0]
