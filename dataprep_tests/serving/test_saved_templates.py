"""Given only messages and tools, a build's tokenizer writes the prompt that was trained."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import render_jinja_template

from dataprep_assets.tokenization.serving.jinja_source import literal
from dataprep_tests.builds.consumers import run_with
from dataprep_tests.builds.samples import PAIRS, snippets
from dataprep_tests.serving.asking import (
    CALLS,
    CHATS,
    PIECES,
    REASONED,
    RECIPES,
    questions,
    trained_prompts,
)
from dataprep_tests.support import (
    GPT2,
    SMOLLM2,
    Project,
    chat,
    read_lines,
    trl_template,
    verdict,
)
from dataprep_tests.tokenization.labelling import template_file, user
from dataprep_tests.tokenization.template import test_probing as probing

pytestmark = pytest.mark.slow

SWITCH = probing.chatml(prompt="{{ '<think></think>' if enable_thinking is false }}").replace(
    "{{ m.content }}",
    "{% if m.role == 'assistant' %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content }}",
)
TONE = probing.chatml(start="{{ tone | tojson }}\n")


def saved(build):
    return AutoTokenizer.from_pretrained(build.folder / "tokenizer")


def asked(tokenizer, rows, **more):
    more |= {"add_generation_prompt": True, "return_dict": False}
    return [
        tokenizer.apply_chat_template(q["messages"], tools=q.get("tools"), **more)
        for q in questions(rows)
    ]


def written(build, **more):
    more |= {"add_generation_prompt": True, "tokenize": False}
    return saved(build).apply_chat_template([user("Hi")], **more)


def card(build):
    return (build.folder / "README.md").read_text()


def assert_parity(build, rows, **more):
    assert asked(saved(build), rows, **more) == trained_prompts(build)
    assert verdict(build.result, "training_set", "prompt_parity").status == "pass"


@pytest.mark.parametrize("name", [name for name in RECIPES if "switch" not in name])
def test_the_messages_alone_give_the_trained_ids(project, name):
    rows, keys = RECIPES[name]
    assert_parity(project.build(rows, **keys), rows)


@pytest.mark.parametrize(
    "layout",
    [
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("plain", "alpaca", "vicuna")),
        PIECES | {"assistant": [{"ids": [13]}, "{content}{eos}"]},
    ],
)
def test_the_spaces_that_sentencepiece_puts_before_pieces_are_written(
    project, sentencepiece, layout
):
    rows = [*CHATS, chat(" Chain?", "Oiled.")]
    assert_parity(project.build(rows, tokenizer=sentencepiece, layout=layout), rows)


def test_a_template_that_needs_nothing_is_saved_unchanged_with_its_clock(project):
    text = probing.chatml(start="{{ strftime_now('%Y') }}")
    build = project.build(CHATS, chat_template=template_file(text), template_date="1999-01-01")
    assert (build.folder / "tokenizer" / "chat_template.jinja").read_text() == text
    assert verdict(build.result, "training_set", "prompt_parity").status == "pass"
    assert "1999" not in written(build)


def test_defaults_give_way_to_the_caller_and_leave_whitespace_alone(project):
    tone = {"dry": [1e-7, -2, None, True]}
    template = template_file("  {% if true %} {% endif %}" + TONE)
    build = project.build(CHATS, chat_template=template, template_arguments={"tone": tone})
    assert_parity(build, CHATS)
    assert written(build).startswith(f" {json.dumps(tone)}\n")
    assert written(build, tone="wet").startswith(' "wet"\n')


def test_variables_that_transformers_always_passes_get_their_default_too(project):
    arguments = {"documents": [{"text": "Oil it."}], "bos_token": "Start"}
    template = template_file(probing.chatml(start="{{ bos_token }}{{ documents | tojson }}"))
    assert_parity(project.build(CHATS, chat_template=template, template_arguments=arguments), CHATS)


def test_a_stand_in_start_token_and_content_in_parts_are_defaults(project):
    text = probing.chatml("{{ m.content[0].text }}", start="{{ bos_token + '' }}")
    tokenizer = {"name": GPT2, "arguments": {"bos_token": None}}
    build = project.build(
        CHATS, tokenizer=tokenizer, chat_template=template_file(text), system_prompt="Hey."
    )
    assert verdict(build.result, "training_set", "prompt_parity").status == "pass"


@pytest.mark.parametrize("stated", [{}, {"chat_template_kwargs": {"enable_thinking": False}}])
def test_a_thinking_mode_that_all_kept_rows_share_is_the_default(project, stated):
    rows = [row | stated for row in CHATS]
    long = {"messages": [user("Well? " * 99), REASONED["messages"][1]]}
    keys = {"chat_template": template_file(SWITCH), "checks": {"truncation_rate": {"fail": 1}}}
    build = project.build([*rows, long], max_length=99, **keys)
    assert_parity(build, rows)
    assert written(build).endswith("</think>")
    assert written(build, enable_thinking=True).endswith("assistant\n")
    assert "Start it with `--reasoning off`" in card(build)


def test_where_modes_differ_the_card_says_what_to_send(project):
    build = project.build([*CHATS, REASONED], chat_template=template_file(SWITCH))
    assert saved(build).chat_template == SWITCH
    assert verdict(build.result, "training_set", "prompt_parity").status == "pass"
    assert "Rows of `data` have their own `enable_thinking`" in card(build)


def test_columns_are_sent_beside_the_messages(project):
    rows = [{"instruction": "Add.", "input": "2, 2", "output": "4"}]
    build = project.build(rows, layout="alpaca")
    columns = {"instruction": "Add.", "input": "2, 2"}
    assert_parity(build, [chat("Add.\n\n2, 2", "4")], columns=columns)
    assert '`{"columns": {"input": "…", "instruction": "…"}}`' in card(build)


def test_columns_are_written_for_the_system_message_and_the_last_exchange(project):
    layout = PIECES | {"system": "{shop}: {content}\n"}
    layout["user"] = [{"text": "({topic})\n", "when": "topic"}, *PIECES["user"]]
    columns = {"shop": "Spokes", "topic": 7}
    row = chat("Oil?", "Monthly.", "Sure?", "Yes.", system="Hello") | columns
    build = project.build([row], layout=layout)
    assert asked(saved(build), [row], columns=columns)[-1] == trained_prompts(build)[-1]
    assert verdict(build.result, "training_set", "prompt_parity").status == "pass"


def test_a_tokenizer_with_only_a_template_for_tools_is_served(project):
    only = probing.named(tool_use=probing.chatml(probing.CALLS, probing.DEMANDING))
    assert_parity(project.build([CALLS], tokenizer=only, system_prompt="Call."), [CALLS])


def test_a_layout_without_system_pieces_refuses_a_system_message(project):
    build = project.build(CHATS[:1], layout=PIECES | {"system": []})
    with pytest.raises(Exception, match="trained without system messages"):
        asked(saved(build), CHATS[2:])


def test_sources_that_differ_get_named_templates_and_the_largest_is_the_default(project):
    rows = {"default": CHATS[:1], "big": [chat("Why?", "So. " * 30)], "calls": [CALLS]}
    rows["same"] = rows["big"]
    own = {"default": {"layout": "vicuna"}, "calls": {"system_prompt": "Call."}}
    sources = [{"path": project.write(f"{n}.jsonl", rows[n])} | own.get(n, {}) for n in rows]
    templates = {
        "default": probing.chatml(),
        "tool_use": probing.chatml(probing.CALLS, probing.LISTING),
    }
    build = project.build(sources=sources, tokenizer=probing.named(**templates, rag="{{ 1 }}"))
    tokenizer = saved(build)
    names = {"big": None, "default": "source_default", "calls": "source_calls.tool_use"}
    for source, name in names.items():
        assert asked(tokenizer, rows[source], chat_template=name) == trained_prompts(build, source)
    assert tokenizer.chat_template.items() >= (templates | {"rag": "{{ 1 }}"}).items()
    assert verdict(build.result, "training_set", "prompt_parity").total == 5
    assert (
        "| `default` | `big`, `same` |  |\n| `source_calls` | `calls` | `system_prompt` |"
        in card(build)
    )


def test_a_trainer_that_renders_gets_only_the_defaults_that_all_sources_share(project):
    sources = [
        {"path": project.write("a.jsonl", PAIRS), "system_prompt": "Only here."},
        {"path": project.write("b.jsonl", PAIRS[:1])},
    ]
    keys = {"chat_template": template_file(TONE), "template_arguments": {"tone": "dry"}}
    build = project.build(sources=sources, **keys)
    assert written(build) == '"dry"\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n'
    assert verdict(build.result, "training_set", "prompt_parity").status == "pass"


def test_grpo_and_verl_need_no_template_argument(project):
    keys = {"chat_template": template_file(TONE), "template_arguments": {"tone": "dry"}}
    keys |= {"system_prompt": "Count.", "exports": "verl"}
    build = project.build([{"question": "6 x 7?"}], {"format": "prompt"}, **keys)
    assert "chat_template_kwargs" not in "".join(snippets(build).values())
    text = saved(build).apply_chat_template(build.rows()[0]["prompt"], tokenize=False)
    assert (
        text == '"dry"\n<|im_start|>system\nCount.<|im_end|>\n<|im_start|>user\n6 x 7?<|im_end|>\n'
    )
    assert verdict(build.result, "training_set", "prompt_parity").status == "pass"


def test_the_stop_ids_are_saved_without_what_ends_only_reasoning(project):
    from transformers import GenerationConfig

    markers = ["<|end|>", "<|return|>", "<|call|>"]
    tokenizer = {"name": SMOLLM2, "special_tokens": {"additional_special_tokens": markers}}
    build = project.build([REASONED], tokenizer=tokenizer, chat_template=trl_template("gptoss"))
    stops = GenerationConfig.from_pretrained(build.folder / "tokenizer").eos_token_id
    assert set(map(build.tokenizer.id_to_token, stops)) == {"<|im_end|>", *markers[1:]}


def test_the_sample_has_a_rare_call_and_its_ids_are_the_builds(project):
    rows = [chat(f"Number {n}?", "Yes.") for n in range(60)] + [CALLS]
    build = project.build(rows, chat_template=trl_template("qwen2_5"), packing=True)
    prompts = read_lines(build.folder / "prompts.jsonl")
    assert [p["messages"][-1]["role"] for p in prompts if p["tools"]] == ["user", "tool"]
    for prompt in prompts:
        place = build.provenance[prompt["example"]]
        ids = build.rows()[place["index"]]["input_ids"][place["offset"] :]
        assert ids[: len(prompt["ids"] + prompt["answer"])] == prompt["ids"] + prompt["answer"]


def test_what_was_cut_from_a_row_is_not_in_the_sample(project):
    rows = [chat("Lost " * 60, "Gone.", "Kept?", "Yes."), CHATS[0]]
    keys = {"overlength": "truncate", "truncate": "drop_turns", "max_length": 60}
    build = project.build(rows, checks={"truncation_rate": {"fail": 1}}, **keys)
    assert [p["messages"] for p in read_lines(build.folder / "prompts.jsonl")] == [[user("Oil?")]]


def test_a_name_or_a_column_that_is_not_written_is_not_in_the_sample(project):
    def row(name):
        return {"messages": [user("Oil?") | {"name": name}, CHATS[0]["messages"][1]]}

    layout = PIECES | {"user": [{"text": "(known)\n", "when": "notes"}, *PIECES["user"]]}
    sources = [
        {"path": project.write("a.jsonl", [row("Unsaid") | {"notes": "Owes"}]), "layout": layout},
        {"path": project.write("b.jsonl", [row("Said")])},
    ]
    template = template_file(probing.chatml("{{ m.name }}{{ m.content }}"))
    build = project.build(sources=sources, chat_template=template)
    sample = (build.folder / "prompts.jsonl").read_text()
    assert [word for word in ("Unsaid", "Owes", "Said") if word in sample] == ["Said"]
    parity = verdict(build.result, "training_set", "prompt_parity")
    assert (parity.status, parity.total) == ("pass", 2)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30)
TEXTS = st.text() | st.text("{}%#'\"\\\r\n -")
VALUES = st.recursive(
    SCALARS | TEXTS, lambda v: st.lists(v) | st.dictionaries(TEXTS, v), max_leaves=5
)


@settings(max_examples=30)
@given(VALUES)
def test_any_value_stays_itself_in_a_template(value):
    template = f"{{% set value = {literal(value)} %}}{{{{ value | tojson }}}}"
    ((text,), _) = render_jinja_template([[user("Hi")]], chat_template=template)
    assert json.loads(text) == value


ASK = """
import transformers
found = [
    [
        transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
            question["messages"], chat_template=name, add_generation_prompt=True, return_dict=False
        )
        for question in questions
    ]
    for folder, name, questions in given
]
print(json.dumps([transformers.__version__, found]))
"""


def test_transformers_4_and_5_give_the_trained_ids(tmp_path, sentencepiece):
    recipes = [*RECIPES.values(), (CHATS, {"tokenizer": sentencepiece, "layout": "alpaca"})]
    given, expected = [], []
    for n, (rows, keys) in enumerate(recipes):
        build = Project(tmp_path / str(n)).build(rows, **keys)
        assert_parity(build, rows)
        given.append((build.folder / "tokenizer", None, questions(rows)))
        expected.append(trained_prompts(build))
    both = Project(tmp_path / "both")
    sources = [{"path": both.write("a.jsonl", CHATS)}, {"path": both.write("b.jsonl", CHATS[:1])}]
    build = both.build(sources=[sources[0], sources[1] | {"layout": "vicuna"}])
    given.append((build.folder / "tokenizer", "source_b", questions(CHATS[:1])))
    version, found = run_with("transformers4", ASK, given)
    assert version.startswith("4.57.")
    assert found == [*expected, trained_prompts(build, "b")]
