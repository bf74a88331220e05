import json

import pytest

from dataprep_assets import RecipeError
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_tests.images.drawing import noise, saved
from dataprep_tests.importers.support import built, ignoring, imported, settings
from dataprep_tests.sources.support import conversations
from dataprep_tests.support import SMOLLM2, reference_tokenizer

INFO = {
    "plain": {"file_name": "a.jsonl"},
    "mapped": {
        "file_name": "a.jsonl",
        "columns": {
            "prompt": "instruction",
            "response": "output",
            "history": "past",
            "system": "system",
        },
    },
    "calls": {
        "file_name": "b.jsonl",
        "formatting": "sharegpt",
        "columns": {"messages": "log", "tools": "kit"},
        "tags": {
            "role_tag": "who",
            "content_tag": "say",
            "user_tag": "me",
            "observation_tag": "seen",
        },
    },
    "pairs": {
        "file_name": "c.jsonl",
        "ranking": True,
        "columns": {"prompt": "q", "chosen": "good", "rejected": "bad"},
    },
    "votes": {
        "file_name": "c.jsonl",
        "columns": {"prompt": "q", "response": "good", "kto_tag": "up"},
    },
    "remote": {"hf_hub_url": "org/set", "subset": "en", "num_samples": 9},
    "films": {"file_name": "d.json", "columns": {"videos": "videos"}},
}
TOOL = {"name": "add", "description": "Adds.", "parameters": {"type": "object"}}


@pytest.fixture
def data(project):
    project.write("data/dataset_info.json", json.dumps(INFO))
    row = {
        "instruction": "Add",
        "input": "1, 2",
        "output": "3",
        "system": "Hm.",
        "past": [["Hi", "Yo"]],
    }
    project.write("data/a.jsonl", [row])
    call = json.dumps({"name": "add", "arguments": {"n": 1}})
    turns = [("me", "Add"), ("function_call", call), ("seen", "2"), ("gpt", "Two")]
    log = [{"who": who, "say": text} for who, text in turns]
    project.write("data/b.jsonl", [{"log": log, "kit": json.dumps([TOOL])}])
    project.write("data/c.jsonl", [{"q": "Sky?", "good": "Blue", "bad": "Green", "up": True}])


def training(dataset, **more):
    return {"model_name_or_path": SMOLLM2, "dataset": dataset, "learning_rate": 1e-4} | more


def test_alpaca_entries_read_only_their_columns_joined_by_a_newline(project, data):
    imported(project, training("plain, mapped", mask_history=True))
    ignoring(project, "plain", "past")
    ignoring(project, "mapped", "input")
    build, render = built(project), reference_tokenizer(SMOLLM2).apply_chat_template
    for name, turns in {
        "plain": [("user", "Add\n1, 2"), ("assistant", "3")],
        "mapped": [
            ("system", "Hm."),
            ("user", "Hi"),
            ("assistant", "Yo"),
            ("user", "Add"),
            ("assistant", "3"),
        ],
    }.items():
        messages = [{"role": role, "content": text} for role, text in turns]
        assert build.texts(name) == [render(messages, tokenize=False)]
        assert build.trained(name) == [["3<|im_end|>"]]


@pytest.mark.parametrize("more", [{}, {"media_dir": "photos"}])
def test_images_carry_over_with_their_folder(project, more):
    columns = {"prompt": "q", "response": "a", "images": "shots"}
    entry = {"file_name": "rows/a.jsonl", "columns": columns}
    project.write("data/dataset_info.json", json.dumps({"seen": entry}))
    project.write("data/rows/a.jsonl", [{"q": "<image>Hi", "a": "Yo", "shots": ["1.png"]}])
    project.write(f"{more.get('media_dir', 'data')}/1.png", saved(noise()))
    result = imported(project, training("seen", image_max_pixels=9, **more))
    assert list(result.not_carried_over) == ["image_max_pixels"]
    record = project.materialize(CONVERSATIONS.of("seen"))
    assert (record.reasons, len(record.images.pictures)) == ({}, 1)


def test_tags_and_tools_carry_over(project, data):
    imported(project, training("calls"))
    ((_, conversation),) = conversations(project)
    assert [m.role for m in conversation.messages] == ["user", "assistant", "tool", "assistant"]
    assert conversation.messages[1].tool_calls == [{"name": "add", "arguments": {"n": 1}}]
    assert conversation.tools == [{"type": "function", "function": TOOL}]


@pytest.mark.parametrize(
    ("name", "rejected", "label"), [("pairs", "Green", None), ("votes", None, True)]
)
def test_preference_entries(project, data, name, rejected, label):
    imported(project, training(name, stage="dpo"))
    ((_, conversation),) = conversations(project)
    assert [message.content for message in conversation.messages] == ["Sky?", "Blue"]
    assert (conversation.rejected and conversation.rejected[0].content) == rejected
    assert conversation.label == label


def test_training_settings_that_shape_the_data(project, data):
    more = {
        "cutoff_len": 99,
        "max_samples": 5,
        "val_size": 0.1,
        "template": "qwen",
        "packing": True,
    }
    result = imported(project, training(["plain"], eval_dataset="plain", **more))
    written = settings(project)
    assert (written["max_length"], written["validation"]) == (99, 0.1)
    assert [(s["name"], s["limit"], s.get("split")) for s in written["sources"]] == [
        ("plain", 5, None),
        ("plain_validation", 5, "validation"),
    ]
    assert set(result.not_carried_over) == {"template", "packing"}


def test_dataset_info_alone_gives_every_chat_entry(project, data):
    result = imported(project, INFO, "data/dataset_info.json", tokenizer=SMOLLM2)
    assert result.sources == ["plain", "mapped", "calls", "remote"]
    assert set(result.not_carried_over) == {"pairs", "votes", "films"}
    first, *_, last = settings(project)["sources"]
    assert first["path"] == "data/a.jsonl"
    assert (last["hub"], last["cap"]) == ({"id": "org/set", "config": "en"}, 9)


def test_an_unknown_name_is_refused(project, data):
    with pytest.raises(RecipeError, match="`dataset` names `nope`"):
        imported(project, training("nope"))


def test_a_size_that_holds_for_each_part_of_a_joined_split_is_listed(project):
    entry = {"hf_hub_url": "org/set", "split": "train+test", "num_samples": 9}
    project.write("data/dataset_info.json", json.dumps({"both": entry}))
    listed = imported(project, training("both", max_samples=5)).not_carried_over
    assert "each part" in listed["max_samples"] and "each part" in listed["both.num_samples"]
