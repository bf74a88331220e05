"""axolotl's other types, against what its own code made of the same rows."""

import pytest

from dataprep_tests.importers.support import built, imported, recorded, settings
from dataprep_tests.sources.support import conversations
from dataprep_tests.support import chat, reference_tokenizer

pytestmark = pytest.mark.slow

GOLDEN = recorded("axolotl/types")


def config(*datasets, **more):
    return {"base_model": GOLDEN["tokenizer"], "datasets": list(datasets)} | more


def test_instruction_types_give_axolotls_tokens(project):
    cases = {f"case{n}": case for n, case in enumerate(GOLDEN["instructions"])}
    for name, case in cases.items():
        project.write(f"{name}.jsonl", case["rows"])
    datasets = [case["dataset"] | {"path": f"{name}.jsonl"} for name, case in cases.items()]
    assert imported(project, config(*datasets)).not_carried_over == {}
    build = built(project)
    for name, case in cases.items():
        ours = [{key: row[key] for key in ("input_ids", "labels")} for row in build.examples(name)]
        assert ours == case["expected"], case["dataset"]


@pytest.mark.parametrize("case", GOLDEN["preferences"], ids=lambda c: f"{c['rl']} {c['type']}")
def test_preference_types_render_as_axolotls_text(project, case):
    project.write("a.jsonl", [case["row"]])
    dataset = {"path": "a.jsonl", "type": case["type"]}
    imported(project, config(dataset, rl=case["rl"], chat_template="chatml"))
    assert settings(project)["chat_template"] == "chatml"
    ((_, pair),) = conversations(project)
    prompt, answer = pair.messages[: pair.answer_at], pair.messages[pair.answer_at :]
    turns = [f"<|im_start|>{turn.role}\n{turn.content}<|im_end|>\n" for turn in prompt]
    sides = {"chosen": answer, "rejected": pair.rejected}
    sides = sides if pair.rejected else {"completion": answer}
    ours = {side: f"{message.content}<|im_end|>" for side, (message,) in sides.items()}
    theirs = case["expected"]
    assert "".join(turns) + "<|im_start|>assistant\n" == theirs["prompt"]
    assert ours == {side: theirs[side].removesuffix("\n") for side in ours}
    assert pair.label == case["row"].get("label")


def test_user_defined_pairs_and_reward_models_carry_their_columns_over(project):
    project.write("a.jsonl", [{"input": "Sky?", "system": "Hm.", "chosen": "A", "rejected": "B"}])
    own = {"field_prompt": "input", "prompt_format": "[INST] {prompt} [/INST]"}
    for kind, more, turns, notes in [
        (own, {"rl": "dpo"}, ["Sky?", "A"], ["datasets[0].type"]),
        ("bradley_terry.chat_template", {"reward_model": True}, ["Hm.", "Sky?", "A"], []),
    ]:
        project.recipe.unlink(missing_ok=True)
        result = imported(project, config({"path": "a.jsonl", "type": kind}, **more))
        ((_, pair),) = conversations(project)
        assert [message.content for message in pair.messages] == turns
        assert (pair.rejected[0].content, list(result.not_carried_over)) == ("B", notes)


def test_split_thinking_knows_axolotls_tags(project):
    cases = GOLDEN["split_thinking"]
    project.write("a.jsonl", [chat("2 + 2?", case["answer"]) for case in cases])
    imported(project, config({"path": "a.jsonl", "type": "chat_template", "split_thinking": True}))
    answers = [conversation.messages[-1] for _, conversation in conversations(project)]
    assert [(answer.reasoning, answer.content) for answer in answers] == [
        (case["expected"].get("reasoning_content"), case["expected"]["content"]) for case in cases
    ]


def test_defaults_are_axolotls(project):
    held_out = [{"path": "org/set", "type": "alpaca", "name": ["en", "de"]}]
    imported(project, config({"path": "org/set", "type": "alpaca"}, test_datasets=held_out))
    written = settings(project)
    assert written["max_length"] == 512
    assert [(source["hub"], source.get("split")) for source in written["sources"]] == [
        ("org/set", None),
        ({"id": "org/set", "split": "test", "config": "en"}, "validation"),
        ({"id": "org/set", "split": "test", "config": "de"}, "validation"),
    ]


def test_a_pretraining_data_set_is_raw_text(project):
    project.write("a.jsonl", [{"body": text} for text in ("Skipped.", "Rain.", "Sun and wind.")])
    streamed = [{"path": "a.jsonl", "text_column": "body", "skip": 1}, {"path": "org/more"}]
    result = imported(project, config(pretraining_dataset=streamed, min_sample_len=4))
    assert list(result.not_carried_over) == ["pretraining_dataset", "pretraining_dataset[1]"]
    assert len(reference_tokenizer(GOLDEN["tokenizer"]).encode("Rain.<|im_end|>")) < 4
    assert built(project).texts() == ["Sun and wind.<|im_end|>"]
