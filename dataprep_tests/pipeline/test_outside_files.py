"""A run reads each template and function once, and those bytes are both the key and the input."""

import os
import time

import pytest

from dataprep_assets import DataprepError, RecipeError, load_recipe
from dataprep_assets.cache.store import Receipt, Store
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.execution.workers import Workers
from dataprep_assets.pipeline.graph import assets_of
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.recipe.functions import load_function
from dataprep_assets.recipe.outside_files import OutsideFiles, read_outside, watched_hash
from dataprep_assets.sources.fingerprint import unchanged
from dataprep_assets.tokenization.template.template_text import BUILT_IN
from dataprep_tests.sources.support import fingerprinted
from dataprep_tests.support import Build, numbered_chats

CHATML = (BUILT_IN / "chatml.jinja").read_text()


def converter(word):
    return f"def tidy(text):\n    return text + ' {word}'\n"


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_files_saved_during_a_run_reach_neither_its_build_nor_the_cache(project, workers):
    def save(word):
        project.write("own.py", converter(word))
        project.write("own.jinja", word + CHATML)

    def on_progress(title, done, total):
        """Called once the keys of a stage's tasks are known, and again as they finish."""
        save("discarded" if "tokenizing" in title or not done else "kept")

    save("kept")
    rows, source = (
        [{"prompt": "Hi", "completion": "Yo"}],
        {"converters": {"completion": "own:tidy"}},
    )
    recipe = load_recipe(project.configure(rows, source, chat_template="own.jinja").recipe)
    with Pipeline(recipe, workers, on_progress) as pipeline:
        for asset in assets_of(recipe):
            pipeline.materialize(asset)
    during = Build((project.output / "latest").resolve())
    assert during.trained() == [["Yo kept<|im_end|>"]] and during.texts()[0].startswith("kept")
    assert (during.folder / "tokenizer/chat_template.jinja").read_text() == "kept" + CHATML
    save("kept")
    assert project.build().folder == during.folder
    save("next")
    assert project.build().trained() == [["Yo next<|im_end|>"]]


def test_a_task_cannot_read_a_file_that_its_key_may_lack(tmp_path):
    runner = Runner(Store(tmp_path), Workers(1))
    with OutsideFiles().active(), pytest.raises(RuntimeError, match="no part of its key"):
        runner.each("reading", [("a", read_outside, (BUILT_IN / "chatml.jinja",))])


def test_no_result_is_stored_if_a_watched_file_was_edited_and_restored(project):
    path, store = project.write("words.txt", "a"), Store(project.folder / "store")
    os.utime(path, (0, 0))

    def edit(store, key):
        path.write_text("b")
        path.write_text("a")
        return Receipt()

    with OutsideFiles().active(), pytest.raises(DataprepError, match=r"words\.txt changed during"):
        task = Task("a", watched_hash(path), edit, ())
        Runner(store, Workers(1)).cached("editing", [task], Receipt)
    assert store.get(task.key, Receipt) is None


def test_a_function_sees_the_watched_module_that_it_imports_as_it_is_now(project):
    project.write("own.py", "from watched_helper import WORD\ndef word(_):\n    return WORD\n")
    for word in "ab":
        path = project.write("watched_helper.py", f"WORD = '{word}'")
        with OutsideFiles().active():
            watched_hash(path)
            assert load_function("own:word", project.folder)(None) == word


def test_a_pipe_or_another_encoding_is_refused(project):
    project.write("own.py", "\n\n\n# café".encode("latin-1"))
    with pytest.raises(RecipeError, match=r"own\.py is not UTF-8"):
        load_function("own:tidy", project.folder)
    os.mkfifo(project.recipe)
    with pytest.raises(RecipeError, match="not a regular file"):
        load_recipe(project.recipe)


def test_a_source_that_is_written_again_while_it_is_read_stops_the_run(project):
    os.utime(path := project.write("data.jsonl", numbered_chats(3)), (0, 0))
    (file,) = fingerprinted(project.configure())[1].files
    with unchanged(file, file.chunks[0]):
        project.write("data.jsonl", numbered_chats(4))
    os.utime(path, (0, 0))
    with pytest.raises(DataprepError, match="changed after"), unchanged(file, file.chunks[0]):
        path.write_bytes(path.read_bytes())


@pytest.mark.parametrize("read", [read_outside, watched_hash])
def test_one_who_polls_reads_a_file_again_only_if_it_is_new_or_was_written(tmp_path, read):
    def carried(files):
        return [*files.next_look().copies, *files.next_look().watched]

    (path := tmp_path / "list.txt").write_text("one")
    at_once, later = OutsideFiles(), OutsideFiles(started_ns=time.time_ns() + 10**10)
    for files in (at_once, later):
        with files.active():
            read(path)
    assert (carried(at_once), carried(later)) == ([], [path])
    os.utime(path, (1, 1))
    assert carried(later) == []
