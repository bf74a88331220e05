"""`kill -9` before each rename of a run. Every lasting change is one rename."""

import itertools
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from dataprep_assets.builds.manifest import read_manifest
from dataprep_assets.builds.output_folder import is_intact
from dataprep_tests.orchestration.servers import started
from dataprep_tests.support import ROOT, Project, numbered_chats

DRIVER = """
import itertools, os, pathlib, sys
from dataprep_tests.support import Project
calls = itertools.count()
def hook(event, arguments):
    if event == "os.rename" and next(calls) == int(sys.argv[2]):
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
assert Project(pathlib.Path(sys.argv[1])).run().published
"""


@pytest.mark.slow
def test_each_resumed_build_equals_a_clean_one(tmp_path):
    base = Project(tmp_path / "base")
    for name in "ab":
        base.write(f"{name}.jsonl", numbered_chats(20))
    old = base.build(sources=["a.jsonl", "b.jsonl"], validation=0.3).folder
    base.configure(sources=["a.jsonl", "b.jsonl"], validation=0.3, tokenizer=old / "tokenizer")
    base.build()
    for start, name in enumerate("ab", 1):
        base.write(f"{name}.jsonl", numbered_chats(20, start * 50))

    def copy(name):
        return Project(shutil.copytree(base.folder, tmp_path / name, symlinks=True))

    def moved(project):
        (project.output / ".owner").unlink()
        return project

    clean = moved(copy("clean")).build().folder.name
    for point in itertools.count():
        project = moved(copy(str(point)))
        command = [sys.executable, "-c", DRIVER, project.folder, str(point)]
        status = subprocess.run(command, cwd=ROOT).returncode
        latest = project.output / "latest"
        assert all(is_intact(latest, file) for file in read_manifest(latest).files)
        assert project.build().folder.name == clean
        shutil.rmtree(project.folder)
        if status != -9:
            break
    assert status == 0 and point >= 20
    print(f"killed at {point} points")


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_the_real_command_stops_with_its_workers(project, sent):
    old = project.build(numbered_chats(5)).folder
    project.configure(numbered_chats(60_000))
    shards = project.folder / ".dataprep" / "cache"
    before = len(list(shards.glob("*.arrow")))
    with started(project, "run", project.recipe, "--workers", 2) as command:
        run = command.process
        while run.poll() is None and len(list(shards.glob("*.arrow"))) == before:
            time.sleep(0.01)
        workers = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(sent)
        assert workers and run.wait(60) != 0
    _, alive = psutil.wait_procs(workers, timeout=5)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
    assert (project.output / "latest").resolve() == old
    assert len(project.build().provenance) == 60_000
