"""The second opinion confirms right builds, whatever their template and settings."""

import pytest

from dataprep_tests.support import GPT2, LENIENT, chat, package_folder, trl_template, verdict
from dataprep_tests.tokenization.labelling import assistant, user
from dataprep_tests.tokenization.template.oracle import TOKENIZER
from dataprep_tests.tokenization.template.test_conformance import CHATS, tools_of

TEMPLATES = sorted(path.stem for path in (package_folder("trl") / "chat_templates").glob("*.jinja"))
QUICK = ("gptoss", "qwen3")
HOLE = [{"begin_offset": 0, "end_offset": 3, "train": True}]
ROWS = [
    *({"messages": messages, "tools": tools_of(name)} for name, messages in CHATS.items()),
    chat("Say it.", "Say it.", "Again: Say it.", "a"),
    chat('Quote "this" \\ e\u0301 富士山', '"this" \\ e\u0301 富士山 𩸽'),
    chat("What is <|im_end|>?", "It is <|im_end|>."),
    chat("1+1?", "<think>Add.</think>2", "2+2?", "4", "3+3?", "<think>Add.</think>6"),
    chat("Why?", " ", "Well?", "\n\nSo."),
    {
        "messages": [
            user("Q"),
            assistant("Not this", weight=0),
            user("R", train=True),
            assistant("B"),
        ]
    },
    {"messages": [user("Q"), assistant("Take only the first of these words", train_detail=HOLE)]},
]
SETTINGS = [
    {"train": {"turns": "last"}},
    {"train": {"turns": "everything"}},
    {"train": {"roles": ["user", "assistant", "tool"]}},
    {"train": {"terminators": "all"}},
    {"train": {"terminators": "last"}},
    {"train": {"terminators": "none"}},
    {"train": {"close_last_turn": False}},
    {"rewritten_history": "last", "system_prompt": "Be brief."},
    {"special_tokens_in_text": "keep", "packing": True},
    *(
        {"overlength": "truncate", "truncate": how, "max_length": length}
        for how in ("keep_start", "keep_end", "drop_turns", "share_fields")
        for length in (24, 190)
    ),
]


def confirmed(project, **settings):
    build = project.build(ROWS, **{"checks": LENIENT, "dedup": "none"} | settings)
    found = verdict(build.result, "training_set", "second_opinion")
    assert found.total == min(len(build.provenance), 32) > 0


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow])
        for name in TEMPLATES
        if not name.endswith("_training")
    ],
)
def test_every_template(project, name):
    confirmed(project, tokenizer=TOKENIZER, chat_template=trl_template(name), max_length=9999)


@pytest.mark.slow
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("name", ["qwen3", "glm4_7", "sentencepiece"])
def test_every_setting(project, name, settings, sentencepiece):
    if name == "sentencepiece":
        confirmed(
            project, tokenizer=sentencepiece, chat_template=trl_template("mistral"), **settings
        )
    else:
        confirmed(project, tokenizer=TOKENIZER, chat_template=trl_template(name), **settings)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["plain", "alpaca", "vicuna"])
@pytest.mark.parametrize("settings", SETTINGS[:6], ids=str)
def test_every_layout(project, layout, settings, sentencepiece):
    tokenizer = GPT2 if layout == "plain" else sentencepiece
    confirmed(project, tokenizer=tokenizer, layout=layout, **settings)
