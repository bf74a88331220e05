import pytest
import yaml

from dataprep_assets import RecipeError
from dataprep_tests.importers.support import built, ignoring, imported, settings
from dataprep_tests.support import SMOLLM2, chat, reference_tokenizer

pytestmark = pytest.mark.slow

FIVE_TYPES = f"""
base_model: {SMOLLM2}
sequence_len: 256
learning_rate: 0.0002
hf_token: hunter2
datasets:
  - {{path: data/, data_files: data/qa.jsonl, ds_type: json, type: alpaca_chat.load_qa}}
  - {{path: data/, data_files: [data/chat.jsonl], ds_type: json, type: sharegpt}}
  - {{path: json, data_files: data/qa.jsonl, type: context_qa.load_v2}}
  - {{path: data, data_files: orca.jsonl, type: alpaca_w_system.load_open_orca}}
  - {{path: data/roles.jsonl, data_files: data/roles.jsonl, type: sharegpt.load_role}}
"""


def config(*datasets, **more):
    return {"base_model": SMOLLM2, "datasets": list(datasets)} | more


def test_five_types_with_one_file_under_two_build_one_set(project):
    def talk(key, answer):
        return [{"conversations": [{key: "human", "value": "Hi"}, {key: "gpt", "value": answer}]}]

    project.write("data/qa.jsonl", [{"context": "Ice.", "question": "What?", "answer": "Cold"}])
    project.write(
        "data/orca.jsonl", [{"system_prompt": "Brief.", "question": "2?", "response": "2"}]
    )
    project.write("data/chat.jsonl", talk("from", "Hello"))
    project.write("data/roles.jsonl", talk("role", "Hey"))
    project.recipe = project.folder / "recipes" / "five.yaml"
    result = imported(project, FIVE_TYPES)
    assert result.sources == ["qa", "chat", "qa_context_qa_load_v2", "orca", "roles"]
    assert result.not_carried_over == {}
    assert "hunter2" not in project.recipe.read_text()
    assert not project.run().published  # The first type drops `context`.
    ignoring(project, "qa", "context")
    build = project.build()
    endings = {
        "qa": "request.\n\n\nUSER: What?\nASSISTANT:Cold",
        "chat": "questions. USER: Hi ASSISTANT: Hello",
        "qa_context_qa_load_v2": "Context: Ice.\nQuestion: What?\nAnswer: Cold",
        "orca": "### System:\nBrief.\n### Human:\n2?\n### Assistant:\n2",
        "roles": "questions. USER: Hi ASSISTANT: Hey",
    }
    assert len(build.rows()) == 5
    for name, ending in endings.items():
        assert build.texts(name)[0].endswith(f"{ending}<|im_end|>")


def test_instruction_types_read_what_axolotl_reads_and_keep_the_start_token(project, sentencepiece):
    row = {"content": "Tea?", "output": "Yes", "system": "Unused", "reasoning": "Unused"}
    project.write("a.jsonl", [row])
    kind = {
        "field_instruction": "content",
        "field_system": "absent",
        "system_prompt": "Be kind.",
        "system_format": "{system}\n",
        "no_input_format": "{{${instruction}}} ",
    }
    imported(project, config({"path": "a.jsonl", "type": kind}), tokenizer=sentencepiece)
    encode = reference_tokenizer(sentencepiece).encode
    prompt, answer = encode("Be kind.\n{$Tea?} "), [*encode("Yes", add_special_tokens=False), 2]
    (example,) = built(project).examples()
    assert example["input_ids"] == prompt + answer
    assert example["labels"] == [-100] * len(prompt) + answer
    assert prompt[0] == 1


def test_an_inline_template_is_saved_beside_the_recipe(project):
    turns = [{"who": "Client", "say": "Hi"}, {"who": "agent", "say": "Hello"}]
    project.write("a.jsonl", [{"log": turns}])
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"
    template += "{% if add_generation_prompt %}assistant:{% endif %}"
    dataset = {
        "path": "a.jsonl",
        "type": "chat_template",
        "field_messages": "log",
        "message_property_mappings": {"role": "who", "content": "say"},
        "roles": {"user": ["Client"], "assistant": ["agent"]},
        "roles_to_train": ["agent"],
    }
    result = imported(project, config(dataset, chat_template="jinja", chat_template_jinja=template))
    assert [file.read_text() for file in result.files] == [template]
    assert built(project).texts() == ["user: Hi<|im_end|>assistant: Hello<|im_end|>"]


def test_sharegpt_in_chatml_trains_both_newlines(project):
    project.write("a.jsonl", [{"conversations": chat("Hi", "Hello")["messages"]}])
    imported(project, config({"path": "a.jsonl", "type": "sharegpt", "conversation": "chatml"}))
    assert built(project).trained() == [["\nHello<|im_end|>\n"]]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"path": "org/set"}, {"hub": "org/set"}),
        (
            {"path": "org/set", "name": "en", "split": "test[:50]", "revision": "v1"},
            {
                "hub": {"id": "org/set", "split": "test", "config": "en", "revision": "v1"},
                "limit": 50,
            },
        ),
        (
            {"path": "org/set", "data_files": "x/y.json"},
            {"hub": {"id": "org/set", "data_files": ["x/y.json"]}},
        ),
        ({"path": "parts"}, {"path": "parts"}),
        ({"path": "splits"}, {"hub": {"id": "splits"}}),
        ({"path": "saved", "split": "extra"}, {"path": "saved/extra"}),
        ({"path": "parts", "data_files": "parts/*.jsonl"}, {"path": "parts/*.jsonl"}),
        ({"path": "a.dat", "ds_type": "csv"}, {"path": "a.dat", "file_type": "csv"}),
        ({"path": "a.txt"}, {"path": "a.txt", "documents": "line"}),
        ({"path": "s3://me:hunter2@bucket/a.jsonl"}, {"path": "s3://bucket/a.jsonl"}),
    ],
)
def test_where_the_data_is(project, given, expected):
    files = "parts/1.jsonl splits/train.jsonl splits/test.jsonl saved/dataset_dict.json a.dat a.txt"
    for name in files.split():
        project.write(name, "")
    imported(project, config(given | {"type": "completion"}))
    (source,) = settings(project)["sources"]
    assert source == {"name": source["name"], "format": "text"} | expected
    assert "hunter2" not in project.recipe.read_text()


def test_settings_carry_over_or_are_listed(project, cli):
    project.write("a.jsonl", "")
    alpaca = {"path": "a.jsonl", "type": "alpaca"}
    source = config(
        alpaca | {"shards": 4, "shards_idx": 1, "drop_system_message": True},
        {"path": "a.jsonl", "type": "pygmalion"},
        {"path": "gone.jsonl", "type": "chat_template"},
        test_datasets=[alpaca],
        chat_template="gemma",
        val_set_size=100,
        excess_length_strategy="raise",
        special_tokens={"pad_token": "<pad>"},
        trust_remote_code=True,
        shuffle_merged_datasets=False,
        num_epochs=3,
        skip_prepare_dataset=True,
        max_prompt_len=64,
        dataset_processes=4,
        dataloader_num_workers=2,
        eval_max_new_tokens=128,
        pad_to_sequence_len=True,
    )
    project.write("axolotl.yml", yaml.safe_dump(source))
    shown, text = cli("import", "axolotl.yml"), project.recipe.read_text()
    listed = [line.split(":")[0].strip() for line in shown.splitlines() if line.startswith("  ")]
    assert set(listed) == {
        "val_set_size",
        "shuffle_merged_datasets",
        "datasets[0].shards",
        "datasets[0].drop_system_message",
        "datasets[1]",
        "datasets[2].path",
        "chat_template",
        "trust_remote_code",
        "skip_prepare_dataset",
        "max_prompt_len",
    }
    assert all(f"#   {key}: " in text for key in listed)
    written = settings(project)
    assert written["tokenizer"] == {"name": SMOLLM2, "special_tokens": {"pad_token": "<pad>"}}
    assert written["overlength"] == "fail"
    sides = {source["name"]: source.get("split") for source in written["sources"]}
    assert sides == {"a": None, "gone": None, "a_validation": "validation"}


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ({"type": "alpaca"}, "Say where the data is with --data"),
        ({"path": "a.jsonl", "type": "odd"}, "the type `odd` has no counterpart"),
        ({"path": "a.jsonl", "type": {"format": "{nope}"}}, r"unknown field \{nope\}"),
        ({"path": ["a"], "type": "alpaca"}, r"`datasets\[0\].path` should be text"),
        ({"path": "a.jsonl", "type": "chat_template", "train_on_eos": "x"}, "train.terminators"),
    ],
)
def test_a_config_that_cannot_be_imported_writes_nothing(project, dataset, message):
    with pytest.raises(RecipeError, match=message):
        imported(project, config(dataset))
    assert not project.recipe.exists()


def test_images_are_read_from_where_axolotl_runs(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("data/a.jsonl", [chat("Hi", "Yo")])
    keys = {"base_model": SMOLLM2, "processor_type": "AutoProcessor", "image_size": 512}
    entry = {"path": "data/a.jsonl", "type": "chat_template"}
    assert list(imported(project, keys | {"datasets": [entry]}).not_carried_over) == ["image_size"]
    assert settings(project)["sources"][0]["image_folder"] == "."
