"""`dataprep run` in a process that can be killed, with its imports done beforehand.

Importing takes most of a small run, and changes nothing on disk. So the command and its workers are
forked from a server that has imported what they need, and every kill falls where work is done.
"""

import multiprocessing
import os
import sys
import time
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path

import psutil

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["dataprep_tests.soak.preloaded"])
PATIENCE = 1800
"""The seconds after which a process counts as hanging."""


def _main(folder, server):
    from dataprep_assets.cli import main
    from dataprep_assets.execution import workers

    # Its workers come from the same server, which this process did not start.
    forkserver._forkserver._forkserver_address = server
    forkserver._forkserver.ensure_running = lambda: None
    workers.start_fork_server, workers._start_method = lambda preloaded: None, "forkserver"
    os.chdir(folder)
    log = os.open(folder.parent / "last-run.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in (1, 2):
        os.dup2(log, stream)
    sys.argv = ["dataprep", "run", "--workers", "2"]
    main()


class Command:
    def __init__(self, folder):
        forkserver.ensure_running()
        self._server = psutil.Process(forkserver._forkserver._forkserver_pid)
        address = forkserver._forkserver._forkserver_address
        self.process = CONTEXT.Process(target=_main, args=(folder, address))
        self.process.start()
        self._used = {}

    @property
    def used(self):
        """The CPU seconds of it and its workers, when they were last looked at."""
        return sum(self._used.values())

    def workers(self):
        return [child for child in self._server.children() if child.pid != self.process.pid]

    def run_for(self, seconds):
        """Whether it is still running after so much CPU time, which load does not distort."""
        deadline = time.monotonic() + PATIENCE
        while self.process.is_alive() and self.used < seconds:
            assert time.monotonic() < deadline, "the command hangs"
            time.sleep(min(max((seconds - self.used) / 3, 0.005), 0.05))
            for pid in self._pids():
                with suppress(psutil.Error):
                    self._used[pid] = sum(psutil.Process(pid).cpu_times()[:2])
        return self.process.is_alive()

    def _pids(self):
        """Listing all the machine's processes is slow, so Linux is asked for these alone."""
        listed = Path(f"/proc/{self._server.pid}/task/{self._server.pid}/children")
        if listed.exists():
            return list(map(int, listed.read_text().split()))
        return [child.pid for child in self._server.children()]

    def finish(self):
        """Its exit status, once it and every worker have ended."""
        self.run_for(float("inf"))
        deadline = time.monotonic() + PATIENCE
        while self._pids():
            assert time.monotonic() < deadline, "a worker outlives the command"
            time.sleep(0.01)
        return self.process.exitcode
