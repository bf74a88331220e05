"""The pool's workers are real processes. Their calls are the standard library's, to start fast."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from dataprep_assets import DataprepError
from dataprep_assets.cache.store import Receipt, Store
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.execution.workers import Workers
from dataprep_tests.support import ROOT, numbered_chats

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [((int, ("one",)), ValueError, "one"), ((os._exit, (1,)), DataprepError, "died while on bad")],
)
def test_a_failure_ends_the_other_calls_and_later_ones_get_new_workers(
    tmp_path, call, error, message
):
    runner = Runner(Store(tmp_path), Workers(2))
    (first,) = runner.each("", [("pid", os.getpid, ())])
    with pytest.raises(error, match=message):
        runner.each("", [("bad", *call), *[("slow", time.sleep, (3600,))] * 9])
    assert not psutil.pid_exists(first)
    assert runner.each("", [("power", pow, (n, 2)) for n in range(4)]) == [0, 1, 4, 9]
    runner.workers.close()


def test_a_script_without_a_main_guard_is_told_so_and_does_not_hang(project):
    project.configure(numbered_chats(2))
    script = project.write("script.py", "from dataprep_assets import run\nrun(workers=2)\n")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, script]
    done = subprocess.run(
        command, cwd=project.folder, env=environment, capture_output=True, timeout=200
    )
    assert b"if __name__ == '__main__':" in done.stderr


PROGRAM = """
import os, signal, time
from dataprep_assets.execution.workers import Workers
signal.signal(signal.SIGINT, signal.default_int_handler)
workers = Workers(2)
try:
    calls = [workers.submit(time.sleep, 3600) for _ in range(9)]
    time.sleep({pause})
    {ending}
    time.sleep(3600)
except KeyboardInterrupt:
    workers.close()
"""


@pytest.mark.parametrize("pause", [0.1, 3], ids=["starting", "busy"])
@pytest.mark.parametrize(
    ("ending", "status"),
    [("os.killpg(0, signal.SIGINT)", 0), ("os.kill(os.getpid(), 9)", -signal.SIGKILL)],
    ids=["Ctrl-C", "killed"],
)
def test_workers_end_with_their_parent(pause, ending, status):
    # The output ends only once the workers, which share it, have ended too.
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM.format(pause=pause, ending=ending)],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=60,
        start_new_session=True,
    )
    assert done.returncode == status
    assert status or done.stderr == ""


@pytest.mark.parametrize("temporary", [None, "t" * 110], ids=["forked", "no room for a socket"])
def test_the_commands_workers_import_nothing_from_the_users_folder(project, temporary):
    project.configure(numbered_chats(2))
    project.write("regex.py", "open('imported', 'w')")
    command = [sys.executable, "-P", "-m", "dataprep_assets", "run", "--workers", "2"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    if temporary:
        environment["TMPDIR"] = str(project.write(f"{temporary}/file", "").parent)
    done = subprocess.run(command, cwd=project.folder, env=environment, capture_output=True)
    assert (done.returncode, b"transformers" in done.stderr) == (0, False)
    assert not (project.folder / "imported").exists()


def _die(store, key):
    os._exit(1)


def test_a_death_in_the_background_is_blamed_on_that_task(tmp_path):
    runner = Runner(Store(tmp_path), Workers(2))
    runner.each("", [("start", time.sleep, (0.1,))] * 2)  # A pool watches a new worker late.
    with (
        runner.started("first", [Task("behind", "key", _die, ())], Receipt),
        pytest.raises(DataprepError, match="died while on behind"),
    ):
        runner.each("second", [("in front", time.sleep, (60,))])
