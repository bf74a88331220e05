import csv
import json

import pytest

from dataprep_assets import RecipeError
from dataprep_tests.importers.support import built, imported
from dataprep_tests.support import GPT2, public_data, reference_tokenizer

pytestmark = pytest.mark.slow

DATA, TEXT, PAD, EOS = range(50257, 50261)


def task(*more, **settings):
    shape = [
        {"id": "<data>", "type": "special", "learn": False},
        {"id": "mr", "type": "text", "learn": False},
        {"id": "<text>", "type": "special", "learn": False},
        {"id": "ref", "type": "text", "learn": True},
    ]
    return {"name": "e2e", "data_shape": [*shape, *more]} | settings


def test_the_e2e_data_builds_on_gpt2(project):
    file = public_data("e2e_dev.csv")
    imported(project, task(), "task.json", tokenizer=GPT2, data=str(file))
    with file.open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    encode = reference_tokenizer(GPT2)
    mrs, refs = (encode([row[key].strip() for row in rows])["input_ids"] for key in ("mr", "ref"))
    examples = project.build().examples()
    assert len(examples) == 4672
    for example, mr, ref in zip(examples, mrs, refs, strict=True):
        assert example["input_ids"] == [DATA, *mr, TEXT, *ref, EOS]
        assert example["labels"] == [-100] * (len(mr) + 2) + [*ref, EOS]
        assert example["token_type_ids"] == [DATA] * (len(mr) + 1) + [TEXT] * (len(ref) + 2)


def test_a_data_folder_gives_its_splits_tokens_candidates_and_extra_fields(project):
    rows = [{"mr": "<food> tea", "ref": ["Wrong.", "Tea_here"], "uid": 7, "note": "bye"}]
    project.write("set/train.json", json.dumps(rows))
    project.write("set/validation.json", json.dumps([rows[0] | {"mr": "x", "ref": "Plain"}]))
    project.write("set/test.json", json.dumps([rows[0] | {"mr": "y", "ref": "Last"}]))
    project.write("set/special_tokens.txt", "<food>\r\n\r\n")
    config = task({"id": "note", "type": "text", "learn": False}, extra_fields=["uid"])
    config["data_shape"][3]["converter"] = "clean_mrl"
    result = imported(project, config, tokenizer=GPT2, data="set")
    assert not result.not_carried_over
    build = built(project)
    assert build.texts() == [
        "<data>y<text>Lastbye<eos>",
        "<data><food>tea<text>Tea herebye<eos>",
        "<data>x<text>Plainbye<eos>",
    ]
    assert build.trained("train") == [["Tea here", "<eos>"]]
    assert [build.tokenizer.token_to_id(token) for token in ("<food>", "<data>")] == [50257, 50258]
    assert [(e["split"], e["uid"]) for e in build.examples()] == [
        ("test", 7),
        ("train", 7),
        ("validation", 7),
    ]


def test_long_fields_share_the_limit_and_the_answer_survives(project):
    project.write("a.jsonl", [{"mr": "long " * 300, "ref": "A short answer."}])
    imported(project, {"task_config": task(), "max_block_size": 20}, tokenizer=GPT2, data="a.jsonl")
    build = built(project)
    assert len(build.rows()[0]["input_ids"]) == 20
    assert build.trained() == [["A short answer.<eos>"]]


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        (task(), {"data": "a.json"}, "Give one with --tokenizer"),
        (task(), {"tokenizer": GPT2}, "with --data"),
        ({"data_shape": task()["data_shape"][:3]}, {"tokenizer": GPT2}, "needs a learned text"),
        (task({"id": "x", "type": "odd"}), {"tokenizer": GPT2}, r"`data_shape\[4\]` needs"),
    ],
)
def test_what_is_missing_is_named(project, config, options, message):
    with pytest.raises(RecipeError, match=message):
        imported(project, config, **options)
