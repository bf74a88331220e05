"""The samples that the UI shows of a source's tokens."""

import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dataprep_assets import load_recipe
from dataprep_assets.pipeline.metadata.samples import SampledExample, marked_samples
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.stages import TOKENS
from dataprep_assets.tokenization.decoding import Segment


def fenced(markdown):
    blocks = MarkdownIt().parse(markdown)
    assert [b.type for b in blocks] == ["paragraph_open", "inline", "paragraph_close", "fence"]
    return blocks[-1].content.split("\n")[:-1]


def lines_of(*texts, position="a:1"):
    runs = [Segment(text, n % 2 == 1) for n, text in enumerate(texts)]
    return fenced(marked_samples([SampledExample(position, runs)]))[1:]


PIECES = st.sampled_from(["\n", "\t", " ", "```", "word ", "富士山" * 9, "🗻", "x" * 50])


@given(st.lists(st.lists(PIECES, min_size=1, max_size=12).map("".join), min_size=1, max_size=4))
@example(["Go.\n", "Steps:\n\n\n1.\tMix   well \n```py\n    x = 1\n```", "\n"])
@example(["富士山の高さは三七七六メートルです。" * 30])
def test_the_lines_spell_the_text_and_fit_the_dialog(texts):
    lines = lines_of(*texts)
    spelled = "".join("\n" * (line[1] != "↳") + line[2:].replace("↵", "") for line in lines)
    assert spelled[1:] == "".join(texts).removesuffix("\n")
    trained = "".join(line[2:].replace("↵", "") for line in lines if line[0] == "+")
    assert trained == "".join(texts[1::2]).replace("\n", "")
    for line in lines:
        assert sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line.expandtabs()) <= 90


@given(st.lists(st.text("`~\n\r ![]()<>#a\u2028", max_size=20), min_size=2, max_size=4))
def test_no_text_leaves_the_fence(texts):
    assert all(line[0] in "+ " for line in lines_of(*texts[1:], position=texts[0]))


def test_what_is_left_out_or_cannot_be_seen_is_named():
    assert lines_of(*["Q\n", "A\n"] * 8) == ["  Q", "+ A"] * 8
    assert lines_of(*["Q\n", "A\n"] * 14)[-2:] == ["+ A", "@@ 2 more trained turns, not shown @@"]
    assert "[… 800 characters not shown …]" in "".join(
        line[2:] for line in lines_of("ab " * 666 + "ab")
    )
    assert lines_of("a\r\n\x1b[0m") == ["  a\\r", "  \\x1b[0m"]


@pytest.mark.parametrize(
    ("row", "title", "end"),
    [
        (
            {"chosen": "Hello.", "rejected": "Go\n\naway."},
            "with the chosen answer",
            [
                "@@ 'data.jsonl:1', the rejected answer, without the template @@",
                "- Go",
                "- ",
                "- away.",
            ],
        ),
        ({"completion": "Hello.", "label": False}, "labelled undesirable", []),
    ],
)
def test_preference_data_says_which_side_is_shown(project, row, title, end):
    project.configure([{"prompt": "Hi"} | row]).run()
    with Pipeline(load_recipe(project.recipe), 1) as pipeline:
        shown = TOKENS.metadata(pipeline.of(""), "data", pipeline.current(TOKENS.of("data")))
    lines = fenced(shown["samples"].text)
    assert lines[0] == f"@@ 'data.jsonl:1', {title} @@"
    assert "+ Hello.<|im_end|>" in lines and lines[len(lines) - len(end) :] == end
