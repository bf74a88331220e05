"""Real data sets, against transformers' own `apply_chat_template`."""

import json

import pytest

from dataprep_tests.conversations.plain_records import misread_rows
from dataprep_tests.support import SMOLLM2, chat, public_data, read_lines, reference_tokenizer


@pytest.mark.slow
def test_three_formats_build_from_a_tokenizer_and_paths_alone(project):
    gsm8k, alpaca, sharegpt = map(
        public_data, ("gsm8k_train.jsonl", "alpaca_zh_demo.json", "fastchat_dummy.json")
    )
    expected = {
        "gsm8k_train": [chat(row["question"], row["answer"]) for row in read_lines(gsm8k)],
        "alpaca_zh_demo": [
            chat("\n\n".join(filter(None, (row["instruction"], row["input"]))), row["output"])
            for row in json.loads(alpaca.read_bytes())
        ],
        "fastchat_dummy": [
            chat(*(message["value"] for message in row["conversations"]))
            for row in json.loads(sharegpt.read_bytes())
        ],
    }
    build = project.build(sources=[{"path": path} for path in (gsm8k, alpaca, sharegpt)])
    for source, rows in expected.items():
        examples = build.examples(source)
        rejected = [entry["row"] for entry in build.rejects if entry["source"] == source]
        assert sorted([e["row"] for e in examples] + rejected) == list(range(1, len(rows) + 1))
        chats = [rows[example["row"] - 1]["messages"] for example in examples]
        ids = reference_tokenizer(SMOLLM2).apply_chat_template(chats)["input_ids"]
        assert [example["input_ids"] for example in examples] == ids
        assert build.trained(source) == [
            [f"{m['content']}<|im_end|>" for m in messages if m["role"] == "assistant"]
            for messages in chats
        ]


@pytest.mark.parametrize("name", ["gsm8k_test.jsonl", "alpaca_en_demo.json", "fastchat_dummy.json"])
def test_every_row_is_read_as_the_oracle_reads_it(project, name):
    path = public_data(name)
    assert misread_rows(project.configure(source={"path": path}), path) == []
