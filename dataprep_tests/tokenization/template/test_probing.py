"""A template is probed as it will be used: with tools, by name, and for its form of reasoning."""

import json

import pytest

from dataprep_tests.support import SMOLLM2, chat
from dataprep_tests.tokenization.labelling import (
    TOOLS,
    assistant,
    calling,
    label,
    result,
    template_file,
    user,
)
from dataprep_tests.tokenization.template import oracle


def chatml(body="{{ m.content }}", start="", prompt=""):
    return (
        f"{start}{{% for m in messages %}}<|im_start|>{{{{ m.role }}}}\n{body}<|im_end|>\n"
        "{% endfor %}{% if add_generation_prompt %}"
        f"<|im_start|>assistant\n{prompt}{{% endif %}}"
    )


CALLS = (
    "{{ m.content }}{% for c in m.tool_calls or [] %}"
    "<call>{{ c.function.name }} {{ c.function.arguments | tojson }}</call>{% endfor %}"
)
LISTING = "{% for t in tools %}{{ t | tojson }}{% endfor %}"
DEMANDING = "{{ tools | tojson if tools else raise_exception('Give me tools') }}"
LOOKING = [user("Rain?"), calling({"town": "Oslo"}), result("17"), assistant("Yes.")]
ROWS = [chat("Two and two?", "Four."), {"messages": LOOKING, "tools": TOOLS}]
LOOKED = ['<call>look_up {"town": "Oslo"}</call><|im_end|>', "Yes.<|im_end|>"]


def named(**templates):
    return {"name": SMOLLM2, "arguments": {"chat_template": templates}}


def test_each_row_goes_through_the_template_of_its_name(project):
    build = project.build(ROWS, tokenizer=named(default=chatml(), tool_use=chatml(CALLS, LISTING)))
    assert build.trained() == [["Four.<|im_end|>"], LOOKED]


@pytest.mark.parametrize(
    "settings",
    [
        {"chat_template": template_file(chatml(CALLS, LISTING))},
        {"chat_template": template_file(chatml(CALLS, DEMANDING))},
        {"tokenizer": named(tool_use=chatml(CALLS, LISTING), rag=chatml())},
    ],
)
def test_a_template_that_needs_tools_costs_only_the_rows_without(settings):
    found = label(*ROWS, **settings)
    ((reason, detail),) = found.rejects
    assert (found.trained, reason) == ([LOOKED], "template_error")
    assert detail.startswith("the template needs tools, and the row has none.")


def test_a_template_that_refuses_tools_costs_only_the_rows_with_them():
    template = template_file(chatml(start="{{ raise_exception('No tools') if tools }}"))
    found = label(*ROWS, chat_template=template)
    assert found.trained == [["Four.<|im_end|>"]]
    assert found.rejects[0][1].endswith("cannot write a chat with tools: No tools")


def test_tools_may_change_how_a_turn_ends():
    text = chatml(start="{{ tools | tojson }}").replace(
        "<|im_end|>", "{{ '<|endoftext|>' if tools else '<|im_end|>' }}"
    )
    found = label(ROWS[0], ROWS[0] | {"tools": TOOLS}, chat_template=template_file(text))
    assert found.trained == [["Four.<|im_end|>"], ["Four.<|endoftext|>"]]


def parts(kind, key):
    thought = f"{{{{ '[THINK]' + p.{key} + '[/THINK]' if p.type == '{kind}' else p.text }}}}"
    loop = f"{{% for p in m.content %}}{thought}{{% endfor %}}"
    return chatml(
        f"{{% if m.content is string %}}{{{{ m.content }}}}{{% else %}}{loop}{{% endif %}}"
    )


def opening(tag, where="loop.last"):
    body = f"{{{{ {tag!r} if m.role == 'assistant' and {where} }}}}{{{{ m.content }}}}"
    return chatml(body, prompt=tag)


THINK, BRACKETS = "<think>\n«Add.\n</think>\n\nFour.", "«[THINK]Add.[/THINK]Four."
FORMS = {
    "opened before the last": (opening("<think>\n"), THINK),
    "opened before each": (opening("<think>\n", "true"), THINK),
    "another tag opened": (opening("<thought>\n"), THINK.replace("think", "thought")),
    "opened only by the prompt": (chatml(prompt="<think>\n"), THINK),
    "a tag that it only names": (chatml(start="Use [THINK] and [/THINK]."), BRACKETS),
    "a thinking part": (parts("thinking", "thinking"), BRACKETS),
    "a reasoning part": (parts("reasoning", "text"), BRACKETS),
    "a field of its own": (
        chatml("{{ '(' + m.thought + ')' if m.thought }}{{ m.content }}"),
        "«(Add.)Four.",
    ),
}
FOUR = {"type": "text", "text": "Four."}
CHUNKS = [{"type": "text", "text": "Ad"}, {"type": "text", "text": "d."}]
SPELLINGS = [
    assistant("Four.", reasoning_content="Add."),
    assistant("<think>\nAdd.\n</think>\n\nFour."),
    assistant("Add.</think>Four."),
    assistant("[THINK]Add.[/THINK]Four."),
    assistant([{"type": "thinking", "thinking": "Add."}, FOUR]),
    assistant([{"type": "thinking", "thinking": "Add."}, FOUR], reasoning_content="Add."),
    assistant([{"type": "thinking", "thinking": CHUNKS, "closed": True}, FOUR]),
    assistant([{"type": "think", "think": "Add."}, FOUR]),
    assistant([{"type": "reasoning", "content": CHUNKS, "summary": []}, FOUR]),
    assistant([{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Add."}]}, FOUR]),
]


@pytest.mark.parametrize("form", FORMS)
def test_reasoning_takes_the_templates_form_however_it_is_spelled(form):
    template, expected = FORMS[form]
    rows = [[user("Two and two?"), answer] for answer in SPELLINGS]
    found = label(*rows, chat_template=template_file(template))
    answers = [text.partition("assistant\n")[2] for text in found.marked]
    assert answers == [f"{expected}<|im_end|>»\n"] * len(rows)


@pytest.mark.parametrize("where", ["loop.last", "true"])
def test_earlier_reasoning_is_opened_once_too(project, where):
    row = {"messages": [user("Two and two?"), SPELLINGS[0], user("Sure?"), SPELLINGS[2]]}
    build = project.build([row], chat_template=template_file(opening("<think>\n", where)))
    assert build.trained() == [["Add.\n</think>\n\nFour.<|im_end|>"] * 2]
    assert build.texts()[0].count("<think>") == 2


def test_a_trainer_gets_the_thinking_part_that_the_template_reads(project):
    pair = {"prompt": [user("Two and two?")], "chosen": SPELLINGS[:1], "rejected": [assistant("5")]}
    build = project.build([pair], chat_template=template_file(parts("thinking", "thinking")))
    (answer,) = build.rows()[0]["chosen"]
    assert json.loads(answer)["content"] == [{"type": "thinking", "thinking": "Add."}, FOUR]


def test_reasoning_that_the_template_leaves_unopened_in_one_row_costs_that_row():
    template = template_file(opening("<think>\n", "'/no_think' not in messages[0].content"))
    found = label([user("Hi /no_think"), SPELLINGS[0]], chat_template=template)
    detail = "the template does not open the reasoning of message 2 (assistant) exactly once"
    assert found.rejects == [("template_error", detail)]


def test_a_template_without_a_form_keeps_the_rows_own_tags():
    found = label([user("Q"), SPELLINGS[3]], chat_template="chatml")
    assert found.trained == [["[THINK]Add.[/THINK]Four.<|im_end|>"]]


def test_a_thought_that_is_not_closed_is_not_trained(project):
    unclosed = assistant([{"type": "thinking", "thinking": "Ad", "closed": False}])
    build = project.build(
        [{"messages": [user("Q"), unclosed]}, ROWS[0]], checks={"rejected_rows": {"fail": 1}}
    )
    assert build.reasons() == {1: "unsupported_content"}


FOREIGN = ("cohere", "deepseekv3", "gemma3", "gemma4", "glm4moe", "llama3", "mistral", "phi3")


def test_a_document_in_another_models_markers_is_rejected(project):
    messages = ROWS[0]["messages"]
    texts = [
        "<s>[INST] Two and two? [/INST] Four.</s>",
        *(oracle.render(name, messages, None) for name in FOREIGN),
    ]
    mentions = ["[INST] opens a question.", "<b>user</b> and <b>assistant</b> are roles."]
    rows = [{"text": text} for text in texts + mentions]
    for keeps in ("text", "keep"):
        build = project.build(
            rows, special_tokens_in_text=keeps, checks={"rejected_rows": {"fail": 1}}
        )
        assert build.reasons() == dict.fromkeys(range(1, len(texts) + 1), "already_templated")
