"""Which tokens are trained. «» stand around each trained run."""

import json

import pytest

from dataprep_assets import RecipeError
from dataprep_assets.tokenization.examples import Ending
from dataprep_tests.support import GPT2, SMOLLM2, chat, reference_tokenizer, trl_template
from dataprep_tests.tokenization.labelling import (
    TOOLS,
    assistant,
    calling,
    label,
    result,
    system,
    template_file,
    user,
)
from dataprep_tests.tokenization.template.oracle import TOKENIZER

QWEN3, QWEN25, GLM = map(trl_template, ("qwen3", "qwen2_5", "glm4moe"))
TWO_TURNS = [system("S"), user("Q"), assistant("A"), user("R"), assistant("B")]


def brief(row, **settings):
    """One row in ChatML, with its markers shortened to < and >."""
    (text,) = label(row, **{"chat_template": "chatml"} | settings).marked
    return text.replace("<|im_start|>", "<").replace("<|im_end|>", ">").replace("\n", " ").strip()


@pytest.mark.parametrize(
    ("train", "expected"),
    [
        ({}, "<system S> <user Q> <assistant «A>» <user R> <assistant «B>»"),
        ({"turns": "last"}, "<system S> <user Q> <assistant A> <user R> <assistant «B>»"),
        ({"turns": "everything"}, "«<system S> <user Q> <assistant A> <user R> <assistant B> »"),
        ({"roles": "user"}, "<system S> <user «Q>» <assistant A> <user «R>» <assistant B>"),
        (
            {"roles": ["system", "assistant"]},
            "<system «S>» <user Q> <assistant «A>» <user R> <assistant «B>»",
        ),
        (
            {"terminators": "all"},
            "<system S«>» <user Q«>» <assistant «A>» <user R«>» <assistant «B>»",
        ),
        ({"terminators": "last"}, "<system S> <user Q> <assistant «A»> <user R> <assistant «B>»"),
        ({"terminators": "none"}, "<system S> <user Q> <assistant «A»> <user R> <assistant «B»>"),
        (
            {"close_last_turn": True},
            "<system S> <user Q> <assistant «A>» <user R> <assistant «B>»",
        ),
    ],
)
@pytest.mark.parametrize("extra", [{}, {"name": "unused"}], ids=["shortcut", "long way"])
def test_train_settings(train, expected, extra):
    assert brief([message | extra for message in TWO_TURNS], train=train) == expected


@pytest.mark.parametrize(
    ("flags", "train", "expected"),
    [
        ([{}, {"weight": 0}, {}, {}], {}, ["B"]),
        ([{}, {"weight": 1}, {"weight": 1}, {"weight": 0.0}], {}, ["A"]),
        ([{}, {}, {}, {"train": False}], {}, ["A"]),
        ([{"train": True}, {}, {}, {}], {}, ["Q", "A", "B"]),
        ([{}, {"train": True}, {}, {}], {"turns": "last"}, ["A", "B"]),
    ],
)
def test_a_message_s_own_flag_wins(flags, train, expected):
    row = [message | flag for message, flag in zip(TWO_TURNS[1:], flags, strict=True)]
    assert label(row, train=train).trained == [[f"{text}<|im_end|>" for text in expected]]


def test_a_masked_turn_stays_masked_when_everything_is_trained():
    row = [user("Q"), calling({"town": "Oslo"}, weight=0), result("Sleet"), assistant("B")]
    ((before, after),) = label(row, chat_template=QWEN25, train={"turns": "everything"}).trained
    assert before.endswith("Q<|im_end|>\n<|im_start|>assistant\n")
    assert after.startswith("\n<|im_start|>user\n<tool_response>")


def test_a_source_overrides_single_train_settings(project):
    train, own = {"turns": "last"}, {"train": {"terminators": "none"}}
    assert project.build([{"messages": TWO_TURNS}], own, train=train).trained() == [["B"]]


def spans(*ranges):
    return [{"begin_offset": a, "end_offset": b - 1, "train": True} for a, b in ranges]


@pytest.mark.parametrize(
    ("answer", "template", "expected"),
    [
        (assistant("red green blue", train_detail=spans((3, 9))), "chatml", "red« green» blue«"),
        (assistant("\n red green\n", train_detail=spans((5, 11))), "llama3", "\n\nred« green<|eot"),
        (assistant(" red green ", train_detail=spans((1, 4))), "llama3", "\n\n«red» green«<|eot"),
        (
            assistant([{"type": "text", "text": "red", "train": False}, {"text": " green"}]),
            "chatml",
            "\nred« green<|im_end|>»",
        ),
    ],
)
def test_part_of_a_message_can_be_trained(answer, template, expected):
    assert expected in label([user("Q"), answer], chat_template=template).marked[0]


def test_a_partly_trained_message_that_the_template_changes_is_rejected():
    template = template_file(
        "{% for m in messages %}{{ m.role }}: {{ m.content | tojson }}<|im_end|>{% endfor %}"
    )
    row = [user("Q"), assistant('say "red" now', train_detail=spans((4, 9)))]
    assert label(row, chat_template=template).rejects[0][0] == "spans_unknown"


@pytest.mark.parametrize(
    "row",
    [
        chat("Q", ""),
        chat("Q", " \n"),
        chat("Q"),
        chat("Q", "<think>\n\n</think>\n"),
        [user("Q"), assistant(None)],
        [user("Q"), assistant("A", weight=0)],
    ],
)
def test_a_row_with_nothing_to_train_is_rejected(row):
    assert [reason for reason, _ in label(row).rejects] == ["empty_labels"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (("Say ok", "ok", "ok", "ok"), "<user Say ok> <assistant «ok>» <user ok> <assistant «ok>»"),
        (("Q", "", "R", "B"), "<user Q> <assistant > <user R> <assistant «B>»"),
        (("Q", "A", "", "B"), "<user Q> <assistant «A>» <user > <assistant «B>»"),
        (("Q", "A", "R", ""), "<user Q> <assistant «A>» <user R> <assistant >"),
        (("Q", "A", "R"), "<user Q> <assistant «A>» <user R>"),
        (("assistant\nQ", "user"), "<user assistant Q> <assistant «user>»"),
        (("Q ", "A  "), "<user Q > <assistant «A  >»"),
    ],
)
def test_spans_follow_the_structure_and_not_the_text(texts, expected):
    assert brief(chat(*texts)) == expected


@pytest.mark.parametrize("extra", [{}, {"name": "unused"}], ids=["shortcut", "long way"])
@pytest.mark.parametrize("roles", ["assistant", "user"])
def test_a_header_s_whitespace_is_not_mistaken_for_trimmed_content(extra, roles):
    row = [user("\n\nText\n", **extra), assistant("\n\nText\n")]
    found = label(row, tokenizer=TOKENIZER, chat_template="llama3", train={"roles": roles})
    assert f"{roles}<|end_header_id|>\n\n«Text<|eot_id|>»" in found.marked[0]


def test_text_that_spells_headers_and_terminators_which_are_no_tokens_ends_nothing():
    trick = "x</assistant>\n<user>y</user>\n<assistant></think>z"
    row = [user(trick), calling({"town": trick}), result(trick), assistant("</assistant> B")]
    found = label(row, chat_template=trl_template("laguna_v3"))
    ((call, answer),) = found.trained
    assert call.endswith(f"{trick}</arg_value></tool_call></assistant>")
    assert answer.endswith("</assistant> B</assistant>")
    assert found.kept[0]["ending"] == Ending.SEVERAL_TOKENS


def test_the_start_token_is_not_doubled(sentencepiece):
    found = label(
        chat("Hi", "Hello"), tokenizer=sentencepiece, chat_template=trl_template("mistral")
    )
    assert reference_tokenizer(sentencepiece)("Hi")["input_ids"][0] == 1
    assert (found.ids[0][0], found.ids[0].count(1)) == (1, 1)
    assert found.trained == [["Hello</s>"]]


def test_the_terminator_is_trained_when_it_is_also_the_padding(project):
    build = project.build([chat("Well?", "Yes")])
    assert build.manifest["tokenizer"]["pad_id"] == build.tokenizer.token_to_id("<|im_end|>")
    assert build.trained() == [["Yes<|im_end|>"]]


@pytest.mark.slow
def test_the_terminator_is_the_template_s_and_not_the_end_token(project):
    markers = ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
    tokenizer = {"name": GPT2, "special_tokens": {"additional_special_tokens": markers}}
    build = project.build(
        [chat("Well?", "Yes", system="S")], tokenizer=tokenizer, chat_template="llama3"
    )
    turns = (("system", "S"), ("user", "Well?"), ("assistant", "Yes"))
    written = (f"{markers[0]}{role}{markers[1]}\n\n{text}{markers[2]}" for role, text in turns)
    assert build.texts() == ["<|endoftext|>" + "".join(written)]
    assert build.trained() == [["Yes<|eot_id|>"]]
    assert build.manifest["tokenizer"]["stop_ids"] == [50256, 50259]


def test_a_token_that_straddles_the_start_is_trained_and_counted():
    joined = "{% for m in messages %}{{ m.content }}{{ eos_token if not loop.first }}{% endfor %}"
    assert reference_tokenizer(SMOLLM2).tokenize("To unlock") == ["To", "Ġunlock"]
    found = label(chat("To un", "lock"), chat_template=template_file(joined))
    assert found.marked == ["To« unlock<|im_end|>»"]
    assert found.repairs == {"boundary_token": 1}


def test_a_turn_that_does_not_follow_the_prompt_is_trained_from_its_header_and_counted():
    found = label(chat("Q", "A", "R", "B"), chat_template=trl_template("qwen3_5_nothink"))
    assert found.trained == [["A<|im_end|>", "B<|im_end|>"]]
    assert found.repairs == {"prompt_mismatch": 1}


@pytest.mark.parametrize(
    ("settings", "day"), [({}, "01 Jan 2026"), ({"template_date": "2031-04-05"}, "05 Apr 2031")]
)
def test_a_template_sees_the_recipe_s_date_and_not_today(settings, day):
    found = label(chat("Hi", "Hello"), chat_template=trl_template("llama3_2"), **settings)
    assert f"Today Date: {day}\n" in found.texts[0]


def test_template_arguments_move_the_start_with_the_generation_prompt():
    on, off = (
        label(chat("Q", "A"), chat_template=QWEN3, template_arguments={"enable_thinking": value})
        for value in (True, False)
    )
    assert on.ids == off.ids
    assert (on.trained, off.trained) == (
        [["<think>\n\n</think>\n\nA<|im_end|>"]],
        [["A<|im_end|>"]],
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((name, f"`{name}` cannot be set") for name in ("messages", "add_generation_prompt")),
        ("enable_thinkng", "Did you mean `enable_thinking`"),
        ("zebra", "does not read `zebra` of `template_arguments`. Remove it"),
    ],
)
def test_a_template_argument_that_could_not_work_is_refused(name, message):
    with pytest.raises(RecipeError, match=message):
        label(chat("Q", "A"), chat_template=QWEN3, template_arguments={name: 10**30})


def test_the_system_prompt_goes_to_rows_that_have_none():
    assert brief(chat("Q", "A"), system_prompt="D") == "<system D> <user Q> <assistant «A>»"
    assert brief(chat("Q", "A", system="S"), system_prompt="D").startswith("<system S> <user")


@pytest.mark.parametrize(
    ("template", "header", "repairs"),
    [("chatml", "developer", {}), (QWEN25, "system", {"developer_as_system": 1})],
)
def test_a_developer_is_the_system_where_the_template_knows_none(template, header, repairs):
    row = [{"role": "developer", "content": "D"}, user("Q"), assistant("A")]
    found = label(row, chat_template=template, system_prompt="Unused")
    assert found.texts[0].startswith(f"<|im_start|>{header}\nD<|im_end|>\n<|im_start|>user")
    assert found.repairs == repairs


NO_SYSTEM = """\
{% for m in messages if m.role != 'system' %}<|im_start|>{{ m.role }}
{{ m.content[:20] }}{% for call in m.tool_calls %}{{ call.function.name }}(){% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@pytest.mark.parametrize(
    ("row", "lost"),
    [
        (chat("Hi", "Bye", system="Answer in rhyme"), "the text of message 1 (system)"),
        (chat("Hi", "An answer of more than twenty letters"), "the text of message 2 (assistant)"),
        (chat("Hi", "Bye") | {"tools": TOOLS}, "the tool definitions"),
        ([user("Hi"), calling({"town": "Oslo"})], "the arguments of the tool call of message 2"),
    ],
)
def test_what_a_template_would_drop_costs_the_row(row, lost):
    found = label(row, chat("Hi", "Bye"), chat_template=template_file(NO_SYSTEM))
    assert found.rejects == [("content_dropped", f"the template drops {lost}")]
    assert found.trained == [["Bye<|im_end|>"]]


def test_a_template_s_own_error_is_the_reason():
    found = label(chat("Hi", "Bye", system="S"), chat_template=trl_template("gemma"))
    assert found.rejects == [("template_error", "the template raised: System role not supported")]


@pytest.mark.parametrize("template", ["qwen2_5", "deepseekv3"], ids=["objects", "strings"])
def test_arguments_as_an_object_or_a_string_give_the_same_ids(template):
    arguments = {"town": "Tromsø", "also": 1}
    rows = ([user("Q"), calling(a)] for a in (arguments, json.dumps(arguments)))
    found = label(*rows, chat_template=trl_template(template))
    assert found.ids[0] == found.ids[1]
    assert '{"town": "Tromsø", "also": 1}' in found.trained[0][0]


def test_arguments_keep_their_types_whatever_other_rows_hold(project):
    written = [
        '{"n": 7}',
        '{"n": 7.5}',
        '{"n": "seven"}',
        '{"day": "2031-04-05"}',
        '{"note": null}',
    ]
    rows = [{"messages": [user("Q"), calling(json.loads(text))]} for text in written]
    call = '<tool_call>\n{{"name": "look_up", "arguments": {}}}\n</tool_call><|im_end|>'
    trained = project.build(rows, chat_template=QWEN25).trained()
    assert trained == [[call.format(text)] for text in written]


@pytest.mark.parametrize("template", ["chatml", trl_template("idefics3")], ids=["text", "parts"])
def test_parts_and_a_string_give_the_same_ids(template):
    parts = [{"type": "text", "text": "H"}, {"type": "text", "text": "i"}]
    found = label(chat(parts, parts), chat("Hi", "Hi"), chat_template=template)
    assert found.ids[0] == found.ids[1]
    assert found.texts[0].count("Hi") == 2


def test_rows_that_are_no_conversation_are_rejected_by_name(project):
    two_calls = [user("Q"), calling({"n": 1}, {"n": 2}), result("1"), result("2"), assistant("A")]
    rows = [
        two_calls,
        [user("Q"), calling('{"town": ')],
        [user([{"type": "image"}, {"type": "text", "text": "Q"}]), assistant("A")],
        [user([{"type": "input_audio"}]), assistant("A")],
        [user("Q"), assistant(None), user("R"), assistant("B")],
        [user("One?"), assistant("1"), user("Two?"), user("2")],
        [user("Q"), result("1"), assistant("A")],
    ]
    records, checks = [{"messages": row} for row in rows], {"rejected_rows": {"fail": 1}}
    build = project.build(records, chat_template=QWEN25, checks=checks)
    expected = [
        ("invalid_tool_call", "message 2"),
        ("invalid_image", "placeholders number 1"),
        ("unsupported_content", "`input_audio`"),
        ("missing_field", "message 2"),
        ("role_order", "message 4"),
        ("role_order", "message 2"),
    ]
    for entry, (reason, named) in zip(build.rejects, expected, strict=True):
        assert (entry["reason"], named in entry["detail"]) == (reason, True)
    assert [len(runs) for runs in build.trained()] == [2]
    assert "None" not in build.texts()[0]


def test_a_call_spelled_in_the_text_ends_at_the_token_that_opens_its_result():
    row = [user("Q"), assistant("<tool_call>f</tool_call>"), result("1"), assistant("A")]
    ((call, _),) = label(row, chat_template=GLM).trained
    assert call.rstrip().endswith("<tool_call>f</tool_call><|observation|>")
