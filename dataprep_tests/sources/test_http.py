"""Sources at HTTP addresses, against a server on loopback that minds how it is asked."""

import gzip
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dataprep_assets.recipe.source import Files
from dataprep_assets.sources.listing import find_files
from dataprep_tests.sources.support import records

BODY = b'{"text": "a"}\n'
SIGNED = "/a%3Db.jsonl?sig=x%2Fy"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.answers.get(self.path, (403, {}, b""))
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.url = f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def read(project, url):
    return [record["text"] for _, record in records(project, url)]


@pytest.mark.parametrize("path", [SIGNED, "/moved.jsonl", "/my café.jsonl"])
def test_a_url_is_sent_as_it_was_signed(project, server, path):
    server.answers = dict.fromkeys((SIGNED, "/my%20caf%C3%A9.jsonl"), (200, {}, BODY))
    server.answers["/moved.jsonl"] = (302, {"Location": SIGNED}, b"")
    assert read(project, server.url + path) == ["a"]


@pytest.mark.parametrize("headers", [{}, {"Content-Encoding": "gzip"}])
def test_gzip_is_undone_once(project, server, headers):
    server.answers = {"/a.jsonl.gz": (200, headers, gzip.compress(BODY))}
    assert read(project, f"{server.url}/a.jsonl.gz") == ["a"]


def test_the_environments_proxy_is_used(project, server, monkeypatch):
    url = f"{server.url}/a.jsonl"
    server.answers = {url: (200, {}, BODY)}  # Only a proxy is asked for the whole URL.
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    assert read(project, url) == ["a"]


def test_last_modified_is_a_stamp_once_its_second_is_past(project, server):
    def stamp(seconds):
        server.answers = {
            "/a.jsonl": (200, {"Last-Modified": formatdate(seconds, usegmt=True)}, BODY)
        }
        listing = find_files(Files(path=f"{server.url}/a.jsonl"), project.folder, project.output)
        return listing.files[0].stamp

    assert stamp(1e9) == stamp(1e9) not in ("", stamp(1e9 + 1))
    assert stamp(time.time()) == ""
