"""The pool's workers are real processes. Their calls are the standard library's, to start fast."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import BrokenExecutor

import pytest

from dataprep_assets.execution.pool import Pool
from dataprep_tests.support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def pool():
    with Pool(2, "spawn", int) as started:
        yield started


def test_calls_in_a_row_share_a_worker_and_another_joins_while_it_is_busy(pool):
    (first,) = {pool.submit(os.getpid).result(60) for _ in range(20)}
    pool.submit(time.sleep, 600)
    assert pool.submit(os.getpid).result(60) not in (first, os.getpid())
    powers = [pool.submit(pow, n, exp=2) for n in range(50)]
    assert [future.result(60) for future in powers] == [n * n for n in range(50)]


def test_an_error_arrives_with_its_trace_and_the_worker_goes_on(pool):
    error = pool.submit(int, "one").exception(60)
    assert isinstance(error, ValueError) and "Traceback" in str(error.__cause__)
    assert isinstance(pool.submit(os.stat, "/no/such/file").exception(60), FileNotFoundError)
    assert "pickle" in str(pool.submit(threading.Lock).exception(60))
    assert "pickle" in str(pool.submit(id, threading.Lock()).exception(60))
    assert pool.submit(int, "1").result(60) == 1


@pytest.mark.parametrize("killed", [True, False])
def test_a_death_or_a_shutdown_fails_every_unfinished_call(pool, killed):
    pid = pool.submit(os.getpid).result(60)
    calls = [pool.submit(time.sleep, 600) for _ in range(4)]
    assert calls.pop().cancel()
    os.kill(pid, signal.SIGKILL) if killed else pool.shutdown()
    assert all(isinstance(call.exception(60), BrokenExecutor) for call in calls)
    with pytest.raises(BrokenExecutor):
        pool.submit(int)


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_forked_workers_end_with_a_parent_that_never_shut_them_down(ending):
    program = (
        "import multiprocessing, os; from dataprep_assets.execution.pool import Pool; "
        "pool = Pool(2, 'fork', int); "
        f"print(*(child.pid for child in multiprocessing.active_children()), flush=True); {ending}"
    )
    # The output ends only once the workers, which share it, have ended too.
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, timeout=60
    )
    assert (len(done.stdout.split()), done.stderr) == (2, b"")
