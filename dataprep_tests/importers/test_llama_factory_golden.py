"""LLaMA-Factory's real output, matched token for token. See record_llama_factory.py."""

import json

import pytest

from dataprep_tests.importers.support import built, imported, recorded, settings
from dataprep_tests.sources.support import conversations
from dataprep_tests.support import reference_tokenizer

pytestmark = pytest.mark.slow

IDENTICAL = "default alpaca_mask_history vicuna_train_on_prompt special_tokens text_lines"


def import_golden(project, name, **more):
    golden = recorded(f"llama_factory/{name}")
    for file, content in golden["files"].items():
        project.write(file, content)
    project.recipe.unlink(missing_ok=True)
    return golden, imported(project, golden["config"] | more, tokenizer=golden["tokenizer"])


@pytest.fixture(autouse=True)
def _in_the_projects_folder(project, monkeypatch):
    monkeypatch.chdir(project.folder)


@pytest.mark.parametrize("name", IDENTICAL.split())
def test_the_tokens_are_the_tools_own(project, name):
    golden, result = import_golden(project, name)
    assert result.not_carried_over == {}
    assert [(row["input_ids"], row["labels"]) for row in built(project).examples()] == [
        (row["input_ids"], row.get("labels", row["input_ids"])) for row in golden["expected"]
    ]


def test_chatml_differs_only_by_the_label_of_the_newline_after_a_turn(project):
    golden, _ = import_golden(project, "chatml")
    end, newline = reference_tokenizer(golden["tokenizer"]).encode("<|im_end|>\n")
    for ours, theirs in zip(built(project).examples(), golden["expected"], strict=True):
        labels = theirs["labels"]
        pairs = zip([None, *labels], labels, strict=False)
        assert ours["input_ids"] == theirs["input_ids"]
        assert ours["labels"] == [-100 if pair == (end, newline) else pair[1] for pair in pairs]
        assert ours["labels"] != labels


def test_a_pair_renders_as_the_tools_tokens(project):
    golden, _ = import_golden(project, "chatml_pairs")
    build, tokenizer = built(project), reference_tokenizer(golden["tokenizer"])
    template = (build.folder / "tokenizer" / "chat_template.jinja").read_text()
    ((ours,), (theirs,)) = build.rows(), golden["expected"]
    for side in ("chosen", "rejected"):
        rendered = tokenizer.apply_chat_template(
            ours["prompt"] + ours[side], chat_template=template
        )
        assert rendered["input_ids"] == theirs[f"{side}_input_ids"]


def test_without_thinking_the_same_answers_are_trained(project):
    golden, _ = import_golden(project, "qwen3_no_thinking")
    build = built(project)
    theirs = [[i for i in row["labels"] if i != -100] for row in golden["expected"]]
    assert build.trained() == [[build.decode(ids).removesuffix("\n")] for ids in theirs]
    assert not any("Add them" in text for text in build.texts())


def test_a_template_without_reasoning_ignores_enable_thinking(project):
    import_golden(project, "qwen3_no_thinking", template="qwen3_nothink")
    assert "Add them" in conversations(project)[0][1].messages[-1].reasoning


VALUES = {
    "template": "qwen3",
    "eval_dataset": "rows",
    "dataset": "rows,rows",
    "cutoff_len": 7,
    "max_samples": 7,
    "val_size": 0.5,
    "enable_thinking": False,
    "ignore_pad_token_for_loss": False,
    "mix_strategy": "interleave_over",
    "default_system": "Hi.",
}
LEAVE_THE_ROWS_ALONE = """dataset_dir streaming buffer_size overwrite_cache eval_num_beams
    preprocessing_batch_size preprocessing_num_workers data_shared_file_system media_dir"""


def test_each_of_the_tools_data_settings_changes_the_recipe_or_is_listed(project):
    golden, _ = import_golden(project, "default", template="chatml")
    usual = settings(project)
    for key in {*golden["data_settings"], "new_mask_setting"} - {*LEAVE_THE_ROWS_ALONE.split()}:
        _, result = import_golden(
            project, "default", **{"template": "chatml", key: VALUES.get(key, True)}
        )
        assert settings(project) != usual or key in result.not_carried_over, key


def test_a_v1_config(project):
    project.write("a.jsonl", [{"instruction": "Add ", "input": "1, 2", "output": "3"}])
    entries = {
        "sums": {"path": "a.jsonl", "source": "local", "converter": "alpaca", "weight": 2},
        "chats": {"path": "org/set", "split": "train_sft", "converter": "sharegpt", "size": 5},
        "own": {"path": "org/set", "converter": "mine"},
    }
    project.write("sets.yaml", json.dumps(entries))
    config = {"model": "org/model", "train_dataset": "sets.yaml", "cutoff_len": 99}
    assert list(imported(project, config).not_carried_over) == ["own"]
    written = settings(project)
    sums, chats = written["sources"]
    assert (written["tokenizer"], written["max_length"], sums["repeat"]) == ("org/model", 99, 2)
    assert (chats["hub"], chats["cap"]) == ({"id": "org/set", "split": "train_sft"}, 5)
    ((_, conversation),) = conversations(project)
    assert [message.content for message in conversation.messages] == ["Add 1, 2", "3"]
