"""Faults around a run cost no more than they must, and never reach `latest`."""

import os
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from dataprep_assets import DataprepError, RecipeError, load_recipe
from dataprep_assets.pipeline.errors import Blocked, Stale
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.stages import CONVERSATIONS, SOURCE, TRAINING_SET
from dataprep_tests.support import ROOT, chat, numbered_chats

pytestmark = pytest.mark.slow

GOOD = numbered_chats(20)


def test_the_training_set_alone_refuses_stale_and_blocked_inputs(project):
    build = project.build(GOOD)
    project.configure(max_length=8)
    for refusal in (Stale, Blocked):
        with Pipeline(load_recipe(project.recipe), 1) as pipeline, pytest.raises(refusal):
            pipeline.materialize(TRAINING_SET.of())
        project.run()
    assert (project.output / "latest").resolve() == build.folder


def test_another_recipes_output_is_refused(project):
    project.build(GOOD)
    with pytest.raises(RecipeError, match="another recipe"):
        project.configure(name="other", output="output/test").run()


def test_a_copy_of_a_recipe_is_another_and_a_renamed_one_is_not(project):
    project.build(GOOD)
    original = project.recipe
    project.recipe = project.write("trial.yaml", original.read_text())
    with pytest.raises(RecipeError, match="another recipe"):
        project.run()
    original.unlink()
    assert project.run().published


def test_an_unchanged_id_keeps_its_manifest_and_says_so(project):
    first, second = project.build(GOOD), project.build(max_length=999)
    assert second.result.unchanged and second.manifest == first.manifest
    assert any("first published" in note for note in second.result.notes)


def test_an_edit_that_keeps_size_and_time_is_seen(project):
    project.build([chat("Pet?", "A cat.")])
    before = (project.folder / "data.jsonl").stat()
    path = project.write("data.jsonl", [chat("Pet?", "A cot.")])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.build().trained() == [["A cot.<|im_end|>"]]


def test_an_edit_of_a_template_that_only_the_build_holds_is_seen(project):
    chatml = (ROOT / "dataprep_assets/tokenization/template/built_in/chatml.jinja").read_text()
    for name in ("a", "own"):
        project.write(f"{name}.jinja", chatml)
    project.build([{"text": "No chat."}], {"chat_template": "a.jinja"}, chat_template="own.jinja")
    project.write("own.jinja", f"Hi{chatml}")
    assert (project.build().folder / "tokenizer/chat_template.jinja").read_text() == f"Hi{chatml}"


def test_a_source_edited_mid_run_stops_it(project):
    with Pipeline(load_recipe(project.configure(GOOD).recipe), 1) as pipeline:
        pipeline.materialize(SOURCE.of("data"))
        project.write("data.jsonl", GOOD[::-1])
        with pytest.raises(DataprepError, match="changed after"):
            pipeline.materialize(CONVERSATIONS.of("data"))


def test_a_write_that_does_not_fit_leaves_latest(project):
    build = project.build(GOOD)
    project.configure(GOOD[1:])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))  # The tokenizer is larger.
    try:
        result = project.run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Free some space" in result.errors[0]
    assert (project.output / "latest").resolve() == build.folder
    assert project.build().result.rows_tokenized == {"data": 0}


def test_two_runs_at_once_share_the_work(project):
    project.build(GOOD)
    project.configure(GOOD[1:])
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda _: project.build().result, range(2))
    assert first.build_id == second.build_id
    assert first.rows_tokenized["data"] + second.rows_tokenized["data"] == 19


def test_a_huge_row_costs_only_itself(project):
    assert project.build([*GOOD, chat("Hi", "a" * (50 << 20))]).reasons() == {21: "row_too_large"}
