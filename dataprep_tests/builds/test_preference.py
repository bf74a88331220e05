import json
import random

import pytest
from datasets import load_from_disk

from dataprep_assets import RecipeError
from dataprep_tests.builds.samples import PAIRS, TOOL_PAIRS, calls, labelled, says
from dataprep_tests.support import (
    LENIENT,
    SMOLLM2,
    chat,
    public_data,
    reference_tokenizer,
    trl_template,
)


def loaded(build):
    """The rows as a trainer gets them, in the order of the file."""
    data = load_from_disk(build.folder)["train"]
    return [data[p["index"]] for p in sorted(build.provenance, key=lambda p: p["row"])]


def with_tone(project):
    """A template that writes tools, and reads the argument `tone`."""
    return project.write("own.jinja", "{{ tone }}" + trl_template("qwen2_5").read_text())


@pytest.mark.parametrize("rows", [PAIRS, labelled(PAIRS)])
def test_preference_rows_come_out_in_trls_columns(project, rows):
    build = project.build(rows)
    assert (build.manifest["kind"], loaded(build)) == ("preference", rows)


@pytest.mark.parametrize("rows", [TOOL_PAIRS, labelled(TOOL_PAIRS)])
def test_tool_calls_keep_their_keys_order_and_numbers(project, rows):
    build = project.build(rows, chat_template=trl_template("qwen2_5"))
    for found, row in zip(loaded(build), rows, strict=True):
        assert json.loads(found.pop("tools") or "null") == row.get("tools")
        assert json.dumps(found) == json.dumps({k: v for k, v in row.items() if k != "tools"})


def test_each_row_carries_its_sources_template_arguments(project):
    project.write("a.jsonl", PAIRS[:1])
    project.write("b.jsonl", PAIRS)
    sources = [{"path": "a.jsonl", "template_arguments": {"tone": "dry"}}, "b.jsonl"]
    build = project.build(sources=sources, chat_template=with_tone(project))
    arguments = load_from_disk(build.folder)["train"]["chat_template_kwargs"]
    found = [(p["source"], arguments[p["index"]]) for p in build.provenance]
    assert sorted(found, key=str) == [("a", {"tone": "dry"})] + [("b", {})] * 3


def test_the_prompt_is_the_whole_messages_that_both_sides_share(project):
    row = {
        side: chat("Hi", "Hello", "Colour?", answer)["messages"]
        for side, answer in (("chosen", "It is red"), ("rejected", "It is blue"))
    }
    (found,) = loaded(project.build([row]))
    assert found["prompt"] == row["chosen"][:3]
    assert (found["chosen"], found["rejected"]) == (row["chosen"][3:], row["rejected"][3:])


def test_pairs_that_teach_nothing_are_rejected(project):
    def pair(chosen, rejected):
        return {"prompt": "Colour?", "chosen": chosen, "rejected": rejected}

    prompt = reference_tokenizer(SMOLLM2).apply_chat_template(
        [says("user", "Colour?")], add_generation_prompt=True
    )
    room = {"max_length": len(prompt["input_ids"]) + 2, "checks": LENIENT}
    apart = {"chosen": chat("Q", "A")["messages"], "rejected": chat("R", "B")["messages"]}
    rows = [pair("Red", "Blue"), pair("It is red", "It is blue"), pair("Red", "Red"), apart]
    rows += [pair("Red", ""), pair("Red", "Blue, or so they say")]
    always = {3: "invalid_pair", 4: "invalid_pair", 5: "empty_labels"}
    cut = project.build(rows, overlength="truncate", **room)
    assert cut.reasons() == always | {2: "invalid_pair"}
    room["max_length"] += 1  # For the newline after the terminator.
    assert project.build(rows, **room).reasons() == always | {2: "overlength", 6: "overlength"}


@pytest.mark.parametrize(
    ("other", "source", "settings", "error"),
    [
        ([chat("Q", "A")], {}, {}, r"mix preference pairs \(a.jsonl\) and supervised examples"),
        (labelled(PAIRS), {}, {}, r"mix preference pairs \(a.jsonl\) and labelled completions"),
        (PAIRS, {}, {"packing": True}, "`packing` does not apply to preference pairs"),
        (PAIRS, {"chat_template": "chatml"}, {}, "the same `chat_template`"),
        (PAIRS, {"train": {"terminators": "none"}}, {}, "Remove `train`, which is set for `b`"),
        (PAIRS, {}, {"template_date": "2031-04-05"}, "day of training. Remove `template_date`"),
        (PAIRS, {}, {"exports": "nanotron"}, "neither packed nor preference"),
    ],
)
def test_what_cannot_be_one_build_is_refused(project, other, source, settings, error):
    project.write("a.jsonl", PAIRS)
    project.write("b.jsonl", other)
    with pytest.raises(RecipeError, match=error):
        project.build(sources=["a.jsonl", {"path": "b.jsonl"} | source], **settings)


@pytest.mark.parametrize("name", ["dpo_en_demo.json", "kto_en_demo.json"])
def test_public_preference_data_builds(project, name, record_property):
    rows = json.loads(public_data(name).read_bytes())
    build = project.build(sources=[public_data(name)])
    record_property(
        "kept", (len(build.provenance), build.manifest["sources"][name[:-5]]["rejected"])
    )
    kept = [row for number, row in enumerate(rows, 1) if number not in build.reasons()]
    assert len(kept) >= 0.9 * len(rows)
    for found, row in zip(loaded(build), kept, strict=True):
        if "label" in row:
            assert found["prompt"] + found["completion"] == row["messages"]
            assert found["label"] == row["label"]
            continue
        assert [m["content"] for m in found["prompt"]] == [m["value"] for m in row["conversations"]]
        for side in ("chosen", "rejected"):
            assert found[side] == [says("assistant", row[side]["value"])]


def test_decimals_load_exactly_in_datasets_and_in_any_other_parser(project):
    draw = random.Random(0)
    numbers = [0.3, -0.7, 1e-7, 1.1e300, 2.0, *(round(draw.uniform(-99, 99), 2) for _ in range(99))]
    numbers += [draw.random() * 10 ** draw.randint(-20, 20) for _ in range(99)]
    rows = [TOOL_PAIRS[0] | {"chosen": [calls(at={"steps": [n, 7]})]} for n in numbers]
    arguments = {"tone": 0.3}
    build = project.build(rows, chat_template=with_tone(project), template_arguments=arguments)
    expected = [json.dumps(row["chosen"]) for row in rows]
    assert [json.dumps(row["chosen"]) for row in loaded(build)] == expected
    assert [json.dumps([*map(json.loads, e["chosen"])]) for e in build.examples()] == expected
    assert loaded(build)[0]["chat_template_kwargs"] == arguments


def test_a_row_that_datasets_cannot_parse_is_rejected(project):
    rows = [TOOL_PAIRS[0] | {"rejected": [calls(n=n)]} for n in (2**63, 10**30)]
    build = project.build(rows, chat_template=trl_template("qwen2_5"), checks=LENIENT)
    assert [row["rejected"] for row in loaded(build)] == [rows[0]["rejected"]]
    assert build.reasons() == {2: "unencodable"}
    assert str(10**30) in build.rejects[0]["detail"]
    with pytest.raises(RecipeError, match="`template_arguments` of `data`"):
        project.build(PAIRS, chat_template=with_tone(project), template_arguments={"tone": 10**30})


def test_an_answer_with_a_tools_result_is_rejected_since_the_trainer_would_train_it(project):
    used = [calls(town="Oslo"), says("tool", "Sleet"), says("assistant", "Wet.")]
    rows = [*TOOL_PAIRS, TOOL_PAIRS[0] | {"chosen": used}, TOOL_PAIRS[0] | {"rejected": used}]
    build = project.build(rows, chat_template=trl_template("qwen2_5"), checks=LENIENT)
    assert build.reasons() == dict.fromkeys((len(rows) - 1, len(rows)), "unsupported_content")
