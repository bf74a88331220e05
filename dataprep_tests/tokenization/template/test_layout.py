"""Templates that are unusual, broken or hostile, and how much work a template is given."""

import pytest

from dataprep_assets import RecipeError
from dataprep_assets.tokenization import tasks
from dataprep_assets.tokenization.template import chat_template, content_offsets
from dataprep_tests.support import GPT2, SMOLLM2, chat, trl_template, verdict
from dataprep_tests.tokenization.labelling import (
    TOOLS,
    assistant,
    calling,
    label,
    result,
    template_file,
    user,
)
from dataprep_tests.tokenization.template.oracle import TOKENIZER

TWO_TURNS = chat("Q", "A", "R", "B")
MARKERS = ["<|open|>", "<|close|>", "<|user|>", "<|assistant|>", "<|reply|>"]
GLM = {"chat_template": trl_template("glm4_7"), "tokenizer": TOKENIZER}


def each(turn, prompt=""):
    """A template that writes the same for each message `m`."""
    loop = "{% for m in messages %}" + turn + "{% endfor %}"
    return template_file(loop + "{% if add_generation_prompt %}" + prompt + "{% endif %}")


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        pytest.param(
            each("<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"),
            "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n«A<|im_end|>»\n"
            "<|im_start|>user\nR<|im_end|>\n<|im_start|>assistant\n«B<|im_end|>»\n",
            id="no generation prompt",
        ),
        pytest.param(
            each("{{ m.content }}{{ '\\n' if m.role == 'user' else eos_token }}"),
            "Q\n«A<|im_end|>»R\n«B<|im_end|>»",
            id="no headers",
        ),
        pytest.param(
            each("{{ loop.index }}. {{ m.content }}{{ eos_token }}", "{{ messages|length + 1 }}."),
            "1. Q<|im_end|>2.« A<|im_end|>»3. R<|im_end|>4.« B<|im_end|>»",
            id="a prompt that changes",
        ),
        pytest.param(
            each("{{ m.role }}:{{ m.content }}{{ eos_token }}{{ bos_token }}", "assistant:"),
            "user:Q<|im_end|><|im_start|>assistant:«A<|im_end|>»<|im_start|>"
            "user:R<|im_end|><|im_start|>assistant:«B<|im_end|>»<|im_start|>",
            id="a start token after the end token",
        ),
        pytest.param(
            each(
                "<|open|><|{{ m.role }}|>{{ '<|reply|>' if m.role == 'assistant' }}{{ m.content }}"
                "<|close|>{{ '<|open|><|assistant|>' if loop.last }}",
                "<|reply|>",
            ),
            "<|open|><|user|>Q<|close|><|open|><|assistant|><|reply|>«A<|close|>»<|open|><|user|>R"
            "<|close|><|open|><|assistant|><|reply|>«B<|close|>»<|open|><|assistant|>",
            id="always ends with the next turn's opening",
        ),
        pytest.param(
            each(
                "<|open|><|{{ m.role }}|>{{ '<|reply|>' if m.role == 'assistant' }}{{ m.content }}"
                "<|close|>{{ '<|open|><|assistant|>' if loop.last }}"
            ),
            "<|open|><|user|>Q<|close|><|open|><|assistant|>«<|reply|>A<|close|>»<|open|><|user|>R"
            "<|close|><|open|><|assistant|>«<|reply|>B<|close|>»<|open|><|assistant|>",
            id="always ends with its whole generation prompt",
        ),
        pytest.param(
            each(
                "{{ 'Me:' ~ m.content ~ '\\n' if m.role == 'user' else 'Bot:<|reply|>' ~ m.content"
                " ~ eos_token }}{{ 'Bot:' if loop.last }}"
            ),
            "Me:Q\nBot:«<|reply|>A<|im_end|>»Me:R\nBot:«<|reply|>B<|im_end|>»Bot:",
            id="always ends with a generation prompt of words",
        ),
    ],
)
@pytest.mark.parametrize("extra", [{}, {"name": "unused"}], ids=["fast path", "general path"])
def test_unusual_framing(template, expected, extra):
    row = [message | extra for message in TWO_TURNS["messages"]]
    tokenizer = {"name": SMOLLM2, "added_tokens": MARKERS}
    assert label(row, chat_template=template, tokenizer=tokenizer).marked == [expected]


def test_an_answer_keeps_its_leading_whitespace_where_no_header_precedes_it():
    template = each("{{ m.content }}{{ '' if m.role == 'user' else eos_token }}")
    found = label([user("Q", name="unused"), assistant("\nA")], chat_template=template)
    assert found.marked == ["Q«\nA<|im_end|>»"]


@pytest.fixture
def differenced(monkeypatch):
    """The conversations that were located by difference."""
    calls, real = [], content_offsets._by_difference
    monkeypatch.setattr(content_offsets, "_by_difference", lambda *a: calls.append(a) or real(*a))
    return calls


def test_a_template_that_reacts_to_marks_is_located_by_difference(differenced):
    turn = "<|im_start|>{{ m.role }}\n{{ m.content }}{{ '!' if m.content == 'ok' }}<|im_end|>"
    found = label(chat("ok", "ok", "ok", "no"), chat_template=each(turn, "<|im_start|>assistant\n"))
    assert differenced
    assert found.marked == [
        "<|im_start|>user\nok!<|im_end|><|im_start|>assistant\n«ok!<|im_end|>»"
        "<|im_start|>user\nok!<|im_end|><|im_start|>assistant\n«no<|im_end|>»"
    ]


def test_a_tool_result_spelled_in_a_user_s_turn_is_located_by_difference(differenced):
    first, second = "<think>\nask\n</think>\n\nA", "<think>\nread\n</think>\n\nB"
    row = chat("Q", first, "<tool_response>\n1\n</tool_response>", second)
    found = label(row, chat_template=trl_template("qwen3"))
    assert differenced
    assert found.trained == [[f"{first}<|im_end|>", f"{second}<|im_end|>"]]


def test_a_template_that_rewrites_an_answer_beyond_recognition_costs_the_row():
    turn = "{{ m.role }}: {{ m.content | reverse if '?' in m.content else m.content }}<|im_end|>"
    found = label(chat("Q", "Why not?"), chat_template=each(turn, "assistant:"))
    assert [reason for reason, _ in found.rejects] == ["content_dropped"]


def test_tools_in_one_namespace_are_located(differenced):
    names = ("map.find", "map.route")
    tools = [TOOLS[0] | {"function": TOOLS[0]["function"] | {"name": name}} for name in names]
    row = [user("Q"), calling({"town": "Oslo"}, name=names[0]), result("1"), assistant("A")]
    found = label({"messages": row, "tools": tools}, chat_template=trl_template("muse_glimmer"))
    ((call, answer),) = found.trained
    assert differenced
    assert call.startswith(" to=map.find<|message|>")
    assert call.rstrip("<|").endswith("</atem:function_calls><|eot|>")
    assert answer.startswith(" to=user<|message|>A<|eot|>")


def test_a_token_that_closes_each_call_is_no_terminator():
    calls = "{% for c in m.tool_calls %}{{ c.function | tojson }}<|called|>{% endfor %}"
    turn = "{{ m.role }}:{{ m.content }}" + calls + "{{ eos_token if not m.tool_calls }}"
    row = [user("Q"), calling({"n": 1}), result("1"), assistant("A")]
    detail = "message 2 cannot be placed: nothing marks the end of its tool calls"
    assert label(row, chat_template=each(turn, "assistant:")).rejects == [("spans_unknown", detail)]


def test_stop_token_blocks_a_template_that_ends_no_turn(project):
    template = each("{{ m.role }}: {{ m.content }}\n", "assistant:")
    result = project.configure([TWO_TURNS], chat_template=template).run()
    found = verdict(result, "data_tokens", "stop_token")
    assert (found.status, found.offenders[0].row, result.published) == ("fail", 1, False)
    build = project.build([TWO_TURNS], chat_template=template, train={"terminators": "none"})
    assert build.trained() == [[" A", " B"]]


def test_stop_token_warns_of_a_terminator_that_is_several_tokens(project):
    build = project.build([TWO_TURNS], tokenizer=GPT2, chat_template="chatml")
    found = verdict(build.result, "data_tokens", "stop_token")
    assert (found.status, "several tokens" in found.summary) == ("warn", True)
    assert build.trained() == [["A<|im_end|>", "B<|im_end|>"]]


def test_a_last_turn_that_the_recipe_leaves_open_warns(project):
    build = project.build([TWO_TURNS], train={"close_last_turn": False}, **GLM)
    found = verdict(build.result, "data_tokens", "stop_token")
    assert (found.status, "close_last_turn" in found.advice) == ("warn", True)
    assert build.trained() == [["A<|user|>", "B"]]


@pytest.mark.parametrize("settings", [{}, {"train": {"close_last_turn": True}}])
def test_a_last_turn_that_only_the_next_role_would_end_is_closed(project, settings):
    rows = [TWO_TURNS, {"messages": [user("Q"), calling({})]}]
    build = project.build(rows, **settings, **GLM)
    assert verdict(build.result, "data_tokens", "stop_token").status == "pass"
    assert build.trained() == [
        ["A<|user|>", "B<|user|>"],
        ["<tool_call>look_up</tool_call><|observation|>"],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{% for m in messages %}\n{{ m.content }", r"cannot write a plain chat: .* \(line 2\)"),
        ("Hello", "leaves out the messages' text"),
        ("{{ strftime_now(style) }}{{ messages }}", "date cannot be pinned"),
        ("{{ messages.__class__.__mro__[1].__subclasses__() }}", "is unsafe"),
        ("{{ raise_exception.__globals__.keys() }}", "is unsafe"),
        ("{{ messages.append(1) }}", "is unsafe"),
        ("{% include 'recipe.yaml' %}", "no loader"),
    ],
)
def test_a_broken_or_unsafe_template_is_refused(text, message):
    with pytest.raises(RecipeError, match=message):
        label(TWO_TURNS, chat_template=template_file(text))


def test_the_fast_engine_is_no_way_out_of_the_sandbox():
    escape = "{{ raise_exception.__globals__.keys() if m.content == 'Open' }}"
    template = each("{{ m.role }}:{{ m.content }}" + escape + "<|im_end|>", "assistant:")
    found = label(chat("Open", "A"), TWO_TURNS, chat_template=template)
    assert [(reason, "is unsafe" in why) for reason, why in found.rejects] == [
        ("template_error", True)
    ]
    assert len(found.kept) == 1


@pytest.mark.parametrize(
    ("choice", "message"),
    [("chatmll", "neither a file nor one of chatml, llama3"), ("{{ x }}", "names a file")],
)
def test_a_template_that_is_not_there_is_a_recipe_error(choice, message):
    with pytest.raises(RecipeError, match=message):
        label(TWO_TURNS, chat_template=choice)


def test_a_tokenizer_without_a_template_is_told_its_choices():
    with pytest.raises(RecipeError, match="chat_template: chatml"):
        label(TWO_TURNS, tokenizer=GPT2)


EXCHANGES = {
    "plain": [user("Q"), assistant("A")],
    "padded": [user(" Q\n", train=True), assistant("\nA ")],
    "reasoning": [user("Q"), assistant("A", reasoning="R")],
    "tools": [user("Q"), calling({"n": 1}, {"n": 2}), result("1"), result("2"), assistant("A")],
}


@pytest.mark.parametrize(
    ("name", "exchange"),
    [
        *(("qwen2_5", exchange) for exchange in EXCHANGES),
        *(("qwen3_6", exchange) for exchange in ("plain", "tools")),
    ],
)
def test_template_work_is_linear_in_turns(name, exchange, monkeypatch):
    rendered, real = [], chat_template.reference_renderer

    def counting(*arguments):
        render = real(*arguments)
        return lambda messages, **more: rendered.append(len(messages)) or render(messages, **more)

    monkeypatch.setattr(chat_template, "reference_renderer", counting)
    tasks._labeller.cache_clear()

    def work(times):
        rendered.clear()
        row = EXCHANGES[exchange] * times
        found = label(row, chat_template=trl_template(name), max_length=99_999, engines="reference")
        assert len(found.kept) == 1
        return len(rendered), sum(rendered) / len(row)

    work(1)  # This one includes probing the template.
    (few, _), (many, per_message) = work(4), work(32)
    assert 0 < many <= few
    assert per_message <= 7
