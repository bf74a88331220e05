"""The data card's own lines, run with a tiny random model."""

import re

import pytest

from dataprep_tests.builds.samples import PAIRS, TOOL_PAIRS, labelled, snippets
from dataprep_tests.serving.asking import verify
from dataprep_tests.support import SMOLLM2, numbered_chats, reference_tokenizer, trl_template

pytestmark = pytest.mark.slow
ONE_STEP = {"max_steps": 1, "use_cpu": True, "bf16": False, "save_strategy": "no", "report_to": []}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Its weights are large, so that a leak between examples cannot hide in the noise."""
    from transformers import LlamaConfig, LlamaForCausalLM, set_seed

    folder, tokenizer = tmp_path_factory.mktemp("tiny"), reference_tokenizer(SMOLLM2)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        num_hidden_layers=2,
        initializer_range=0.5,
        use_cache=False,
        **sizes,
    )
    set_seed(0)
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def run(build, heading, **settings):
    """The snippet's variables after one step, and the batches that its loss was given."""
    found, names, batches = snippets(build), {}, []
    exec(found["Load"], names)
    names["settings"] |= (
        ONE_STEP | settings | {"output_dir": str(build.folder.parent / "checkpoints")}
    )
    if "chosen" in names["data"]["train"].features or "label" in names["data"]["train"].features:
        names["settings"]["per_device_train_batch_size"] = 2  # Their rows are long.
    setup, train = found[heading].rstrip().rsplit("\n", 1)
    exec(setup, names)
    compute = names["trainer"].compute_loss

    def recording(model, inputs, **arguments):
        batches.append(dict(inputs))
        return compute(model, inputs, **arguments)

    names["trainer"].compute_loss = recording
    exec(train, names)
    assert names["trainer"].state.global_step == 1
    return names["trainer"], batches[0]


def loss(trainer):
    return trainer.state.log_history[-1]["train_loss"]


@pytest.mark.parametrize("heading", ["transformers Trainer", "TRL SFTTrainer"])
def test_our_labels_reach_the_model_and_packing_keeps_the_loss(project, tiny, heading):
    rows = numbered_chats(6, start=7)
    build = project.build(rows, tokenizer=tiny)
    plain, batch = run(build, heading)
    seen = [
        (ids[mask == 1].tolist(), labels[mask == 1].tolist())
        for ids, labels, mask in zip(
            batch["input_ids"], batch["labels"], batch["attention_mask"], strict=True
        )
    ]
    assert sorted(seen) == sorted((row["input_ids"], row["labels"]) for row in build.rows())
    assert (batch["labels"][batch["attention_mask"] == 0] == -100).all()

    packs = project.build(rows, tokenizer=tiny, packing=True, max_length=160)
    assert len(packs.rows()) == 2
    assert loss(run(packs, heading)[0]) == pytest.approx(loss(plain), abs=1e-4)

    card = packs.folder / "README.md"
    bare = "data = load_from_disk(build).select_columns(['input_ids', 'labels'])"
    text = card.read_text().replace("data = load_from_disk(build)", bare)
    card.write_text(text.replace(", 'position_ids')", ")"))
    assert abs(loss(run(packs, heading)[0]) - loss(plain)) > 1e-3  # Ten times the tolerance.


def test_a_checkpoint_of_the_cards_lines_names_its_build_and_asks_as_it(project, tiny, monkeypatch):
    build = project.build(numbered_chats(2), tokenizer=tiny, layout="vicuna")
    trainer, _ = run(build, "TRL SFTTrainer")
    monkeypatch.chdir(project.folder)
    exec(
        re.search(r"trainer\.save_model.*", (build.folder / "README.md").read_text())[0],
        {"trainer": trainer},
    )
    status, output = verify(build, "--model", "model")
    assert (status, f"trained on build {build.manifest['id']}." in output) == (0, True), output
    assert verify(build, "--model", tiny)[0] == 1

    again = project.build(numbered_chats(2), tokenizer="model", name="again")
    assert "dataprep_build" not in (again.folder / "tokenizer/tokenizer_config.json").read_text()


@pytest.mark.parametrize("name", ["DPO", "KTO"])
@pytest.mark.parametrize("rich", [False, True])
def test_trl_tokenizes_preference_rows_as_we_measured_them(project, tiny, name, rich):
    rows, settings = PAIRS, {"tokenizer": tiny}
    template, arguments = None, {}
    if rich:
        template = "{{ tone }}" + trl_template("qwen2_5").read_text()
        rows, arguments = TOOL_PAIRS, {"tone": "Be dry."}
        settings = {
            "tokenizer": {"name": tiny, "added_tokens": "<tool_call>"},
            "chat_template": project.write("own.jinja", template),
            "template_arguments": arguments,
        }
    rows, side = (rows, "chosen") if name == "DPO" else (labelled(rows), "completion")
    build = project.build(rows, **settings)
    trainer, _ = run(build, f"TRL {name}Trainer")
    made = [row["prompt_ids"] + row[f"{side}_ids"] for row in trainer.train_dataset]
    assert sorted(map(len, made)) == sorted(place["length"] for place in build.provenance)
    chats = [{"messages": row["prompt"] + row[side], "tools": row.get("tools")} for row in rows]
    assert sorted(made) == sorted(r["input_ids"] for r in project.build(chats, **settings).rows())


def test_the_nanotron_loader_shifts_our_labels(project):
    build, names = project.build(numbered_chats(3), exports="nanotron", max_length=64), {}
    exec(snippets(build)["nanotron"], names)
    (batch,) = names["loader"]
    assert {tuple(column.shape) for column in batch.values()} == {(3, 63)}
    trained = [label for row in build.rows() for label in row["labels"] if label != -100]
    assert batch["label_ids"][batch["label_mask"]].tolist() == trained


def test_grpo_gets_the_prompts_as_we_measured_them_and_its_reward_a_kept_column(project, tiny):
    rows = [{"question": f"What is {n} + {n}?", "answer": str(2 * n)} for n in (4, 50)]
    template = project.write("own.jinja", "{{ tone }}" + reference_tokenizer(SMOLLM2).chat_template)
    settings = {"chat_template": template, "template_arguments": {"tone": "Be dry."}}
    source = {"format": "prompt", "keep_columns": "answer"}
    build = project.build(rows, source, tokenizer=tiny, **settings)
    small = {"num_generations": 2, "per_device_train_batch_size": 4, "max_completion_length": 4}
    trainer, batch = run(build, "TRL GRPOTrainer", **small)
    lengths = [place["length"] for place in build.provenance]
    assert sorted(batch["prompt_mask"].sum(1).tolist()) == sorted(lengths * 2)
    assert "rewards/reward/mean" in trainer.state.log_history[-1]
    (reward,) = trainer.reward_funcs
    said = [[{"role": "assistant", "content": "It is 8."}]] * 2
    assert reward(completions=said, answer=["8", "100"]) == [1.0, 0.0]
