"""Ctrl-C that arrives where Python cannot raise it, here in a finalizer."""

import os
import subprocess
import sys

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
main()
"""


def run_command(project, at_import="", **settings):
    project.write("rules.py", RULES)
    project.configure(numbered_chats(1), **settings)
    return subprocess.run(
        [sys.executable, "-c", DRIVER.format(at_import=at_import), "run", "--workers", "1"],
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
def test_it_still_stops_the_run(project, when):
    done = run_command(project, **when)
    assert done.returncode == 130 and "Traceback" not in done.stderr
    assert not (project.output / "latest").exists()


@pytest.mark.slow
def test_another_error_there_is_printed_and_stops_nothing(project):
    done = run_command(project, "rules.Broken")
    assert done.returncode == 0 and "ValueError: a broken finalizer" in done.stderr
