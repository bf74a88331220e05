"""The data browser on a build of any size: its pages' times, and the server's peak memory."""

import socket
import subprocess
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import psutil

from dataprep_tests.benchmark.measuring import Measured, anonymous_memory

SEARCHES = {
    "absent": "zebra crossing at noon",
    "common": "of the",
    "digits": "12345",
    "Japanese": "東京",
}


def requests(rows, file):
    """Each case with its URLs, of which the slowest counts."""
    pages = [{"page": n} for n in (2, rows // 100, rows // 50)]
    pages += [{"random": 1}, {"min_length": 600, "split": "train"}, {"min_trained": 90, "page": 3}]
    yield "browser: the first page", ["/rows"]
    yield "browser: overview", ["/"]
    yield "browser: a page of rows", [f"/rows?{urlencode(query)}" for query in pages]
    for kind, text in SEARCHES.items():
        yield f"browser: search, {kind}", [f"/rows?{urlencode({'q': text})}"]
    yield "browser: a search's next page", [f"/rows?{urlencode({'q': 'of the', 'page': 2})}"]
    yield "browser: one row", [f"/row?{urlencode({'at': f'{file}:{n}'})}" for n in (1, 2, 3)]


def browse(command, folder, env, rows, file):
    """Yields each case with its time, and the most memory that the server has held so far."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*command, "browse", "--port", str(port)]
    start = time.perf_counter()
    with psutil.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE) as server:
        peak, done = 0, threading.Event()

        def watch():
            nonlocal peak
            while not done.wait(0.05):
                peak = max(peak, anonymous_memory(server))

        threading.Thread(target=watch).start()
        try:
            if b"Ready" not in server.stdout.readline():
                raise SystemExit("The browser did not start.")
            yield "browser: start", Measured(time.perf_counter() - start, peak / 1e6)
            for case, urls in requests(rows, file):
                seconds = max(_timed(port, url) for url in urls)
                yield case, Measured(seconds, max(peak, anonymous_memory(server)) / 1e6)
        finally:
            done.set()
            server.terminate()


def _timed(port, url):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        start = time.perf_counter()
        connection.request("GET", url)
        response = connection.getresponse()
        page = response.read()
    if response.status != 200:
        raise SystemExit(f"{url} failed:\n{page.decode()[-2000:]}")
    return time.perf_counter() - start
