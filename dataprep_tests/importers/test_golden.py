"""Each tool's real output, matched token for token through its imported config.

The files in golden/ hold model-written rows, with what each tool's own code made of them.
"""

import copy
import json
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pytest

from dataprep_tests.importers.support import built, imported

pytestmark = pytest.mark.slow

GOLDEN = {
    p.stem: json.loads(p.read_bytes()) for p in sorted(Path(__file__).parent.glob("golden/*.json"))
}
SHAREGPT = ["axolotl-0.4.1_sharegpt", "axolotl-0.4.1_sharegpt.load_role"]
WITH_DEFECTS = [*SHAREGPT, "axolotl-0.19.0_completion", "nanotron_sft_right_pad"]
EOS = 2


def build_golden(project, name):
    golden = GOLDEN[name]
    data = project.write("rows.jsonl", [row["input"] for row in golden["rows"]])
    imported(project, golden["config"], tokenizer=golden["tokenizer"], data=str(data))
    return golden, built(project)


def unpadded(expected):
    real = expected.get("attention_mask")
    labels = expected.get("labels") or [-100 if i == -1 else i for i in expected["lm_labels"]]
    start = real.index(1) if real else 0
    columns = {"input_ids": expected["input_ids"][start:], "labels": labels[start:]}
    return columns | {key: expected[key] for key in ["token_type_ids"] if key in expected}


def columns_of(example):
    return {k: example[k] for k in ("input_ids", "labels", "token_type_ids") if k in example}


@pytest.mark.parametrize("name", [name for name in GOLDEN if name not in WITH_DEFECTS])
def test_the_tokens_are_the_tools_own(project, name):
    golden, build = build_golden(project, name)
    rows = enumerate(golden["rows"], 1)
    expected = {number: unpadded(row["expected"]) for number, row in rows if row["expected"]}
    assert {example["row"]: columns_of(example) for example in build.examples()} == expected
    for token, index in golden.get("added_tokens", {}).items():
        assert build.tokenizer.token_to_id(token) == index
    if "stop_words" in golden:
        ids = {word: build.tokenizer.encode(word).ids for word in golden["stop_words"]}
        assert build.manifest["tokenizer"]["stop_words"] == ids


@pytest.mark.parametrize("name", SHAREGPT)
def test_sharegpt_differs_only_by_its_literal_end_tag(project, name):
    golden, build = build_golden(project, name)
    for row, example in zip(golden["rows"], build.examples(), strict=True):
        for column in ("input_ids", "labels"):
            theirs = " ".join(map(str, row["expected"][column]))
            tag = " ".join(map(str, build.tokenizer.encode("</s>").ids))
            assert f"{tag} {EOS}" in theirs
            assert " ".join(map(str, example[column])) == theirs.replace(f"{tag} {EOS}", str(EOS))


def test_completion_differs_only_where_a_chunk_splits_a_character(project):
    golden, build = build_golden(project, "axolotl-0.19.0_completion")
    moved = []
    for number, row in enumerate(golden["rows"], 1):
        theirs, own = (
            row["expected"]["input_ids"],
            [e for e in build.examples() if e["row"] == number],
        )
        ours = [example["input_ids"] for example in own]
        assert [example["labels"] for example in own] == ours
        assert [*chain(*ours)] == [*chain(*theirs)]
        assert not any("�" in build.decode(window) for window in ours)
        assert (ours != theirs) == any("�" in build.decode(chunk) for chunk in theirs)
        moved += [number] * (ours != theirs)
    assert moved == [2]


def test_nanotron_differs_only_by_its_masked_first_word(project):
    golden, build = build_golden(project, "nanotron_sft_right_pad")
    (file,) = build.folder.glob("exports/nanotron/train/*.arrow")
    exported = pa.ipc.open_stream(file).read_all().to_pylist()
    expected = copy.deepcopy([row["expected"] for row in golden["rows"] if row["kept"]])
    # The first prompt ends in a space, which the tokenizer merges into the answer's first word.
    assert build.decode(expected[0]["input_ids"][6:7]) == " The"
    assert not expected[0]["label_mask"][6]
    expected[0]["label_mask"][6] = True
    assert [exported[example["index"]] for example in build.examples()] == expected
    assert build.reasons() == {4: "empty_labels"}
