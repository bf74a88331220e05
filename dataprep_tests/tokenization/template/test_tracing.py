"""A row that is not rendered gets what transformers writes, whatever its template asks of it."""

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from dataprep_assets.tokenization.template import fast_path
from dataprep_tests.tokenization.labelling import (
    TOOLS,
    assistant,
    calling,
    label,
    template_file,
    user,
)

TEMPLATE = (
    "{% macro quoted(text) %}({{ text }}){% endmacro %}"
    "{% for t in tools or [] %}{{ t | tojson }}OF_TOOL{% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% if m.role == 'user' %}{% set q = m.content %}OF_TEXT{% endif %}"
    "{% for c in m.tool_calls or [] %}{% set a = c.function.arguments %}"
    "{{ c.function.name }}{{ a | tojson }}OF_CALL{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
QUESTIONS = [
    "Hm",
    "Lima",
    "To Lima?",
    "lima",
    "L",
    "ma",
    'a "b" <é> \\',
    "a\nb",
    "7",
    "So far " * 9,
]


def mark(condition):
    return f"{{% if {condition} %}}!{{% endif %}}"


SEARCHES = [
    *map(mark, ("q == 'Lima'", "'Lima' != q", "'Lima' in q", "'\\n' not in q", "q == ''")),
    *map(mark, ("q.startswith(('Li', 'To'))", "q.endswith('?')", "'Lima' in quoted(q)")),
    *map(mark, ("m.get('content') == 'Lima'", "'content' in m", "q is string and q")),
    mark("messages | selectattr('role', 'eq', 'user') | map(attribute='content') | first == 'L'"),
    "{{ q.split('?')[0] }}",
    "{{ q | replace('Lima', 'Oslo') | trim }}",
    "{% set ns = namespace(q=q) %}{{ ns.q.replace('\\n', ' ') }}",
    "{% set said %} {{ q }} {% endset %}{{ said.strip() + said }}",
]
UNTRACEABLE = [
    *map(mark, ("q | length > 20", "q[0] == 'L'", "q[:2] == 'Li'", "q > 'a'", "'A' < q < 'M'")),
    *map(mark, ("q in 'Lima'", "q in ['Lima']", "'Lima' in [q]", "[q] == ['Lima']", "q.isdigit()")),
    *map(mark, ("q is eq 'Lima'", "q is lower", "q | int", "{'Lima': 1}[q]", "{q: 1}['Lima']")),
    *map(mark, ("{'Lima': 1}.get(q)", "[q].count('Lima')", "'Lima' in m.values()", "'Z' in q")),
    *map(mark, ("'Lima' in 'Li' ~ q", "'Lima' in q + 'ima'", "'aL' in q ~ q", "q.find('a') > 2")),
    *map(mark, ("q.startswith('i', 1)", "messages | selectattr('content', 'eq', 'Lima') | list")),
    *map(mark, ("messages | map(attribute='content.0') | first == 'L'", "q.split()[1:]")),
    *map(mark, ("q | float > 0", "namespace([[q, 1]]).Lima")),
    mark("m == {'role': 'user', 'content': 'Lima'}"),
    *("{{ q | tojson }}", "{{ [q] }}", "{{ '' ~ [q] }}", "{{ [q] | string }}", "{{ q | e }}"),
    *("{{ '' | safe + q }}", "{{ q[:20] }}", "{{ '%.20s' % q }}", "{{ '{:.20}'.format(q) }}"),
    *("{{ q.format() }}", "{{ q.strip('?') }}", "{{ q | trim('?') }}", "{{ q | indent }}"),
    "{{ q | truncate(20) }}",
    "{{ q | replace(old='Lima', new='Oslo') }}",
    "{% filter truncate(20) %}{{ q }}{% endfilter %}",
    "{% autoescape true %}{{ q }}{% endautoescape %}",
    "{% for letter in q %}" + mark("letter == '?'") + "{% endfor %}",
]


@pytest.fixture(autouse=True)
def _every_outline_is_traced(monkeypatch):
    monkeypatch.setattr(fast_path, "RECURRING", 1)


def is_traced(rows, **places):
    """Whether the first row is, once all are seen to have transformers' text."""
    source = TEMPLATE
    for name in ("OF_TEXT", "OF_CALL", "OF_TOOL"):
        source = source.replace(name, places.get(name, ""))
    found = label(*rows, chat_template=template_file(source))
    expected = [
        render_jinja_template([row["messages"]], row.get("tools"), chat_template=source)[0][0]
        for row in rows
    ]
    assert len(found.kept) > len(rows) // 2
    assert found.texts == [expected[example["row"] - 1] for example in found.kept]
    _, first = found.conversations[0]
    return bool(found.labeller.layout_for(first).fast_path.traced(first))


@pytest.mark.parametrize(
    "piece",
    [
        pytest.param(piece, marks=[pytest.mark.slow] * bool(number % 12))
        for number, piece in enumerate(SEARCHES + UNTRACEABLE)
    ],
)
def test_a_template_that_reacts_to_a_text(piece):
    rows = [{"messages": [user(question), assistant("A")]} for question in QUESTIONS]
    assert is_traced(rows, OF_TEXT=piece) == (piece in SEARCHES)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "piece"),
    [
        ("OF_CALL", ""),
        *(("OF_CALL", mark(asked)) for asked in ("a", "a.town", "'town' in a", "a == {}")),
        *(("OF_CALL", piece) for piece in ("{{ a }}", "{{ a | tojson(sort_keys=true) }}")),
        ("OF_CALL", "{{ a | tojson(true) }}"),
        ("OF_CALL", mark("a | length > 1")),
        ("OF_TOOL", mark("t.function.strict")),
    ],
)
def test_a_template_that_looks_into_a_call_or_a_tool(place, piece):
    strict = {"type": "function", "function": TOOLS[0]["function"] | {"strict": True}}
    rows = [
        {"messages": [user("Q"), calling(arguments, content="Wait")], "tools": tools}
        for arguments in ({"a": 1}, {}, {"town": "Tromsø", "at": 1})
        for tools in (TOOLS, [strict])
    ]
    assert is_traced(rows, **{place: piece}) == (not piece)
