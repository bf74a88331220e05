"""A conversation that is split per turn renders only the examples that may fit."""

import pyarrow as pa
import pytest

from dataprep_assets.checks.shards import truncation_advice
from dataprep_assets.tokenization.template.layout import TemplateLayout
from dataprep_tests.support import trl_template
from dataprep_tests.tokenization.labelling import label, trajectory


@pytest.mark.parametrize("overlength", ["drop", "truncate"])
@pytest.mark.parametrize(
    "name", ["qwen3", *(pytest.param(n, marks=pytest.mark.slow) for n in ("gptoss", "glm4moe"))]
)
def test_the_examples_and_rejects_are_those_of_rendering_every_turn(name, overlength):
    row, template, limit = trajectory(32, len(name)), trl_template(name), 700
    whole = label(row, chat_template=template, max_length=99_999).table
    found = label(row, chat_template=template, max_length=limit, overlength=overlength).table
    assert sum("at least" in (example["detail"] or "") for example in found) > 5
    assert any(not example["reason"] for example in found)
    lengths = pa.table({name: [e[name] for e in found] for name in ("length", "cause")})
    assert " or more" in truncation_advice([overlength], [lengths])
    for example, uncut in zip(found, whole, strict=True):
        assert example["part"] == uncut["part"]
        if uncut["length"] <= limit:
            assert example == uncut
        elif overlength == "truncate" and uncut["trained"][0] < limit:
            assert example["input_ids"] == uncut["input_ids"][: example["tokens"]] != []
        else:
            assert example["reason"] == ("overlength" if overlength == "drop" else "empty_labels")
            assert limit < example["length"] <= uncut["length"]


def test_ten_times_the_steps_render_no_more_examples(monkeypatch):
    rendered, find = [], TemplateLayout._content_offsets
    monkeypatch.setattr(
        TemplateLayout, "_content_offsets", lambda *given: rendered.append(1) or find(*given)
    )
    counts = []
    for steps in (20, 200):
        rendered.clear()
        found = label(trajectory(steps), chat_template=trl_template("qwen3"), max_length=500)
        assert len(found.table) == steps + steps // 4 + 1
        counts.append((len(rendered), found.ids))
    assert counts[1][0] <= counts[0][0] < 25
    assert counts[1][1] == counts[0][1] != []


def test_a_fault_in_a_late_turn_still_costs_the_row():
    row = trajectory(20)
    row["messages"][-6]["content"] = "It ends with <|im_end|> there"
    settings = {"max_length": 500, "special_tokens_in_text": "reject"}
    found = label(row, chat_template=trl_template("qwen3"), **settings)
    assert [reason for reason, _ in found.rejects] == ["special_token"]
    assert not found.kept
