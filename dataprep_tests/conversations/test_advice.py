"""Advice is tried before it is given, so following it settles what was refused."""

import random

import pytest
import yaml

from dataprep_assets.conversations.detection.unfit_rows import advice_for
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.source import Source
from dataprep_tests.conversations.reading import read
from dataprep_tests.conversations.test_shapes import STOPPED
from dataprep_tests.support import chat
from dataprep_tests.tokenization.labelling import TOOLS, assistant, user

MESSAGES = chat("Hi", "Yo")["messages"]


def advised(*rows):
    """The message for rows that fit no format, and the settings in it."""
    records = [{fold(name): value for name, value in row.items()} for row in rows]
    message, lines = advice_for(records, Source(path="data.jsonl"))
    return "\n".join(message), [yaml.safe_load(line) for line in lines]


@pytest.mark.parametrize(
    "row",
    [
        {"id": 1, "title": "Greeting", "asked": "Hi", "reply": "Yo"},
        {"method": "POST", "body": {"in": MESSAGES[:1], "out": [{"message": MESSAGES[1]}]}},
        {"dialog": [{"who": "client", "says": "Hi"}, {"who": "agent", "says": "Yo"}]},
        {"dialog": [{"who": "A", "text": "Hi"}, {"who": "B", "text": "Yo"}]},
        {"log": "Human: Hi\n\nAssistant: Yo"},
        {"input_text": "Hi", "gold": {"answers": ["Yo"]}},
        {"questions": ["Hi"], "answers": ["Yo"]},
    ],
)
def test_the_advised_mapping_reads_the_rows_as_it_shows(row):
    message, (settings,) = advised(row)
    assert "user: 'Hi'\n  assistant: 'Yo'" in message
    assert read(row, **settings).said == [["user: Hi", "assistant: Yo"]]


@pytest.mark.parametrize("prompt", ["Make 7.", [user("Make 7.")]])
def test_prompts_alone_are_advised_as_such(prompt):
    row = {"prompt": prompt, "reward_model": {"ground_truth": "3+4"}}
    assert advised(row)[1] == [{"format": "prompt"}]


def test_a_prompt_with_many_answers_is_no_class():
    facts = "name[The Mill], area[riverside], eatType[pub]"
    rows = [{"mr": facts, "ref": f"It is pub {n} by the river."} for n in range(6)]
    assert advised(*rows)[1] == [{"columns": {"prompt": "mr", "answer": "ref"}}]


def test_a_long_text_beside_tags_is_a_document():
    row = {"content": "The mill is old. " * 20, "author": "Ann", "city": "Oslo"}
    assert advised(row)[1] == [{"columns": {"text": "content"}}]


def test_a_customer_is_the_user_whoever_speaks_first():
    turns = [("rep", "Hello."), ("customer", "Hi"), ("rep", "Yo")]
    (settings,) = advised({"dialog": [{"who": who, "says": says} for who, says in turns]})[1]
    assert settings["roles"] == {"customer": "user", "rep": "assistant"}


@pytest.mark.parametrize(
    "rows",
    [
        [{"custom_id": "r1", "method": "POST", "url": "/v1/embeddings"}],
        [{"title": "Mill", "context": "Built in 1820.", "question": "When?", "spans": [[9, 13]]}],
        [STOPPED["PKU-SafeRLHF"]],
        [STOPPED["SHP"]],
        [{"prompt": "1+2?", "response_a": "9", "response_b": "3", "winner": "b"}],
        [{"asked": "Why is that?", "take1": "So it is.", "take2": "No idea.", "pick": 2}],
        [{"prompt": "1+2?", "responses": [{"text": "9", "score": 0}, {"text": "3", "score": 5}]}],
        [{"prompt": "1+2?", "completions": ["Add them.", "It is 9."], "labels": [True, False]}],
        [{"prompt": "1+2?", "completions": ["It is 9."], "labels": [False]}],
        [{"text": "A fine film.", "label": 1}],
        [{"premise": "It rains.", "hypothesis": "It is wet.", "label": 2}],
        [{"said": f"Where is parcel {n}?", "zorp": ("late", "lost")[n % 2]} for n in range(6)],
        [{"subject": "Late.", "body": "Where is it?", "resolution": "Sent.", "notes": "Angry."}],
        [
            {
                "question": "Who won?",
                "table": {"header": ["Year", "Winner"]},
                "sql": "SELECT a FROM b",
            }
        ],
        [{"first": "user", "second": "assistant"}],
    ],
)
def test_scored_answers_steps_and_classes_get_a_transform_and_no_mapping(rows):
    message, settings = advised(*rows)
    assert settings == []
    assert all(f"`{fold(name)}`" in message for name in rows[0])
    assert "def reshape(row):" in message


def test_a_transform_that_is_pasted_unfinished_trains_nothing(project):
    row = {"text": "A fine film.", "label": 1}
    project.write("reshaping.py", advised(row)[0].partition("recipe:\n")[2].strip())
    result = project.configure([row], {"transform": "reshaping:reshape"}).run()
    assert not result.published


def test_merging_is_advised_only_where_it_works():
    repeated = [user("a"), user("b"), assistant("c")]
    assert "merge_repeated_roles" in read({"messages": repeated}).results[0].detail
    assert not read({"messages": repeated}, merge_repeated_roles=True).stopped
    flagged = [*repeated, assistant("d", weight=0)]
    assert "merge_repeated_roles" not in read({"messages": flagged}).results[0].detail


NAMES = """zorp source passage_en context question answer output response2 reply solution label
    reward score mask weight loss_mask is_test subset tools history system_text options text
    messages dialog rejected meta""".split()  # noqa: SIM905
VALUES = [
    lambda n: f"The mill number {n} grinds rye.",
    lambda n: f"Which mill is number {n}?",
    lambda n: n % 2,
    lambda n: n - 1.5,
    lambda n: ("train", "test")[n % 2],
    lambda n: f"id-{n}",
    lambda n: [n % 2, 1],
    lambda n: [f"First of {n}.", f"Second of {n}."],
    lambda n: chat(f"Earlier {n}?", "Quite.")["messages"],
    lambda n: {"text": f"Inner text {n}.", "ok": n > 0},
    lambda n: TOOLS,
]
BASES = [
    lambda n: {},
    lambda n: {"question": f"Why {n}?", "answer": f"Since {n}."},
    lambda n: chat(f"A {n}?", "B.", "C?", f"D {n}."),
    lambda n: {"messages": [user(f"A {n}?"), assistant("B.", zorp=n > 1)]},
    lambda n: {"text": f"Document {n}."},
    lambda n: {"prompt": f"Why {n}?", "chosen": "So.", "rejected": "No."},
]


def test_following_any_advice_never_leads_to_the_same_refusal():
    rng, followed = random.Random(25), 0
    for _ in range(300):
        base = rng.choice(BASES)
        columns = {name: rng.choice(VALUES) for name in rng.sample(NAMES, rng.randint(1, 3))}
        rows = [{k: make(n) for k, make in columns.items()} | base(n) for n in range(4)]
        before = read(*rows)
        if before.format is None:
            for settings in advised(*rows)[1]:
                assert not read(*rows, **settings).stopped, (rows, settings)
                followed += 1
        for line, about in before.offers:
            after = read(*rows, **yaml.safe_load(line))
            assert after.format and not about & set(after.asked), (rows, line)
            followed += 1
    assert followed > 200
