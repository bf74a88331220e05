import ast

import yaml
from markdown_it import MarkdownIt

from dataprep_tests.builds.samples import snippets
from dataprep_tests.support import Project, numbered_chats


def test_the_card_states_counts_rejects_and_the_trainers_that_fit(project):
    build = project.build(numbered_chats(5) * 2, dedup="exact", exports="parquet")
    card = (build.folder / "README.md").read_text(encoding="utf-8")
    assert "| `data` | `duplicate` | 5 |" in card
    assert "| `data` | `messages` | 1 | 10 | 0 | 5 |" in card
    assert "`exports/train.parquet`" in card
    assert "| Resize the embeddings | No |" in card
    assert {"axolotl", "LLaMA-Factory", "TRL SFTTrainer"} < set(snippets(build))
    packed = project.build(numbered_chats(5), packing=True)
    assert list(snippets(packed))[1:] == [
        "transformers Trainer",
        "TRL SFTTrainer",
        "Save and serve",
    ]


def test_the_card_lists_what_warned_and_nothing_else(project):
    build = project.build([*numbered_chats(30), {"messages": 1}])
    card = (build.folder / "README.md").read_text(encoding="utf-8")
    section = card.partition("## Checks")[2].partition("##")[0].strip().splitlines()
    assert section[2].startswith("| `data_conversations` | `rejected_rows` | 1 of 31 rows")
    assert section[3:] == ["", "No other check found a fault. `manifest.json` has each verdict."]


def test_a_path_stays_text_in_prose_and_in_snippets(tmp_path):
    build = Project(tmp_path / 'it\'s "<b>" ``` | #1: ø').build(numbered_chats(2))
    html = MarkdownIt().enable("table").render((build.folder / "README.md").read_text("utf-8"))
    assert "<b>" not in html
    found, path = snippets(build), str(build.folder)
    assert ast.parse(found["Load"]).body[2].value.value == path
    assert yaml.safe_load(found["axolotl"])["datasets"][0]["path"] == path
    assert yaml.safe_load(found["LLaMA-Factory"])["tokenized_path"] == path
