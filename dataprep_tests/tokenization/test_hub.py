"""Fetching a tokenizer from a Hub that answers in part, or not at all."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, file_download, hf_hub_download

from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.tokenization import tokenizer_download
from dataprep_assets.tokenization.tokenizer_download import download_tokenizer

NAME, OLD, NEW = "org/model", "a" * 40, "b" * 40
WANTED = ["chat_template.jinja", "generation_config.json", "tokenizer.json"]
FILES = [*WANTED, "model.safetensors", "model.safetensors.index.json", "onnx/config.json"]


class Hub(BaseHTTPRequestHandler):
    """Like some mirrors, it has a model's facts and files, but cannot list its tree."""

    def do_GET(self):
        hub, file = self.server, self.path.rsplit("/", 1)[-1]
        if hub.silent_on and hub.silent_on in self.path:
            hub.ended.wait()
        elif "/revision/gone" in self.path:
            self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        elif "/revision/" in self.path:
            siblings = [{"rfilename": name} for name in FILES]
            self.answer(200, {}, json.dumps({"id": NAME, "sha": hub.commit, "siblings": siblings}))
        elif "/resolve/" in self.path and file != hub.missing:
            tag = hashlib.sha1((text := f"{file} of {hub.commit}").encode()).hexdigest()
            self.answer(200, {"ETag": tag, "X-Repo-Commit": hub.commit}, text)
        else:
            self.answer(404, {})

    do_HEAD = do_GET

    def answer(self, status, headers, text=""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(text)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode() * (self.command == "GET"))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.commit, server.silent_on, server.missing = OLD, None, None
        server.ended = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setenv("HF_TOKEN", "dummy")
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield server
        server.ended.set()
        server.shutdown()


def silence(hub, monkeypatch, on="/"):
    hub.silent_on = on
    monkeypatch.setattr(tokenizer_download, "_HUB_SECONDS", 0.2)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def whole(commit):
    return {file: f"{file} of {commit}" for file in WANTED}


@pytest.mark.parametrize("revision", ["main", "refs/pr/1", OLD])
def test_files_that_another_program_left_are_made_whole(hub, revision):
    hf_hub_download(NAME, "tokenizer.json", revision=revision)
    folder = download_tokenizer(NAME, revision)
    assert (folder.name, contents(folder)) == (OLD, whole(OLD))


@pytest.mark.parametrize("revision", ["main", "refs/pr/1", OLD])
def test_a_silent_hub_leaves_the_tokenizer_that_was_last_fetched(hub, monkeypatch, revision):
    download_tokenizer(NAME, revision)
    silence(hub, monkeypatch)
    assert contents(download_tokenizer(NAME, revision)) == whole(OLD)
    with pytest.raises(DataprepError, match="Hub did not answer"):
        download_tokenizer("org/other", revision)


@pytest.mark.slow
@pytest.mark.parametrize("revision", ["main", OLD])
def test_a_hub_that_names_the_commit_and_then_goes_silent_is_given_up_on(
    hub, monkeypatch, revision
):
    silence(hub, monkeypatch, on="/resolve/")
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.2)
    monkeypatch.setattr(file_download, "_ETAG_RETRY_TIMEOUT", 0.2)
    with pytest.raises(DataprepError, match="Hub did not answer"):
        download_tokenizer(NAME, revision)


def test_a_download_that_was_cut_short_is_an_error_and_is_not_used_offline(hub, monkeypatch):
    download_tokenizer(NAME, "main")
    hub.commit, hub.missing = NEW, "tokenizer.json"
    with pytest.raises(RecipeError, match=NAME):
        download_tokenizer(NAME, "main")
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        assert contents(download_tokenizer(NAME, "main")) == whole(OLD)
    hub.missing = None
    assert contents(download_tokenizer(NAME, "main")) == whole(NEW)


def test_a_revision_that_is_gone_is_refused_though_it_is_cached(hub):
    hf_hub_download(NAME, "tokenizer.json", revision="gone")
    with pytest.raises(RecipeError, match="Check its name and revision"):
        download_tokenizer(NAME, "gone")


def test_offline_a_part_that_another_program_left_is_not_taken_for_the_whole(hub, monkeypatch):
    hf_hub_download(NAME, "tokenizer.json")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(DataprepError, match=r"may lack a part of .*chat_template\.jinja"):
        download_tokenizer(NAME, "main")
