"""The examples of the reference pages give what the pages say."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml
from distributed import Client

from dataprep_assets import build_definitions
from dataprep_tests.docs.pages import example
from dataprep_tests.docs.walkthrough import agrees
from dataprep_tests.orchestration.servers import free_port
from dataprep_tests.reports.asking import say
from dataprep_tests.support import ROOT, dataprep, numbered_chats, trl_template, verdict

pytestmark = pytest.mark.slow

ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


def marked(build):
    """Each example's text, with brackets around what is trained."""
    for columns in build.examples():
        pairs = zip(columns["input_ids"], columns["labels"], strict=True)
        texts = (("{}" if n == -100 else "⟦{}⟧").format(build.decode([i])) for i, n in pairs)
        yield "".join(texts).replace("⟧⟦", "")


def as_dialogue(text):
    return re.sub(r"<\|im_start\|>(\w+)\n", r"\1: ", text).replace("<|im_end|>", "")


def one_line(row):
    return json.dumps(json.loads(row))


ROWS = {
    "alpaca": (example("formats.md", '{"instruction"'), example("formats.md", "user: Tr"), {}),
    "choices": (example("formats.md", '{"question": "Whi'), example("formats.md", "user: Wh"), {}),
    "threads": (example("formats.md", "conversation_id,"), example("formats.md", "user: How"), {}),
    "log": (example("api-logs.md", '{"request"'), example("api-logs.md", "system: "), {}),
    "redaction": (
        example("screening.md", '{"prompt"'),
        example("screening.md", "user: "),
        {"screen": {"personal_data": "redact"}},
    ),
}


@pytest.mark.parametrize(("row", "shown", "settings"), ROWS.values(), ids=ROWS)
def test_a_row_gives_the_chat_below_it(project, row, shown, settings):
    name, content = ("a.jsonl", one_line(row)) if row.startswith("{") else ("a.csv", row)
    project.write(name, content)
    build = project.build(sources=name, chat_template="chatml", **settings)
    assert [as_dialogue(text) for text in marked(build)] == [shown]


def test_a_rewritten_history_gives_the_examples_below_it(project):
    row = example("labels.md", '{"messages": [{"role": "user", "content": "2+2')
    shown = example("labels.md", "user: 2+2")
    build = project.build([json.loads(row)], chat_template=trl_template("qwen3"))
    texts = (" ".join(as_dialogue(text).split()) for text in marked(build))
    assert sorted(texts) == sorted(shown.splitlines())


def test_an_unread_passage_fails_with_both_lines(project):
    row = example("formats.md", '{"question": "When')
    found = verdict(project.configure([json.loads(row)]).run(), "data_conversations", "unread_data")
    assert found.status == "fail"
    for start in "columns: {prompt: [passage", "ignore: [passage":
        assert example("formats.md", start) in found.advice


def test_show_marks_a_chat(project):
    console = example("labels.md", "$ dataprep show")
    project.configure(
        [json.loads(example("labels.md", '{"messages": [{"role": "user", "content": "Hi'))]
    )
    command, _, shown = console.partition("\n")
    assert agrees(shown, dataprep(*command.split()[2:], cwd=project.folder).stdout)


def test_the_layout_writes_its_row_as_shown(project):
    settings = yaml.safe_load(example("labels.md", "layout:\n"))
    build = project.build([json.loads(example("labels.md", '{"topic"'))], **settings)
    assert list(marked(build)) == [example("labels.md", "Topic:").replace("\\n", "\n")]


def test_a_row_becomes_the_prompt_that_is_shown(project):
    row = json.loads(example("trainers.md", '{"question"'))
    build = project.build([row], {"format": "prompt", "keep_columns": "answer"})
    assert build.rows() == [json.loads(example("trainers.md", '{"prompt": ['))]


def test_the_transform_gives_a_part_for_each_exchange(project):
    code = example("functions.md", "def split_tickets")
    project.write("cleaning.py", code)
    ticket = {"exchanges": [{"asked": f"Is {n} in?", "replied": "Yes."} for n in range(3)]}
    build = project.build([ticket], {"transform": "cleaning:split_tickets"})
    assert sorted((p["row"], p["part"]) for p in build.provenance) == [(1, 0), (1, 1), (1, 2)]


def test_the_python_script_finds_its_row(project):
    code = example("python.md", "from dataprep_assets import open_build")
    assert dataprep("init", cwd=project.folder).returncode == 0
    command = [sys.executable, project.write("script.py", code)]
    printed = subprocess.check_output(command, cwd=project.folder, env=ENVIRONMENT, text=True)
    assert printed.startswith("True [") and re.search(r"data/chats.jsonl +7 ", printed)


def test_the_definitions_put_a_model_below_the_training_set(project, monkeypatch):
    code = example("python.md", "import dagster")
    monkeypatch.chdir(project.configure(name="example").folder)
    graph = runpy.run_path(project.write("defs.py", code))["defs"].resolve_asset_graph()
    (model,) = (node for node in graph.asset_nodes if node.key.path == ["model"])
    assert [graph.get(key).is_materializable for key in model.parent_keys] == [True]


def test_the_diagram_names_the_assets(project):
    diagram = example("concepts.md", "chats_source")
    project.configure(sources="chats.jsonl", push="copy")
    assets = build_definitions(project.recipe).resolve_asset_graph().get_all_asset_keys()
    assert set(re.findall(r"\w+", diagram)) == {key.path[-1] for key in assets}


def test_find_diff_and_review_on_the_bundled_example(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    say("init")
    project.build()
    command, _, shown = example("browser.md", "$ dataprep find").partition("\n")
    assert agrees(shown, say(*shlex.split(command)[2:]))

    lines = (project.folder / "data/chats.jsonl").read_text().splitlines(keepends=True)
    lines[2] = lines[2].replace('."}]', '"}]')
    project.write("data/chats.jsonl", "".join(lines))
    project.write("dataprep-review.yaml", example("browser.md", "- {exclude"))
    assert "1 of its decisions match no row" in " ".join(project.build().result.notes)
    assert agrees("…" + example("browser.md", "  train gained"), say("diff"))


def test_the_dask_commands_start_a_cluster_that_builds(project):
    port = str(free_port())
    text = example("speed.md", "dask scheduler").replace("\\\n", "").replace("8786", port)
    scheduler, worker = text.replace(":8787", ":0").replace("workers 4", "workers 1").splitlines()
    with ExitStack() as stack:
        for command in f"{scheduler} --port {port}", worker:
            words = [sys.executable, "-m", *command.split()]
            process = stack.enter_context(subprocess.Popen(words, env=ENVIRONMENT))
            stack.callback(process.terminate)
        client = stack.enter_context(Client(address := f"tcp://127.0.0.1:{port}", timeout=120))
        client.wait_for_workers(1, timeout=120)
        assert len(project.build(numbered_chats(3), dask_scheduler=address).rows()) == 3
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 0
