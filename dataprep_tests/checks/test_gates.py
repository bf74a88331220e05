"""Each check is seen to fail, alone, and `latest` stays where it was."""

import pytest

from dataprep_assets import load_recipe
from dataprep_assets.pipeline.graph import assets_of
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_tests.support import LENIENT, chat, dataprep, numbered_chats, read_lines, verdict

pytestmark = pytest.mark.slow

GOOD, LONG, BLANK = numbered_chats(20), chat("Why? " * 99, "So."), chat("Why?", "")


def failing(project):
    before, result = (project.output / "latest").readlink(), project.run()
    assert not result.published and (project.output / "latest").readlink() == before
    return {f"{v.asset} {v.check}" for v in result.verdicts if v.status == "fail"}


@pytest.mark.parametrize(
    ("rows", "settings", "expected"),
    [
        (GOOD, {"source": {"name": "data", "path": "gone.jsonl"}}, "data_source readable"),
        ([], {}, "data_conversations rejected_rows"),
        ([*GOOD, 1, 2], {}, "data_conversations rejected_rows"),
        ([{"messages": 1}], {"checks": LENIENT}, "data_conversations rejected_rows"),
        ([*GOOD, LONG], {"max_length": 99, "overlength": "fail"}, "data_tokens truncation_rate"),
        (GOOD, {"max_length": 8, "checks": LENIENT}, "data_tokens truncation_rate"),
        ([*GOOD, BLANK, BLANK], {}, "data_tokens empty_labels"),
        ([BLANK], {"checks": LENIENT}, "data_tokens empty_labels"),
        (GOOD[:9], {}, "training_set drift"),
    ],
)
def test_the_failing_check_is_the_cause(project, rows, settings, expected):
    project.build(GOOD)
    assert failing(project.configure(rows, **settings)) == {expected}


def test_a_rate_at_its_threshold_passes(project):
    found = verdict(project.build([*GOOD[1:], BLANK]).result, "data_tokens", "empty_labels")
    assert (found.status, found.per_file) == ("warn", {"data.jsonl": 0.05})


def test_contamination_blocks_and_reports_its_rejects(project):
    project.build(GOOD[:2])
    rows = [chat(" ".join(f"word{n}" for n in range(20)), "Yes."), GOOD[0]]
    project.write("eval.jsonl", rows[:1])
    project.configure(rows, decontaminate="eval.jsonl")
    assert failing(project) == {"training_set contamination_rate"}
    rejects = read_lines(project.run().report / "rejected.jsonl")
    assert [(entry["row"], entry["reason"]) for entry in rejects] == [(1, "contaminated")]


@pytest.mark.parametrize("cut", [True, False])
@pytest.mark.parametrize("asset", ["data_conversations", "data_tokens", "training_set"])
def test_damage_fails_its_check_and_is_mended_by_one_run(project, asset, cut):
    build = project.build(GOOD)
    path = next(build.folder.glob("train/*.arrow"))
    if asset != "training_set":
        (record,) = read_lines(next(project.folder.rglob(f"assets/{asset}.json")))
        path = next(project.folder.rglob(record["outputs"][0]["shards"][0]["name"]))
    whole = path.read_bytes()
    schema_only = whole[: 8 + int.from_bytes(whole[4:8], "little")]
    path.write_bytes(schema_only if cut else whole[:-30] + bytes([whole[-30] ^ 1]) + whole[-29:])
    recipe = load_recipe(project.recipe)
    with Pipeline(recipe, 1) as pipeline:
        verdicts = pipeline.check(next(each for each in assets_of(recipe) if each.key == asset))
    assert {v.check for v in verdicts if v.status == "fail"} == {"arrow_validity"}
    assert project.build().folder == build.folder and path.read_bytes() == whole


def test_only_what_changed_is_tokenized(project, tmp_path_factory):
    clean = type(project)(tmp_path_factory.mktemp("clean"))
    for each in (project, clean):
        each.write("other.jsonl", GOOD[:3])
        each.configure(GOOD, sources=["data.jsonl", "other.jsonl"])
    assert project.build().result.rows_tokenized == {"data": 20, "other": 3}
    again = project.build().result
    assert again.unchanged and again.rows_tokenized == {"data": 0, "other": 0}
    for each in (project, clean):
        each.write("data.jsonl", numbered_chats(25))
    grown = project.build().result
    assert grown.rows_tokenized == {"data": 5, "other": 0}
    assert grown.build_id == clean.build().result.build_id


def test_a_blocked_command_exits_with_1(project):
    build = project.build(GOOD)
    assert dataprep("run", cwd=project.configure(max_length=8).folder).returncode == 1
    assert (project.output / "latest").resolve() == build.folder
