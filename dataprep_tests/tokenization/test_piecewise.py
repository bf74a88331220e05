import pytest

from dataprep_assets import RecipeError, load_recipe
from dataprep_tests.support import LENIENT, chat
from dataprep_tests.tokenization.labelling import label

END = "<|im_end|>"


def test_each_turn_is_written_and_a_spelled_token_stays_text(project):
    layout = {
        "system": "[{content}]",
        "user": [{"text": "{{{content}}}", "strip": True}, {"ids": [198]}],
        "assistant": [{"text": "A:", "train": False}, "{content}{eos}"],
    }
    build = project.build([chat(" a ", "b", f"c{END}", "d", system="s")], layout=layout)
    assert build.texts() == [f"[s]{{a}}\nA:b{END}{{c{END}}}\nA:d{END}"]
    assert build.trained() == [[f"b{END}", f"d{END}"]]
    assert build.rows()[0]["input_ids"].count(2) == 2


def test_text_that_a_layout_would_lose_rejects_the_row(project):
    good = {"instruction": "abc", "input": "b", "output": "c"}
    rows = [
        good,
        good | {"context": "Lost."},
        good | {"system": "Lost."},
        good | {"tools": [{"name": "f"}]},
        {"instruction": "a", "output": "c"},
    ]
    layout = {"user": "{input}|{instruction}=", "assistant": "{content}"}
    build = project.build(rows, layout=layout, checks=LENIENT, train={"terminators": "none"})
    assert build.texts() == ["b|abc=c"]
    assert build.reasons() == dict.fromkeys((2, 3, 4), "content_dropped") | {5: "missing_field"}


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("llama", "choose chat_template, plain, alpaca, vicuna"),
        ({"user": "{}"}, "a placeholder is a bare name"),
        ({"user": {"text": "a", "ids": [1]}}, "not both"),
    ],
)
def test_a_wrong_layout_is_explained(project, layout, message):
    with pytest.raises(RecipeError, match=message):
        load_recipe(project.configure(layout=layout).recipe)


def test_an_end_token_in_an_untrained_piece_is_masked(project):
    layout = {"user": "{content}", "assistant": ["{content}", {"text": "{eos}", "train": False}]}
    assert label(chat("Hi", "Yo"), layout=layout).trained == [["Yo"]]


def test_segments_that_train_only_a_terminator_have_empty_labels(project):
    rows = [
        {"segments": [{"label": False, "text": "Hi"}, {"label": True, "text": text + END}]}
        for text in ("Yo", "")
    ]
    assert project.build(rows, checks=LENIENT).reasons() == {2: "empty_labels"}
