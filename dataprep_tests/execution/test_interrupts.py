"""Ctrl-C that arrives where Python cannot raise it, here in a finalizer."""

import os
import signal
import subprocess
import sys

import dagster as dg
import pytest

from dataprep_tests.support import ROOT, numbered_chats

RULES = """
import signal, time
class Interrupted:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
class Broken:
    def __del__(self):
        raise ValueError("a broken finalizer")
def keep(row):
    Interrupted()
    time.sleep(10)
    return True
"""
DRIVER = """
import signal, sys, rules
from dataprep_assets.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
due = [{at_import}]
def hook(event, arguments):
    if event == "import" and arguments[0] == "dagster" and due:
        due.pop()()
sys.addaudithook(hook)
{call}
"""
FROM_PYTHON = """
from dataprep_assets import run
try:
    run(workers=1)
except KeyboardInterrupt:
    sys.exit(130)
"""


def run_command(project, at_import="", call="main()", **settings):
    project.write("rules.py", RULES)
    project.configure(numbered_chats(1), **settings)
    driver = DRIVER.format(at_import=at_import, call=call)
    return subprocess.run(
        [sys.executable, "-c", driver, "run", "--workers", "1"],
        cwd=project.folder,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "when",
    [{"at_import": "rules.Interrupted"}, {"filters": {"function": "rules:keep"}}],
    ids=["while starting", "in a step"],
)
@pytest.mark.parametrize("call", ["main()", FROM_PYTHON], ids=["command", "python"])
def test_it_still_stops_the_run(project, when, call):
    done = run_command(project, call=call, **when)
    assert done.returncode == 130 and "Traceback" not in done.stderr
    assert not (project.output / "latest").exists()


@pytest.mark.slow
def test_another_error_there_is_printed_and_stops_nothing(project):
    done = run_command(project, "rules.Broken")
    assert done.returncode == 0 and "ValueError: a broken finalizer" in done.stderr


def test_one_that_comes_after_the_last_step_reaches_the_caller(project, monkeypatch):
    handle = dg.DagsterInstance.handle_new_event

    def interrupted(instance, event, **options):
        handle(instance, event, **options)
        if event.dagster_event and event.dagster_event.is_job_success:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(dg.DagsterInstance, "handle_new_event", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            project.configure(numbered_chats(1)).run()
    finally:
        signal.signal(signal.SIGINT, before)
