"""`annotate`: a user's function is paid for once per row, and its columns choose rows."""

import hashlib
import json
import re
import shutil
import sqlite3
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dataprep_assets import load_recipe
from dataprep_assets.reports.gc import collect
from dataprep_tests.docs.pages import example
from dataprep_tests.support import LENIENT, chat, numbered_chats, trl_template

JUDGE = """
from pathlib import Path

def score(rows):
    here = Path(__file__).parent
    questions = [row["messages"][0]["content"] for row in rows]
    if (here / "outage").exists() and "What follows 40?" in questions:
        raise ConnectionError("https://judge.example/v1?key=hush is down")
    with (here / "calls.txt").open("a") as calls:
        calls.writelines(question + "\\n" for question in questions)
    numbers = [int(question.split()[-1][:-1]) for question in questions]
    return [{"Score": n / 2 if n % 2 else n // 2, "parity": "odd" if n % 2 else "even"}
            for n in numbers]
"""
SOURCE = {"annotate": "judging:score"}


def paid(project):
    """The rows that the function has seen since this was last asked."""
    path = project.folder / "calls.txt"
    calls = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return [int(call.split()[-1][:-1]) for call in calls]


@pytest.fixture
def judged(project):
    project.write("judging.py", JUDGE)
    return project


def test_its_columns_serve_filters_and_caps_and_reach_the_provenance(judged):
    filters = {"where": {"score": {"min": 1.5}}, "exclude": {"score": 4}}
    caps = {"cap": 2, "cap_per": "parity", "cap_prefer": "score"}
    build = judged.build(numbered_chats(10), SOURCE | caps, filters=filters)
    kept = sorted((p["row"] - 1, p["score"], p["parity"]) for p in build.provenance)
    assert kept == [(4, 2.0, "even"), (6, 3.0, "even"), (7, 3.5, "odd"), (9, 4.5, "odd")]
    assert build.reasons() == dict.fromkeys((1, 2, 3, 9), "filtered") | {4: "capped", 6: "capped"}


def test_a_row_is_paid_for_once(judged):
    rows = numbered_chats(50)
    judged.write("outage", "")
    (error,) = judged.configure(rows + rows[:3], SOURCE).run().errors
    assert error.startswith("data.jsonl, rows 33 to 50: `judging:score` raised ConnectionError")
    assert "hush" not in error
    assert paid(judged) == list(range(32))
    (judged.folder / "outage").unlink()
    judged.build()
    assert paid(judged) == list(range(32, 50))

    judged.build(
        [*numbered_chats(1, 77), *rows[20:]], SOURCE, filters={"where": {"score": {"min": 1}}}
    )
    collect(load_recipe(judged.recipe), keep=0)
    for cache in ("cache", "recipes"):
        shutil.rmtree(judged.folder / ".dataprep" / cache)
    judged.build(rows[::-1], SOURCE | {"name": "renamed", "keep_columns": "id"})
    assert paid(judged) == [77]


def test_an_edit_of_the_function_or_of_what_it_reads_is_paid_for(judged):
    judged.write("rubric.txt", "Be strict.")
    judged.build(numbered_chats(2), SOURCE | {"depends_on": "rubric.txt"})
    for name, text in (("rubric.txt", "Be kind."), ("judging.py", JUDGE + "# Edited.")):
        paid(judged)
        judged.write(name, text)
        judged.build()
        assert paid(judged) == [0, 1]


def test_results_that_an_earlier_release_saved_are_found(judged):
    """The table and its keys are stored data. Spelled out here, they cannot move."""

    def sha256(value):
        return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()

    call = {"type": "function", "function": {"name": "add", "arguments": {"a": 1}}}
    row = chat("What follows 1?", "") | {
        "tools": [{"type": "function", "function": {"name": "add"}}]
    }
    row["messages"][1] |= {"reasoning_content": "Add.", "tool_calls": [call]}
    key = sha256([sha256(["judging:score", [JUDGE]]), row])
    (judged.folder / ".dataprep").mkdir()
    with sqlite3.connect(judged.folder / ".dataprep" / "annotations.sqlite") as database:
        database.execute("CREATE TABLE results (key TEXT PRIMARY KEY, columns TEXT, saved REAL)")
        database.execute("INSERT INTO results VALUES (?, ?, 0)", (key, '{"score": 99}'))
    build = judged.build([row], SOURCE, chat_template=trl_template("qwen3"))
    assert (build.provenance[0]["score"], paid(judged)) == (99, [])


@pytest.mark.parametrize(
    ("returned", "problem"),
    [
        ("rows[1:]", "returned 1 results for 2 rows"),
        ("{'score': [1, 2]}", "returned a dict"),
        ("[4, 5]", "returned 4 for a row"),
        ("[{'a': object()}] * 2", "returned a value that is not JSON"),
        ("[{'id': 1}] * 2", "`id` is a column of the row"),
    ],
)
def test_a_wrong_result_stops_the_run(project, returned, problem):
    project.write("judging.py", f"def score(rows):\n    return {returned}\n")
    rows = [row | {"id": n} for n, row in enumerate(numbered_chats(2))]
    result = project.configure(rows, SOURCE | {"keep_columns": "id"}).run()
    assert not result.published
    assert re.match(f"data.jsonl, rows? 1.*{problem}", result.errors[0])


def test_the_manuals_judge_works_against_a_chat_completions_server(project, monkeypatch):
    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            assert (self.path, self.headers["Authorization"]) == (
                "/v1/chat/completions",
                "Bearer dummy",
            )
            grade = "5" if "Oslo" in request["messages"][-1]["content"] else " 2."
            body = json.dumps({"choices": [{"message": {"role": "assistant", "content": grade}}]})
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    project.write("judging.py", example("functions.md", "# judging.py"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("JUDGE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("JUDGE_KEY", "dummy")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        rows = [chat("Capital of Norway?", answer) for answer in ("Bergen.", "Oslo.")]
        build = project.build(rows, SOURCE, filters={"where": {"score": {"min": 4}}})
        server.shutdown()
    assert [(p["row"], p["score"]) for p in build.provenance] == [(2, 5)]


def test_a_row_that_a_screen_drops_is_not_given_to_the_function(project):
    refusing = "def score(rows):\n    assert '@' not in str(rows)\n"
    project.write("judging.py", f"{refusing}    return [{{'score': 5}}] * len(rows)\n")
    rows = [{"messages": []}, chat("Q", "A"), chat("I am ann@acme.org", "A"), chat("R", "A")]
    settings = {"screen": {"personal_data": "drop"}, "filters": {"where": {"score": {"min": 4}}}}
    build = project.build(rows, SOURCE, checks=LENIENT, **settings)
    assert build.reasons()[3] == "personal_data"
    assert sorted((p["row"], p["score"]) for p in build.provenance) == [(2, 5), (4, 5)]
