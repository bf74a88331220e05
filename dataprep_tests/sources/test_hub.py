"""A Hub data set is read at the commit that its revision names, or not at all.

The real clients run in one child process, against a stand-in for the Hub on loopback.
"""

import json
import multiprocessing
import re
import threading
from concurrent.futures import ProcessPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pytest

from dataprep_assets import DataprepError
from dataprep_assets.recipe.source import Hub
from dataprep_assets.sources.hub import prepared_split
from dataprep_tests.release.stored import STORED
from dataprep_tests.support import Build, dataprep

pytestmark = pytest.mark.slow

OLD, NEW, UNREAD = "a" * 40, "b" * 40, "c" * 40


class Handler(BaseHTTPRequestHandler):
    """One repository, whose one file spells out its commit."""

    def route(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        server.requests += 1
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parts = re.fullmatch(r"(?:/api)?/datasets/org/set/?([\w-]*)/?(\w*)/?(.*)", path)
        action, revision, name = parts.groups()
        if server.status != 200 and action in server.failing:
            return self.answer({"error": "no"}, server.status)
        commit = server.branches.get(revision or "main", revision)
        if commit not in (OLD, NEW, UNREAD):
            return self.answer({}, 404, {"X-Error-Code": "RevisionNotFound"})
        content = {"text": " ".join(commit)}
        entry = {
            "type": "file",
            "path": "train.jsonl",
            "size": len(json.dumps(content)),
            "oid": commit,
        }
        headers = {"X-Repo-Commit": commit, "ETag": commit}
        if action in ("", "revision"):
            return self.answer({"id": "org/set", "sha": commit})
        if action == "paths-info" or (action, name) == ("tree", ""):
            return self.answer([entry])
        if (action, name) == ("resolve", "train.jsonl"):
            return self.answer(content, 200, headers)
        return self.answer({}, 404, headers | {"X-Error-Code": "EntryNotFound"})

    do_GET = do_HEAD = do_POST = route

    def answer(self, content, status=200, headers=()):
        body = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def log_message(self, *arguments):
        pass


def read_in_child(revision, offline):
    import datasets
    from huggingface_hub import constants

    constants.HF_HUB_OFFLINE = datasets.config.HF_HUB_OFFLINE = offline
    split = prepared_split(Hub(id="org/set", revision=revision), Path("/nowhere"))
    return split.commit, pa.ipc.open_stream(split.files[0]).read_all()["text"][0].as_py()[0]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
        pytest.MonkeyPatch.context() as m,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in ("HF_TOKEN", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_HUB_OFFLINE"):
            m.delenv(name, raising=False)
        m.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        m.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
        m.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:

            def read(revision=None, offline=False):
                server.requests = 0
                return child.submit(read_in_child, revision, offline).result()

            server.read = read
            yield server
        server.shutdown()


@pytest.fixture
def hub(running):
    """Two revisions are in the cache, and the newer was read last."""
    running.status, running.branches = 200, {"main": NEW, "v1": OLD}
    running.failing = ("", "revision", "resolve", "tree", "paths-info")
    assert running.read(OLD) == running.read("v1") == (OLD, "a")
    assert running.read() == (NEW, "b")
    return running


@pytest.mark.parametrize("status", [401, 429, 503])
def test_a_failing_hub_is_asked_once_and_no_other_revision_is_read(hub, status):
    hub.status = status
    assert (hub.read(OLD), hub.requests) == ((OLD, "a"), 0)
    for revision in ("v1", UNREAD, None):
        with pytest.raises(DataprepError, match=f"at revision {revision or 'main'}"):
            hub.read(revision)
        assert hub.requests == 1


def test_a_hub_that_fails_halfway_gives_no_other_revision(hub):
    hub.status, hub.failing = 401, ("resolve", "tree")
    with pytest.raises(DataprepError, match="Cannot load the data set org/set"):
        hub.read(UNREAD)


def test_offline_each_revision_is_the_copy_that_was_read_for_it(hub):
    assert hub.read(OLD, offline=True) == hub.read("v1", offline=True) == (OLD, "a")
    assert hub.read(offline=True) == (NEW, "b")
    for revision in (UNREAD, "v2"):
        with pytest.raises(DataprepError, match=f"at revision {revision}"):
            hub.read(revision, offline=True)


def test_a_branch_that_moves_is_followed(hub):
    assert (hub.read(), hub.requests) == ((NEW, "b"), 1)
    hub.branches["main"] = OLD
    assert hub.read() == (OLD, "a")


def test_the_manifest_records_the_commit_that_was_read(hub, project):
    sources = [{"name": "set", "hub": {"id": "org/set", "revision": "v1"}}]
    exam = {"name": "exam", "hub": "org/set"}
    project.configure(sources=sources, decontaminate=exam, tokenizer=STORED / "format_1" / "bytes")
    done = dataprep("run", "--workers", "1", cwd=project.folder)
    assert done.returncode == 0, done.stdout + done.stderr
    build = Build(project.output / "latest")
    assert (build.manifest["sources"]["set"]["commit"], build.texts()[0][0]) == (OLD, "a")
    assert build.manifest["evaluation_commits"] == {"exam": NEW}


@pytest.mark.parametrize("split", ["train.clean", "2024"])
def test_a_split_may_have_any_name_that_datasets_allows(project, split):
    project.write("set/a.jsonl", [{"text": "Oak is a hard wood."}])
    files = f"data_files: [{{split: '{split}', path: a.jsonl}}]"
    project.write("set/README.md", f"---\nconfigs: [{{config_name: default, {files}}}]\n---\n")
    assert len(project.build(sources=[{"hub": {"id": "set", "split": split}}]).rows()) == 1
