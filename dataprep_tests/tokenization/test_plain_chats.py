"""Chats that are joined in columns get what transformers' engines give them one by one."""

import random
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from dataprep_assets.tokenization import plain_chats
from dataprep_assets.tokenization.labeller import Labeller
from dataprep_assets.tokenization.plain_chats import PlainChats
from dataprep_tests.support import numbered_chats, trl_template
from dataprep_tests.tokenization.labelling import assistant, label, system, user
from dataprep_tests.tokenization.template import oracle

WORDS = ["Oslo", " rain", "富士", "7", '"', "\\", "{}", "\n", " ", "Zq000001Z", "𩸽", "\x04"]
ODD = ["</think>", "<think>", "<|im_end|>", "<tool_response>", "[INST]", "/no_think", "and " * 300]
SETTINGS = [
    {},
    {"system_prompt": "Be brief, señor.\n"},
    {"train": {"turns": "last"}},
    {"train": {"turns": "everything"}},
    {"overlength": "truncate", "truncate": "drop_turns"},
    {"overlength": "truncate", "special_tokens_in_text": "keep"},
]


def random_chats(seed, outlines):
    """Eight of each outline, in any order."""
    data, chats = random.Random(seed), []
    for outline in [*range(outlines)] * 8:
        shape = random.Random(f"{seed} {outline}")
        speakers = [system] * (shape.random() < 0.3) + [user, assistant] * shape.choice([1, 2, 6])
        chats.append([])
        for speaker in speakers:
            left, right = shape.choices(["", " ", "\n", "\u2003"], [9, 1, 1, 1], k=2)
            words = data.choices(WORDS[:-1], k=3) + [data.choice([*ODD, WORDS[-1]])] * (
                data.random() < 0.04
            )
            text = "".join(data.sample(words, len(words))).strip()
            chats[-1].append(speaker(left + (text or "x" * (speaker is not assistant)) + right))
    return data.sample(chats, len(chats))


def joined_rows(monkeypatch, rows, **settings):
    """How many were not left to the labeller, once all are seen to be right."""
    expected = label(*rows, engines="reference", **settings)
    labeller, left, repairs = label(rows[0], **settings).labeller, [], Counter()
    real = Labeller.table
    monkeypatch.setattr(Labeller, "table", lambda *given: left.extend(given[1]) or real(*given))
    assert PlainChats(labeller).table(expected.stored, repairs).to_pylist() == expected.table
    assert dict(+repairs) == expected.repairs
    return len(rows) - len(left)


@pytest.mark.parametrize("settings", SETTINGS)
def test_under_each_setting(monkeypatch, settings):
    rows = random_chats(str(settings), 5)
    assert len(rows) // 3 < joined_rows(monkeypatch, rows, max_length=300, **settings) < len(rows)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n == "qwen3" else pytest.mark.slow) for n in oracle.NAMES]
)
def test_under_each_template(monkeypatch, name):
    rows = [[user(f"Q{n}"), assistant("A")] for n in range(4)] + random_chats(name, 2)
    settings = {"tokenizer": oracle.TOKENIZER, "chat_template": trl_template(name)}
    joined = joined_rows(monkeypatch, rows, **settings | random.Random(name).choice(SETTINGS))
    assert joined or name not in ("qwen3", "qwen2_5", "llama3", "gemma", "phi3")


def test_arrow_trims_what_python_strips():
    letters = [chr(code) for code in range(0x10000) if not 0xD800 <= code < 0xE000]
    assert pc.utf8_trim_whitespace(pa.array(letters)).to_pylist() == [*map(str.strip, letters)]


def test_a_wrong_join_is_caught_on_the_sample(project, monkeypatch):
    def late(*arguments):
        texts, spans, counts = real(*arguments)
        spans[::2, 0] += 3
        return texts, spans, counts

    real = plain_chats._joined
    monkeypatch.setattr(plain_chats, "_joined", late)
    rows = numbered_chats(20)
    build = project.build(rows)
    assert build.manifest["engines"] == ["tokenizers", "transformers"]
    answers = [[f"{row['messages'][-1]['content']}<|im_end|>"] for row in rows]
    assert sorted(build.trained()) == sorted(answers)
