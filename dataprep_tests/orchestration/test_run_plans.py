"""`dataprep run` launches what is due, and leaves the UI showing all that is on disk."""

import os
import shutil

import dagster as dg
import pytest

from dataprep_assets import build_definitions, run
from dataprep_tests.orchestration.launching import key, launch, unsynced_assets
from dataprep_tests.support import Project, chat, numbered_chats

pytestmark = pytest.mark.slow

SOURCES = [{"path": "a.jsonl"}, {"path": "b.jsonl"}]
LENIENT = {"empty_labels": {"fail": 1}}


def branch(name):
    return {f"{name}_{stage}" for stage in ("source", "conversations", "annotations", "tokens")}


@pytest.fixture
def two(project, instance):
    """A quarter of `b` has nothing to train on, which only warns."""
    project.write("a.jsonl", numbered_chats(3))
    project.write("b.jsonl", [*numbered_chats(3, start=3), chat("Hello?", "")])
    return project.configure(sources=SOURCES, checks=LENIENT)


def recorded(instance, result):
    kind = dg.DagsterEventType.ASSET_MATERIALIZATION
    records = instance.get_records_for_run(result.run_id, of_type=kind).records
    return {record.asset_key.path[-1] for record in records}


def again(project, instance, workers=1):
    """What a run records besides the training set. The UI must then be whole and in sync."""
    result = run(project.recipe, workers=workers)
    assert result.published and unsynced_assets(project, instance) == set()
    checks = build_definitions(project.recipe).resolve_asset_graph().asset_check_keys
    verdicts = {dg.AssetCheckKey(key(v.asset), v.check): v for v in result.verdicts}
    assert {check.name for check in checks - set(verdicts)} <= {
        "length_bias",
        "recipe",
        "tiny_images",
        "unusable_exchanges",
    }
    for check, verdict in verdicts.items():
        shown = instance.get_latest_asset_check_evaluation_record(check).evaluation
        (made,) = instance.fetch_materializations(check.asset_key, limit=1).records
        assert shown.target_materialization_data.storage_id == made.storage_id
        assert shown.passed == (verdict.status == "pass")
        assert shown.metadata["summary"].value == verdict.summary
    made = recorded(instance, result)
    made.remove("training_set")
    return made, result


def test_only_what_changed_is_recorded(two, instance):
    made, first = again(two, instance, workers=2)
    assert (made, first.rows_tokenized) == (branch("a") | branch("b"), {"a": 3, "b": 4})
    made, second = again(two, instance)
    assert (made, second.unchanged, second.rows_tokenized) == (set(), True, {"a": 0, "b": 0})

    # Other bytes under the same size and modification time.
    times = (path := two.folder / "a.jsonl").stat()
    path.write_text(path.read_text().replace("It is", "It's "))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    made, third = again(two, instance, workers=2)
    assert (made, third.rows_tokenized) == (branch("a"), {"a": 3, "b": 0})

    two.configure(sources=SOURCES, checks={"empty_labels": {"warn": 0.5, "fail": 1}})
    assert again(two, instance)[0] == set()


def test_an_asset_is_made_within_its_step(two, instance):
    steps = instance.get_run_step_stats(run(two.recipe, workers=2).run_id)
    times = {step.step_key: (step.start_time, step.end_time) for step in steps}
    records = list(two.folder.glob(".dataprep/recipes/*/assets/*.json"))
    assert len(records) == 9
    for record in records:
        start, end = times[f"test__{record.stem}"]
        assert start - 0.02 < record.stat().st_mtime < end  # A file's clock lags by a tick.


def test_a_damaged_index_of_an_evaluation_is_made_again(two, instance):
    two.write("exam.jsonl", [{"question": "Which river runs through the middle of Oslo?"}])
    run(two.configure(sources=SOURCES, checks=LENIENT, decontaminate="exam.jsonl").recipe)
    (record,) = two.folder.glob(".dataprep/recipes/*/assets/exam_evaluation.json")
    for shard in two.folder.glob(".dataprep/cache/*.arrow"):
        if shard.name in record.read_text():
            shard.write_bytes(b"")
    two.write("a.jsonl", numbered_chats(2))
    assert "exam_evaluation" in again(two, instance)[0]


def test_an_unchanged_run_mends_shards_and_the_build(two, instance):
    first = run(two.recipe)
    (record,) = two.folder.glob(".dataprep/recipes/*/assets/b_tokens.json")
    shards = two.folder.glob(".dataprep/cache/*.arrow")
    (shard,) = (path for path in shards if path.name in record.read_text())
    shard.write_bytes(shard.read_bytes().replace(b"\x03\0\0\0", b"\x04\0\0\0"))
    shutil.rmtree(first.build / "train")
    made, second = again(two, instance)
    assert (made, second.rows_tokenized) == (branch("b") - {"b_annotations"}, {"a": 0, "b": 4})
    assert second.build == first.build and (first.build / "train").is_dir()


def test_what_the_instance_lacks_is_recorded(two, instance, tmp_path_factory):
    two.run()
    assert again(two, instance)[0] == branch("a") | branch("b")
    instance.wipe_assets([key("a_tokens")])
    launch(two, instance, [key("b_conversations")])
    assert again(two, instance)[0] == branch("a") - {"a_annotations"}

    moved = Project(shutil.copytree(two.folder, tmp_path_factory.mktemp("to") / "x", symlinks=True))
    result = run(moved.recipe)
    with dg.DagsterInstance.from_config(str(moved.folder / ".dataprep" / "dagster")) as own:
        assert recorded(own, result) > branch("a") | branch("b")


def test_a_new_threshold_blocks_unchanged_data_and_alerts(two, instance, webhook):
    run(two.recipe)
    alerts = {"urls": webhook.url, "level": "warn"}
    run(two.configure(sources=SOURCES, checks=LENIENT, alerts=alerts).recipe)
    blocked = run(two.configure(sources=SOURCES, alerts=alerts).recipe, workers=2)
    assert not blocked.published and not blocked.errors
    two.configure(sources=SOURCES, checks=LENIENT, alerts=alerts)
    assert again(two, instance)[0] == set()
    lines = [alert.splitlines()[1].partition(":")[0] for alert in webhook.alerts]
    assert lines[:3] == [
        "WARN b_tokens empty_labels",
        "FAIL b_tokens empty_labels",
        "OK a later run made training_set",
    ]


def test_nothing_is_made_from_an_asset_that_failed(two, instance):
    two.write("a.jsonl", [{"messages": 3}] * 3 + numbered_chats(1))
    two.configure(sources=[*SOURCES, {"path": "missing.jsonl"}], checks=LENIENT)
    result = run(two.recipe, workers=2)
    made = branch("b") | {"a_source", "a_conversations", "missing_source"}
    assert recorded(instance, result) == made
    assert {path.stem for path in two.folder.glob(".dataprep/recipes/*/assets/*.json")} == made
    failed = {(v.asset, v.check) for v in result.verdicts if v.status == "fail"}
    assert failed == {("a_conversations", "rejected_rows"), ("missing_source", "readable")}
