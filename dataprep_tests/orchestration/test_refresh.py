import os
import shutil
import socket

import pytest

from dataprep_assets import load_recipe
from dataprep_assets.orchestration.refreshes import look as looking
from dataprep_assets.pipeline.errors import Staleness
from dataprep_assets.pipeline.stages.source import SOURCE
from dataprep_assets.pipeline.state import State
from dataprep_assets.sources import stamps
from dataprep_tests.support import ROOT, numbered_chats

pytestmark = pytest.mark.slow

WATCH = {"watch": True, "settle_seconds": 0}
SETTINGS = {
    "sources": ["a.jsonl", {"name": "b", "path": "b"}],
    "decontaminate": "exam.jsonl",
    "chat_template": "chat.jinja",
    "refresh": WATCH,
}
A, B = (f"{name}_source {name}_conversations {name}_tokens {name}_annotations" for name in "ab")
TOKENS = "a_source a_conversations a_tokens b_source b_conversations b_tokens"
ANNOTATIONS = (
    "a_source a_conversations b_source b_conversations exam_evaluation a_annotations b_annotations"
)
CHATML = ROOT / "dataprep_assets/tokenization/template/built_in/chatml.jinja"


def due(project):
    return " ".join(asset.key for asset in looking.look(load_recipe(project.recipe)).assets)


def same_size_and_time(project):
    path = project.folder / "a.jsonl"
    stat = path.stat()
    path.write_text(path.read_text().replace("It is", "So is"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


CHANGES = {
    "touched": (lambda p: (p.folder / "a.jsonl").touch(), None),
    "alert level": (lambda p: p.configure(**SETTINGS, alerts={"level": "warn"}), None),
    "appended": (lambda p: p.write("a.jsonl", numbered_chats(4)), A),
    "disguised": (same_size_and_time, A),
    "missing": (lambda p: (p.folder / "a.jsonl").unlink(), A),
    "added": (lambda p: p.write("b/3.jsonl", numbered_chats(1, 30)), B),
    "removed": (lambda p: (p.folder / "b/2.jsonl").unlink(), B),
    "evaluation": (lambda p: p.write("exam.jsonl", [{"q": "Another?"}]), ANNOTATIONS),
    "template": (lambda p: p.write("chat.jinja", "Hi" + CHATML.read_text()), TOKENS),
    "max_length": (lambda p: p.configure(**SETTINGS, max_length=99), TOKENS),
    "seed": (lambda p: p.configure(**SETTINGS, seed=5), ""),
    "output gone": (lambda p: shutil.rmtree(p.output), ""),
    "manifest emptied": (lambda p: (p.output / "latest/manifest.json").write_text(""), ""),
}


@pytest.mark.parametrize(("change", "branches"), CHANGES.values(), ids=CHANGES)
def test_only_what_changed_is_due(project, change, branches):
    for start, name in enumerate(("a.jsonl", "b/1.jsonl", "b/2.jsonl")):
        project.write(name, numbered_chats(2, start * 10))
    project.write("exam.jsonl", [{"q": "Which river is the longest?"}])
    project.write("chat.jinja", CHATML.read_text())
    project.build(**SETTINGS)
    assert due(project) == ""
    change(project)
    assert due(project) == ("" if branches is None else f"{branches} training_set".strip())


@pytest.mark.parametrize(
    ("change", "asset", "why"),
    [
        (lambda p: p.write("data.jsonl", numbered_chats(3)), "data_source", Staleness.FILES),
        (lambda p: p.configure(max_length=99, refresh=WATCH), "data_tokens", Staleness.SETTINGS),
        (lambda p: shutil.rmtree(p.output), "training_set", Staleness.UNPUBLISHED),
    ],
)
def test_the_plan_says_why(project, change, asset, why):
    project.build(numbered_chats(2), refresh=WATCH)
    change(project)
    plan = {each.key: why for each, why in looking.look(load_recipe(project.recipe)).assets.items()}
    assert plan.pop(asset) is why
    assert set(plan.values()) <= {Staleness.UPSTREAM, Staleness.NEEDED}


def test_each_outside_file_is_watched(project):
    def look():
        return looking.look(load_recipe(project.recipe))

    edits = {
        "own.jinja": (CHATML.read_text(), "Hi"),
        "keep.py": ("def keep(row): return True\n", "# Edited\n"),
        "change.py": ("def change(row): return row\n", "# Edited\n"),
        "score.py": ("def score(rows): return [{'score': 1} for _ in rows]\n", "# Edited\n"),
        "words/first.txt": ("one\n", "two\n"),
        "words/new.txt": (None, "three\n"),
        "gone.txt": ("c1\n", "c2\n"),
        "dataprep-review.yaml": (None, "- {exclude: 9f2c41d07be35a68}\n"),
    }
    for name, (text, _) in edits.items():
        if text:
            project.write(name, text)
    source = {"transform": "change:change", "annotate": "score:score", "depends_on": ["words"]}
    project.build(
        [row | {"customer": "c0"} for row in numbered_chats(2)],
        source | {"chat_template": "own.jinja"},
        filters={"function": "keep:keep", "exclude_from": {"customer": "gone.txt"}},
        refresh=WATCH,
    )
    before = look()
    for name, (text, more) in edits.items():
        assert look().assets == {}
        path = project.write(name, (text or "") + more)
        assert look().assets and look().inputs != before.inputs, name
        if text:
            path.write_text(text)
        else:
            path.unlink()


def test_a_changed_tokenizer_is_due(project):
    shutil.copytree(project.build(numbered_chats(2)).folder / "tokenizer", project.folder / "own")
    project.build(tokenizer="own", refresh=WATCH)
    assert due(project) == ""
    project.write("own/chat_template.jinja", CHATML.read_text())
    assert "data_tokens" in due(project)


def test_only_a_touched_file_of_the_same_size_is_read_and_only_once(project, monkeypatch):
    def look(touched=None):
        return looking.look(load_recipe(project.recipe), touched=touched or {})

    project.build(numbered_chats(2), refresh=WATCH)
    read, hashed = [], stamps._hash
    monkeypatch.setattr(stamps, "_hash", lambda *given: read.append(given) or hashed(*given))
    before = look()
    (project.folder / "data.jsonl").touch()
    touched = look()
    assert (touched.untouched, look(touched.touched).assets, len(read)) == (before.inputs, {}, 1)
    project.write("data.jsonl", numbered_chats(3))
    assert look(touched.touched).assets and len(read) == 1


def test_a_file_too_large_to_hash_in_time_counts_as_changed(project):
    project.build(numbered_chats(2), refresh=WATCH)
    recipe = load_recipe(project.recipe)
    (project.folder / "data.jsonl").touch()
    now, record = (
        stamps.stamps_of(recipe, recipe.sources[0]),
        SOURCE.of("data").stored(State(recipe)),
    )
    assert now.have_the_bytes_of(record, deadline=float("inf"))
    assert not now.have_the_bytes_of(record, deadline=0)


def test_a_look_ends_in_time_whatever_a_server_does(project, monkeypatch):
    monkeypatch.setattr(looking, "LOOK_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/a.jsonl"
        recipe = load_recipe(project.configure(source={"path": url}, refresh=WATCH).recipe)
        first, stuck = looking.look(recipe), looking._looks[recipe.file]
        assert "did not answer" in first.reason
        assert looking.look(recipe) == first and looking._looks[recipe.file] is stuck

        monkeypatch.setattr(looking, "_STUCK_SECONDS", 0)
        monkeypatch.setattr(looking, "LOOK_SECONDS", 300)
        assert "data_source" in due(project.configure(numbered_chats(2), refresh=WATCH))
        assert stuck[0].is_alive()


def test_a_remote_file_is_watched(project):
    project.write("data.jsonl", numbered_chats(2))
    project.build(source={"path": (project.folder / "data.jsonl").as_uri()}, refresh=WATCH)
    assert due(project) == ""
    project.write("data.jsonl", numbered_chats(3))
    assert "data_source" in due(project)
