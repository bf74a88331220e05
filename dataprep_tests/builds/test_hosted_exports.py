"""The exports for hosted APIs: the same chats and masks, in files that their SDKs' types accept."""

import json

import pytest
from pydantic import TypeAdapter

from dataprep_assets import RecipeError
from dataprep_tests.builds.samples import PAIRS, TOOLS, calls, labelled, says
from dataprep_tests.support import (
    LENIENT,
    Project,
    chat,
    numbered_chats,
    read_lines,
    trl_template,
    verdict,
)

pytestmark = pytest.mark.slow

QWEN = {"chat_template": trl_template("qwen3")}
TWO_CALLS = calls(town="Bodø")
TWO_CALLS["tool_calls"] += calls(town="Oslo", step=0.3)["tool_calls"]
STRICT = {"type": "object", "properties": {"n": {"type": ["integer", "null"]}}, "required": []}
COUNT = {"type": "function", "function": {"name": "count", "parameters": STRICT}}
PLAIN = [
    chat("Hi", "Hello\u2028there", system="Be brief."),
    chat("Q", "A", "R", "B"),
    chat("3+4?", "<think>add</think>7"),
    {"messages": [says("user", "3+5?"), says("assistant", "8", reasoning_content="add")]},
    {
        "messages": [
            *(says("user", "Cold?"), TWO_CALLS),
            *(says("tool", "4 degrees"), says("tool", '{"degrees": 6}'), says("assistant", "Yes.")),
        ],
        "tools": [*TOOLS, COUNT],
    },
    {
        "messages": [
            *(says("user", "And?"), calls(town="Å"), says("tool", '{"output": "9"}')),
            says("assistant", "9"),
        ],
        "tools": TOOLS,
    },
]
MASKED = {
    "messages": [says("user", "Q"), says("assistant", "A", weight=0), *chat("R", "B")["messages"]]
}
PARTS = [{"type": "text", "text": "Draft. ", "train": False}, {"type": "text", "text": "Final."}]
IN_PART = {"messages": [says("user", "Write"), says("assistant", PARTS)]}
USER_TRAINED = {"messages": [says("user", "Q", train=True), says("assistant", "A")]}
LATE_SYSTEM = {
    "messages": [*chat("Q", "A")["messages"], says("system", "S"), *chat("R", "B")["messages"]]
}
TOOL_PAIR = {
    "prompt": [says("user", "Cold?")],
    "chosen": [calls(town="Bodø")],
    "rejected": [says("assistant", "No.")],
    "tools": TOOLS,
}


def exported(build, name):
    return build.folder / "exports" / name / "train.jsonl"


def consumed(value):
    """pydantic validates an `Iterable` field only as it is read."""
    if isinstance(value, dict):
        return {key: consumed(item) for key, item in value.items()}
    return value if isinstance(value, str | int | float | None) else list(map(consumed, value))


def as_openai_takes_it(line):
    """With only what OpenAI's types know, and the `weight` of its fine-tuning guide."""
    from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam

    message, tool = map(TypeAdapter, (ChatCompletionMessageParam, ChatCompletionFunctionToolParam))
    known = {"input": as_openai_takes_it(line["input"])} if "input" in line else {}
    for key in line.keys() & {"messages", "preferred_output", "non_preferred_output"}:
        known[key] = [
            consumed(message.validate_python(raw)) | dict.fromkeys(raw.keys() & {"weight"}, 0)
            for raw in line[key]
        ]
    tools = [consumed(tool.validate_python(raw)) for raw in line.get("tools", ())]
    return known | ({"tools": tools} if tools else {})


def as_gemini_takes_it(line):
    """Google's models refuse a key that they do not know."""
    from google.genai import types

    for content in (*line["contents"], *filter(None, [line.get("systemInstruction")])):
        types.Content.model_validate_json(json.dumps(content))
    for tool in line.get("tools", ()):
        types.Tool.model_validate_json(json.dumps(tool))
    return {key: line[key] for key in line.keys() & {"contents", "systemInstruction", "tools"}}


@pytest.mark.parametrize(
    ("name", "rows", "settings"),
    [
        ("openai", [*PLAIN, MASKED, LATE_SYSTEM], {}),
        ("openai", PLAIN, {"train": {"turns": "last"}, "system_prompt": "Be kind."}),
        ("openai", [*PAIRS, TOOL_PAIR], {}),
        ("gemini", PLAIN, {}),
    ],
)
def test_an_export_is_valid_and_builds_the_same_rows_again(project, tmp_path, name, rows, settings):
    build = project.build(rows, exports=name, **QWEN, **settings)
    lines = read_lines(exported(build, name))
    assert (len(lines), build.rejects) == (len(rows), [])
    assert (
        list(map({"openai": as_openai_takes_it, "gemini": as_gemini_takes_it}[name], lines))
        == lines
    )
    again = Project(tmp_path / "again").build(
        exported(build, name).read_bytes(), exports=name, **QWEN
    )
    assert sorted(map(repr, read_lines(exported(again, name)))) == sorted(map(repr, lines))
    assert sorted(p["length"] for p in again.provenance) == sorted(
        p["length"] for p in build.provenance
    )
    if build.manifest["kind"] == "sft":
        assert sorted(map(repr, again.rows())) == sorted(map(repr, build.rows()))


def test_the_files_are_as_the_services_document_them(project):
    rows = [{"messages": [says("system", "S"), *PLAIN[5]["messages"]], "tools": TOOLS}]
    build = project.build(rows, exports=["openai", "gemini"], **QWEN)
    call = {"name": "weather", "arguments": '{"town": "Å"}'}
    (line,) = read_lines(exported(build, "openai"))
    call_id = line["messages"][2]["tool_calls"][0]["id"]
    assert line["messages"][2:4] == [
        {
            "role": "assistant",
            "tool_calls": [{"id": call_id, "type": "function", "function": call}],
        },
        {"role": "tool", "content": '{"output": "9"}', "tool_call_id": call_id},
    ]
    result = {"name": "weather", "response": {"output": '{"output": "9"}'}}
    assert read_lines(exported(build, "gemini")) == [
        {
            "systemInstruction": {"role": "system", "parts": [{"text": "S"}]},
            "contents": [
                {"role": "user", "parts": [{"text": "And?"}]},
                {
                    "role": "model",
                    "parts": [{"functionCall": {"name": "weather", "args": {"town": "Å"}}}],
                },
                {"role": "user", "parts": [{"functionResponse": result}]},
                {"role": "model", "parts": [{"text": "9"}]},
            ],
            "tools": [{"functionDeclarations": [TOOLS[0]["function"]]}],
        }
    ]


def test_lines_follow_the_builds_order_repeats_and_splits(project):
    rows = numbered_chats(20)
    build = project.build(rows, {"repeat": 2}, exports="openai", validation=0.3, packing=True)
    for split, name in (("train", "train.jsonl"), ("validation", "valid.jsonl")):
        order = [rows[p["row"] - 1] for p in build.provenance if p["split"] == split]
        assert read_lines(build.folder / "exports" / "openai" / name) == order


def test_a_row_that_cannot_be_expressed_is_left_out_with_its_reason_and_warned_of(project):
    long_turn = chat("Q", "<think>a</think>b", "R", f"<think>c</think>{'d ' * 99}")
    rows = [chat("Hi", "Hello"), IN_PART, USER_TRAINED, MASKED, LATE_SYSTEM, long_turn]
    settings = {"exports": ["openai", "gemini"], "max_length": 64} | QWEN
    build = project.build(
        rows, {"checks": {"exportable_rows": {"fail": 1}}}, checks=LENIENT, **settings
    )
    assert [(r["row"], r["detail"]) for r in build.rejects if r["reason"] == "not_exportable"] == [
        (2, "the `openai` export cannot express an answer that is trained in part (message 2)"),
        (3, "the `openai` export cannot express a trained user message (message 1)"),
        (4, "the `gemini` export cannot express an answer that is not trained (message 2)"),
        (5, "the `gemini` export cannot express a system message after the first (message 3)"),
        (6, "the `openai` export cannot express a chat of which only some turns become examples"),
    ]
    assert read_lines(exported(build, "openai")) == rows[:1]
    found = verdict(build.result, "training_set", "exportable_rows")
    assert (found.status, found.count) == ("warn", 5)
    blocked = project.configure(rows[:5], **settings).run()
    assert not blocked.published
    assert verdict(blocked, "training_set", "exportable_rows").status == "fail"


@pytest.mark.parametrize(
    ("name", "rows", "settings", "message"),
    [
        ("openai", PLAIN[:1], {"train": {"turns": "everything"}}, "`train.turns`"),
        ("openai", PLAIN[:1], {"train": {"roles": ["user", "assistant"]}}, "`train.roles`"),
        ("gemini", PLAIN[:1], {"train": {"terminators": "none"}}, "`train.terminators`"),
        ("gemini", PLAIN[:1], {"overlength": "truncate"}, "`overlength`"),
        ("openai", PLAIN[:1], {"layout": "alpaca"}, "`layout`"),
        (
            "openai",
            PLAIN[:1],
            {
                "chat_template": trl_template("gptoss"),
                "template_arguments": {"model_identity": "Al"},
            },
            "cannot express the `template_arguments`",
        ),
        ("openai", [{"text": "Raw text."}], {}, "takes chats and preference pairs"),
        ("openai", labelled(PAIRS), {}, "takes chats and preference pairs"),
        ("gemini", PAIRS, {}, "has to be packed or sft"),
    ],
)
def test_a_recipe_that_cannot_be_expressed_is_refused(project, name, rows, settings, message):
    with pytest.raises(RecipeError, match=message):
        project.build(rows, exports=name, **settings)


def with_tool(name, schema=STRICT):
    return chat("Q", "A") | {
        "tools": [{"type": "function", "function": {"name": name, "parameters": schema}}]
    }


@pytest.mark.parametrize(("export", "refused"), [("openai", [2, 3, 5, 6]), ("gemini", [3, 4, 6])])
def test_a_tools_name_keeps_to_its_services_rule(project, export, refused):
    names = ["count-stock", "shop.stock", "count stock", "9lives", "a" * 65, "a" * 129]
    checks = {"exportable_rows": {"fail": 1}}
    build = project.build(list(map(with_tool, names)), exports=export, checks=checks, **QWEN)
    assert build.reasons() == dict.fromkeys(refused, "not_exportable")


def test_what_a_service_may_refuse_is_warned_of(project):
    def finding(rows, export, **settings):
        build = project.build(rows, exports=export, **QWEN, **settings)
        found = verdict(build.result, "training_set", "exportable_rows")
        return found.summary.partition("; ")[2] if found.status == "warn" else build

    bare = [with_tool("add", {"type": "object", "properties": {"terms": {"type": "array"}}})]
    assert "at least 10" in finding(numbered_chats(9), "openai")
    assert finding(numbered_chats(10), "openai").rejects == []
    assert "without `items`" in finding(numbered_chats(9) + bare, "openai")
    lines = (finding(None, "gemini").folder / "exports/gemini/train.jsonl").read_text()
    assert '"parametersJsonSchema"' in lines
    assert "at most 5,000" in finding(numbered_chats(5100), "gemini", validation=0.99)


def test_mlx_is_offered_only_where_no_answer_is_masked(project):
    def card(**settings):
        build = project.build([chat("Q", "A", "R", "B")], exports="openai", **settings)
        return (build.folder / "README.md").read_text()

    assert "MLX" in card() and "MLX" not in card(train={"turns": "last"})
