"""`why`, `diff`, `gc`, `pin` and `inspect`, through the command line in this process."""

import json

import pyarrow as pa
import pytest
from typer.testing import CliRunner

from dataprep_assets import load_recipe
from dataprep_assets.cli import app
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_tests.support import LENIENT, SMOLLM2, chat, numbered_chats, reference_tokenizer

pytestmark = pytest.mark.slow


@pytest.fixture
def ask(project, monkeypatch):
    monkeypatch.chdir(project.folder)

    def ask(*words):
        assert CliRunner().invoke(app, [*words, "--help"]).exit_code == 0
        found = CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False).stdout
        assert CliRunner().invoke(app, words, catch_exceptions=False).stdout
        return json.loads(found)

    return ask


def test_why_knows_every_kind_of_line(project, ask):
    project.write("a.csv", 'question,answer\nOne?,"1\n\nend"\n\nTwo?,\nThree?,3\n')
    project.build(source={"path": "a.csv", "limit": 2}, checks=LENIENT)
    fates = [ask("why", f"a.csv:{row}")["fates"][0]["fate"] for row in range(1, 9)]
    assert fates == ["skipped", "kept", "kept", "kept", "skipped", "rejected", "unread", "absent"]
    assert not project.configure(source={"path": "a.csv"}).run().published
    assert [ask("why", f"a.csv:{n}")["fates"][0]["fate"] for n in (6, 7)] == ["rejected", "held"]


def test_diff_names_inputs_settings_and_counts(project, ask):
    project.build(numbered_chats(4))
    project.build(numbered_chats(6), overlength="truncate")
    found = ask("diff")
    assert [change["name"] for change in found["changes"]] == ["data.jsonl", "overlength"]
    assert found["total"]["rows_kept"] == {"before": 4, "after": 6}


@pytest.mark.parametrize("packing", [False, True])
def test_diff_finds_what_the_net_counts_hide(project, ask, packing):
    a, b, c = numbered_chats(3)
    project.build([a, b, c, c])
    project.build([chat("Which colour?", "A dark shade of green."), c, b, b], packing=packing)
    found = ask("diff")

    def trained(*answers):
        return sum(len(reference_tokenizer(SMOLLM2).encode(text)) + 1 for text in answers)

    assert found["total"]["rows_kept"] == {"before": 4, "after": 4}
    assert [(s["first"], s["trained_tokens"]) for s in found["gained"] + found["lost"]] == [
        (["data.jsonl:1", "data.jsonl:4"], trained("A dark shade of green.", "It is 2.")),
        (["data.jsonl:1", "data.jsonl:4"], trained("It is 1.", "It is 3.")),
    ]


def test_diff_compares_preference_rows_as_text(project, ask):
    pairs = [{"prompt": f"Pick {n}.", "chosen": "Yes.", "rejected": "No."} for n in range(3)]
    project.build(pairs[:2])
    project.build(pairs[1:])
    found = ask("diff")
    assert [s["first"] for s in found["gained"] + found["lost"]] == [
        ["data.jsonl:2"],
        ["data.jsonl:1"],
    ]


def test_gc_spares_pins_foreign_files_and_what_a_run_needs(project, ask):
    a, b, c, d = (project.build(numbered_chats(3, n)).folder for n in range(4))
    assert CliRunner().invoke(app, ["pin", a.name[:8]]).exit_code == 0
    (b / "train" / "cache.arrow").write_text("a trainer's")
    (a.parent / "mine").mkdir()
    assert ask("gc", "--keep", "1", "--dry-run")["builds_removed"] == [c.name, b.name]
    with Pipeline(load_recipe(project.recipe), 1):
        assert ask("gc", "--keep", "9")["run_is_live"] and c.exists()
    assert ask("gc", "--keep", "1")["cache_files_removed"]
    assert {path.name for path in a.parent.iterdir()} == {a.name, b.name, d.name, "mine"}
    assert [path.name for path in b.rglob("*.*")] == ["cache.arrow"]
    assert project.build().result.rows_tokenized == {"data": 0}


def test_inspect_audits_our_packs_and_another_tools_stream(project, ask):
    build = project.build(numbered_chats(5), packing=True)
    ours = ask("inspect", str(build.folder))
    assert not ours["problems"] and ours["tokens"]["examples"] == 5
    assert not any(fault["examples"] for fault in ours["tokens"]["faults"].values())
    word, half = (build.tokenizer.token_to_id(token) for token in ("a", "ã"))
    ids = [[1, word, 2], [1, 1, word, 2], [1, word, 2], [1, half, 2]]
    table = pa.table({"input_ids": ids, "labels": [[-1] * 3, ids[1], [-100, word, -100], ids[3]]})
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    project.write("cut.arrow", sink.getvalue().to_pybytes()[:-8])
    theirs = ask("inspect", "cut.arrow", "--tokenizer", str(build.folder / "tokenizer"))
    assert theirs["container"] == "Arrow stream" and "end marker" in theirs["problems"][0]
    assert {k: v["first"] for k, v in theirs["tokens"]["faults"].items() if v["examples"]} == {
        name: [f"cut.arrow[{n}]"]
        for n, name in enumerate(
            ["empty_labels", "doubled_bos", "untrained_terminators", "broken_characters"]
        )
    }
