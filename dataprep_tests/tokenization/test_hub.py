"""How long finding a tokenizer waits for the Hub."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from dataprep_assets.errors import DataprepError
from dataprep_assets.recipe.tokenizer import TokenizerSettings
from dataprep_assets.tokenization import tokenizer_loading

COMMIT = "b" * 40


@pytest.mark.slow
@pytest.mark.parametrize("revision", [None, COMMIT])
def test_a_hub_that_names_the_commit_and_then_goes_silent_is_given_up_on(
    tmp_path, monkeypatch, revision
):
    ended = threading.Event()

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            if "/tree/" in self.path:
                ended.wait()
                return
            body = json.dumps({"id": "org/quiet", "sha": COMMIT}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_TOKEN", "dummy")
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(tokenizer_loading, "_HUB_SECONDS", 0.2)
        settings = TokenizerSettings(name="org/quiet", revision=revision)
        try:
            with pytest.raises(DataprepError, match="Hub did not answer"):
                tokenizer_loading.tokenizer_key(settings, tmp_path)
        finally:
            ended.set()
            server.shutdown()
