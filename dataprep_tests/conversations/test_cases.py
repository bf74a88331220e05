"""Model-written rows in the shapes of public data sets and bug reports, each built as it stands."""

import json
import re
import shutil
from datetime import date
from pathlib import Path

import pytest
import yaml

from dataprep_assets import RecipeError
from dataprep_tests.support import (
    LENIENT,
    SMOLLM2,
    Project,
    read_lines,
    reference_tokenizer,
    trl_template,
    verdict,
)

pytestmark = pytest.mark.slow

CASES = Path(__file__).with_name("cases")
END = "<|im_end|>"


def call(name="stock", **arguments):
    written = json.dumps({"name": name, "arguments": arguments or {"item": "nails"}})
    return f"<tool_call>\n{written}\n</tool_call>"


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.setenv("TRL_TEMPLATES", str(trl_template("qwen3").parent))

    def copied(name, **changes):
        project = Project(shutil.copytree(CASES / name, tmp_path / name, dirs_exist_ok=True))
        if changes:
            recipe = yaml.safe_load(project.recipe.read_text()) | changes
            project.write("recipe.yaml", yaml.safe_dump(recipe))
        return project

    return copied


def answers(build):
    return [[run.removesuffix(END) for run in runs] for runs in build.trained()]


TRAINED = {
    "advice_squad": [["1820"]],
    "document_as_one_message": [["Oak is a hard wood."]],
    "parallel_turn_lists": [["Four."]],
    "prompt_ends_in_prefill": [[" four."]],
    "react_observation_trained": [
        ['Action: stock\nAction Input: {"item": "nails"}\n', "Final Answer: Seventeen boxes."]
    ],
    "row_loss_mask_list": [["Four."]],
    "row_loss_scale_last": [["Four."]],
    "tools_on_system_message": [[call()]],
    "anthropic_blocks": [
        ["Hello"],
        [f"Checking.\n{call()}", "Ten."],
        ["<think>\nGreet.\n</think>\n\nHello"],
    ],
    "assistant_opens": [["Hello"]],
    "call_args_dropped": [[call("get_order", order_id=n)] for n in (7, 8, 9)],
    "closing_tag_mentioned": [["Write </think> to close the block."]],
    "double_encoded_arguments": [[call()]],
    "exact_dedup_call_ids": [["Shipped."], ["good"]],
    "excluded_row_still_blocks": [[f"a{n}"] for n in range(4, 11)],
    "gemini_contents": [["Hello"]],
    "gemini_thought_trained": [["<think>\nPRIVATE THOUGHT. \n</think>\n\nIt shipped."]],
    "hermes_double_wrap": [[call(), "Ten."]],
    "json_text_trained": [["It shipped."]] * 2,
    "message_loss_flags": [["4"], ["4"]],
    "mmlu_choices": [["B"]],
    "nemotron_reasoning_flag": [["<think>\nEasy.\n</think>\n\n4"], ["5"]],
    "oasst_as_raw_text": [["Simmer it for eight minutes."]],
    "paired_turns": [["Hello", "4"]],
    "python_repr_cell": [["Hello"]],
    "squad_nested": [["1820"]],
    "swift_query_response": [["4"]],
    "tokenizer_variable_crash": [["a"]],
    "tool_response_role": [[f"One moment.\n{call()}", "Ten."]],
    "toolace_inline_calls": [['[stock(item="nails")]', "Ten."]],
    "wrapped_function_call": [[f"Checking.\n{call()}", "Ten."]],
    "xlam_calls_as_text": [[call()]],
}
ONCE = {
    "advice_squad": ["user\nThe mill dates from 1820.\n\nWhen?<"],
    "anthropic_blocks": ["system\nBe brief.<", "user\nHi<"],
    "assistant_opens": ["assistant\nWelcome!"],
    "gemini_contents": ["system\nBe brief.<", "user\nHi<"],
    "hermes_double_wrap": ["<tool_response>", "</tool_response>", '"description": "Count."'],
    "json_text_trained": ["system\nBe brief.<", "user\nWhere is order 1?<"],
    "mmlu_choices": ["Which is a metal?\n\nA. wood\nB. iron\nC. glass\nD. wool<"],
    "oasst_as_raw_text": ["user\nHow do I boil an egg?<"],
    "paired_turns": ["system\nBe brief.<"],
    "squad_nested": ["user\nThe mill dates from 1820.\n\nWhen?<"],
    "prompt_ends_in_prefill": ["assistant\nThe sum is four.<"],
    "tools_on_system_message": ["system\nBe brief.", '"description": "Count an item."'],
    "tool_response_role": ["<tool_response>\n10\n</tool_response>"],
    "toolace_inline_calls": ['tool\n[{"name":"stock","results":10}]'],
}
"""What stands exactly once in a case's first example."""


@pytest.mark.parametrize("name", TRAINED)
def test_what_is_trained(case, name):
    build = case(name).build()
    assert answers(build) == TRAINED[name]
    assert [text for text in ONCE.get(name, ()) if build.texts()[0].count(text) != 1] == []


def test_anthropics_blocks_become_a_system_text_a_tool_and_its_result(case):
    _, with_tools, with_thought = case("anthropic_blocks").build().texts()
    schema = {"type": "object", "properties": {"item": {"type": "string"}}}
    assert (
        json.dumps({"name": "stock", "description": "Count.", "parameters": schema}) in with_tools
    )
    assert "<tool_response>\n10\n</tool_response>" in with_tools
    assert with_thought.startswith(f"<|im_start|>system\nBe brief.{END}")


PAIRS = "advice_chosen_messages hh_rlhf_transcripts nemo_ranked_completions openai_dpo"


def test_the_spellings_of_a_pair(project):
    names = [*PAIRS.split(), "swift_rejected_response"]
    sources = [{"name": name, "path": str(CASES / name / "data.jsonl")} for name in names]
    rows = project.build(sources=sources).rows()
    said = [[row[side][-1]["content"] for side in ("prompt", "chosen", "rejected")] for row in rows]
    assert said == [["2+2?", "4", "5"]] * 5
    assert sorted(len(row["prompt"]) for row in rows) == [1, 1, 1, 1, 3]


@pytest.mark.parametrize("name", ["row_template_kwargs", "row_reasoning_effort"])
def test_a_rows_template_arguments_give_the_ids_of_transformers(case, name):
    from transformers import AutoTokenizer

    build = case(name).build()
    tokenizer = AutoTokenizer.from_pretrained(build.folder / "tokenizer")
    tokenizer.chat_template = re.sub(
        r'strftime_now\("(.*?)"\)',
        lambda m: f'"{date(2026, 1, 1):{m[1]}}"',
        tokenizer.chat_template,
    )
    for row, example in zip(read_lines(CASES / name / "data.jsonl"), build.examples(), strict=True):
        arguments = row.get("chat_template_kwargs") or {"reasoning_effort": row["reasoning_effort"]}
        expected = tokenizer.apply_chat_template(row["messages"], **arguments)
        assert example["input_ids"] == expected["input_ids"]
        assert expected != tokenizer.apply_chat_template(row["messages"]) or (
            arguments.get("enable_thinking") is True
        )


def test_a_label_of_0_or_1_is_asked_about_and_either_answer_works(case):
    result = case("kto_zero_one").run()
    advice = [v.advice for v in result.verdicts if v.status == "fail"]
    assert (result.published, len(advice)) == (False, 2)
    assert all("`format: labelled_completion`" in a and "`ignore: [label]`" in a for a in advice)
    votes = case("kto_zero_one", sources=[{"path": "votes.csv", "format": "labelled_completion"}])
    labels = {row["completion"][0]["content"]: row["label"] for row in votes.build().rows()}
    assert labels == {"4": True, "9": False}
    classes = case("kto_zero_one", sources=[{"path": "data.jsonl", "ignore": ["label"]}])
    assert answers(classes.build()) == [["4"], ["9"]]


def test_results_follow_their_calls_and_a_skipped_one_costs_the_row(case):
    build = case("tool_results_out_of_order", checks=LENIENT).build()
    (text,) = build.texts()
    assert text.index("<tool_response>\n10") < text.index("<tool_response>\n20")
    assert build.manifest["sources"]["data"]["repairs"] == {"results_reordered": 1}
    assert build.reasons() == {2: "role_order"}


def test_templated_text_is_refused_with_the_settings_that_read_it(case):
    result = case("pretemplated_text").run()
    text, pairs = (verdict(result, f"{name}_tokens", "rejected_rows") for name in ("data", "pairs"))
    assert (text.count, pairs.count, result.published) == (2, 1, False)
    keep = "`special_tokens_in_text: keep`"
    assert all(keep in offender.detail for offender in text.offenders + pairs.offenders)
    assert "`layout: plain`" in pairs.offenders[0].detail

    sources = [{"path": "data.jsonl"}, {"path": "pairs.jsonl", "layout": "plain"}]
    build = case("pretemplated_text", sources=sources, special_tokens_in_text="keep").build()
    chat = f"<|im_start|>user\nHi{END}\n<|im_start|>assistant\nHello{END}"
    expected = reference_tokenizer(SMOLLM2)([chat, f"Q: Hi\nA: Hello{END}", chat])["input_ids"]
    assert [example["input_ids"] for example in build.examples()] == expected
    assert answers(build)[2] == ["Hello"]


@pytest.mark.parametrize(
    ("name", "detail"),
    [
        ("image_rows_pass", "invalid_image: the image '1.jpg' does not exist"),
        ("advice_merge_already_set", "keep them from being joined"),
    ],
)
def test_what_cannot_be_read_says_why(case, name, detail):
    result = case(name).run()
    (failed,) = (v for v in result.verdicts if v.status == "fail")
    assert detail in failed.offenders[0].detail
    assert "merge_repeated_roles" not in failed.offenders[0].detail


@pytest.mark.parametrize(
    ("name", "check", "advice"),
    [
        ("prefixed_context_only_warns", "unread_data", "{prompt: [sql_context, question]}`"),
        ("row_masks_a_role", "unread_data", "`ignore: [mask]`"),
        ("prompts_only_messages", "empty_labels", "`format: prompt`"),
    ],
)
def test_what_cannot_be_told_is_asked(case, name, check, advice):
    result = case(name).run()
    (failed,) = (v for v in result.verdicts if v.status == "fail")
    assert (result.published, failed.check) == (False, check)
    assert advice in failed.advice


def test_the_first_of_two_answers_is_not_advised(case):
    (error,) = case("advice_first_of_two_answers").run().errors
    assert "`response1` and `response2` may be pairs whose order another column decides" in error
    assert ("transform" in error, "columns:" in error) == (True, False)


def test_filters_match_loosely_and_never_fail_open(case):
    with pytest.raises(RecipeError, match=r"exclude\.score.*a mapping matches no row"):
        case("filters_fail_open").run()
    sources = yaml.safe_load((CASES / "filters_fail_open" / "recipe.yaml").read_text())["sources"]
    result = case("filters_fail_open", sources=sources[:3]).run()
    assert not result.published
    assert "`customer_email`, which no row of any source has" in result.errors[0]
    build = case("filters_fail_open", sources=sources[1:3]).build()
    assert answers(build) == [["a three"], ["a5"]]


def test_a_chat_is_no_near_copy_of_its_own_beginning(case):
    build = case("near_dedup_keeps_prefix").build()
    assert [turns[-1] for turns in answers(build)] == ["Cancelled and refunded."]
    assert build.reasons() == {1: "near_duplicate"}


def test_an_export_keeps_a_mask_as_a_weight(case):
    build = case("export_loses_weight").build()
    (path,) = build.folder.rglob("train.messages.jsonl")
    (row,) = read_lines(path)
    assert [message.get("weight") for message in row["messages"]] == [None, 0, None, None]


def test_every_case_has_a_test():
    own = Path(__file__).read_text(encoding="utf-8")
    assert [case.name for case in CASES.iterdir() if case.name not in own] == []
