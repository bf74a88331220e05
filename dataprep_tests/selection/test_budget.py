from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataprep_assets import RecipeError, load_recipe
from dataprep_assets.recipe.model import Budget
from dataprep_assets.selection.budget import cut_to_budget
from dataprep_tests.support import chat, numbered_chats, read_lines

EXAMPLES = st.lists(
    st.tuples(st.integers(0, 3), st.integers(1, 3), st.integers(1, 40), st.integers(0, 40)),
    min_size=1,
    max_size=60,
)
"""Each with its source, its copies, and its trained and other tokens."""
UNITS = ["rows", "tokens", "trained_tokens"]


@given(EXAMPLES, st.sampled_from(UNITS), st.sampled_from(UNITS[::2]), st.data())
def test_budgets_nest_fit_and_keep_the_shares(examples, unit, mix_by, data):
    source, copies, trained, other = np.array(sorted(examples)).T
    sizes = {"rows": np.ones_like(copies), "tokens": trained + other, "trained_tokens": trained}
    pool = SimpleNamespace(
        recipe=SimpleNamespace(mix_by=mix_by),
        remove=lambda *_: None,
        source=source,
        tokens=sizes["tokens"],
        trained=trained,
    )
    keys = np.array(data.draw(st.permutations(range(len(copies)))), np.uint64)
    longest, whole = int(sizes[unit].max()), int(sizes[unit] @ copies)
    limits = sorted(data.draw(st.lists(st.integers(longest, whole), min_size=2, max_size=4)))
    smaller = np.zeros_like(copies)
    for limit in limits:
        kept = cut_to_budget(pool, copies, keys, Budget(**{unit: limit}))
        assert (smaller <= kept).all() and (kept <= copies).all()
        assert limit - longest < sizes[unit] @ kept <= limit
        # One fraction of every source, to within half of its heaviest example.
        weights, lows, highs = sizes[mix_by], [], []
        for own in (source == number for number in set(source)):
            taken, total, slack = (
                weights[own] @ kept[own],
                weights[own] @ copies[own],
                weights[own].max() / 2,
            )
            lows.append((taken - slack) / total)
            highs.append((taken + slack) / total)
        assert max(lows) <= min(highs) + 1e-9
        smaller = kept


def test_a_budget_sizes_the_written_split_and_leaves_validation_alone(project):
    project.write("a.jsonl", [chat(f"A{n}", "one") for n in range(90)])
    project.write("b.jsonl", [chat(f"B{n}", "one two three") for n in range(90)])
    project.write("held.jsonl", numbered_chats(7))
    sources = [
        {"path": "a.jsonl", "share": 0.25},
        "b.jsonl",
        {"path": "held.jsonl", "split": "validation"},
    ]
    build = project.build(sources=sources, mix_by="trained_tokens", budget={"trained_tokens": 81})
    assert sum(label != -100 for row in build.rows() for label in row["labels"]) == 80
    # An answer of `a` trains 2 tokens, and one of `b` trains 4.
    assert Counter(p["source"] for p in build.provenance) == {"a": 10, "b": 15, "held": 7}
    assert {r["reason"] for r in build.rejects} == {"capped"}


def test_a_budget_takes_each_row_once_before_any_twice(project):
    build = project.build(numbered_chats(10), {"repeat": 3}, budget={"rows": 14})
    assert Counter(Counter(p["row"] for p in build.provenance).values()) == {1: 6, 2: 4}


def test_a_budget_may_end_inside_a_long_document(project):
    build = project.build([{"text": "and so on " * 99}], max_length=16, budget={"tokens": 70})
    assert [p["part"] for p in build.examples()] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("budget", "error"),
    [({"rows": 11}, "most that is possible is 10."), ({"tokens": 3}, "holds no example")],
)
def test_a_budget_that_cannot_be_met_stops_the_run(project, budget, error):
    rows = numbered_chats(10) + numbered_chats(1)
    result = project.configure(rows, budget=budget, dedup="exact").run()
    assert not result.published
    assert error in result.errors[0]
    assert [r["reason"] for r in read_lines(result.report / "rejected.jsonl")] == ["duplicate"]


@pytest.mark.parametrize("budget", [{}, {"rows": 1, "tokens": 9}, {"rows": 0}, 500, {"row": 1}])
def test_a_budget_has_one_unit(project, budget):
    with pytest.raises(RecipeError, match="budget"):
        load_recipe(project.configure(budget=budget).recipe)
