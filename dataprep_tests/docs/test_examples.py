"""A row that a reference page shows gives the text that the page says."""

import json
import re

import pytest
import yaml

from dataprep_tests.docs.pages import blocks, inlines
from dataprep_tests.support import ROOT

pytestmark = pytest.mark.slow


def quoted(page, start):
    """The page's one block or code span that starts so."""
    page = ROOT / "docs" / page
    tokens = (t for t in (*blocks(page), *inlines(page)) if t.type in ("fence", "code_inline"))
    (text,) = {token.content for token in tokens if token.content.startswith(start)}
    return text


def marked(build):
    """The one example's text, with brackets around what is trained."""
    (example,) = build.examples()
    pairs = zip(example["input_ids"], example["labels"], strict=True)
    texts = (build.decode([i]) if label == -100 else f"⟦{build.decode([i])}⟧" for i, label in pairs)
    return "".join(texts).replace("⟧⟦", "")


@pytest.mark.parametrize(
    ("row", "prompt", "answer"),
    [
        ('{"instruction"', "Translate to", "Bonjour"),
        ('{"question": "Which', "Which is a metal", "B"),
    ],
)
def test_a_format_gives_its_prompt_and_answer(project, row, prompt, answer):
    build = project.build([json.loads(quoted("formats.md", row))], chat_template="chatml")
    prompt = quoted("formats.md", prompt).replace("\\n", "\n")
    assert re.findall("user\n(.*?)<|⟦(.*?)<", marked(build), re.DOTALL) == [
        (prompt, ""),
        ("", answer),
    ]


def test_a_chat_is_labelled_as_shown(project):
    build = project.build([json.loads(quoted("labels.md", '{"messages"'))])
    shown = quoted("labels.md", "$ dataprep show").partition("…\n")[2]
    assert marked(build).endswith(shown)


def test_the_layout_writes_its_row_as_shown(project):
    settings = yaml.safe_load(quoted("labels.md", "layout:\n"))
    build = project.build([json.loads(quoted("labels.md", '{"topic"'))], **settings)
    assert marked(build) == quoted("labels.md", "Topic:").replace("\\n", "\n")


def test_a_row_becomes_the_prompt_that_is_shown(project):
    row = json.loads(quoted("trainers.md", '{"question"'))
    build = project.build([row], {"format": "prompt", "keep_columns": "answer"})
    assert build.rows() == [json.loads(quoted("trainers.md", '{"prompt": ['))]
