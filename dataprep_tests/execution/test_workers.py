"""Where tasks run does not change the build."""

import os
import signal
import threading
from pathlib import Path

import pytest

from dataprep_assets import DataprepError
from dataprep_assets.execution.dask_cluster import Cluster
from dataprep_assets.sources import chunking
from dataprep_tests.support import Project, chat

pytestmark = pytest.mark.slow

SETTINGS = {"validation": 0.1, "dedup": "near", "packing": True, "max_length": 256}


def configured(folder, **more):
    rows = [
        chat(f"Count from {n}.", " ".join(map(str, range(n, n + 5 + n % 20)))) for n in range(4000)
    ]
    return Project(folder).configure(rows, **SETTINGS, **more)


@pytest.fixture(autouse=True)
def _many_shards(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_BYTES", 20_000)


@pytest.fixture
def cluster():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    options["worker_dashboard_address"] = "127.0.0.1:0"
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


def test_one_worker_two_workers_and_a_cluster_give_identical_builds(tmp_path, cluster):
    alone = configured(tmp_path / "one").run(workers=1)
    pooled = configured(tmp_path / "two").run(workers=2)
    spread = configured(tmp_path / "dask", dask_scheduler=cluster.scheduler_address).run()
    assert alone.published
    assert alone.build_id == pooled.build_id == spread.build_id
    assert cluster.scheduler.n_tasks > 60


def test_killing_a_dask_worker_mid_run_changes_nothing(tmp_path, cluster):
    project = configured(tmp_path / "dask", dask_scheduler=cluster.scheduler_address)
    finished, killed = threading.Event(), []

    def kill_a_busy_worker():
        while not finished.wait(0.01):
            for worker in list(cluster.scheduler.workers.values()):
                if worker.processing and len(list(project.folder.rglob("cache/*.arrow"))) > 45:
                    os.kill(worker.pid, signal.SIGKILL)
                    return killed.append(worker.pid)
        return None

    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    try:
        result = project.run()
    finally:
        finished.set()
        killer.join()
    assert killed
    assert result.published
    assert result.build_id == configured(tmp_path / "one").run().build_id


def test_a_cluster_that_is_gone_gets_a_clear_message(tmp_path, cluster):
    project = configured(tmp_path, dask_scheduler=cluster.scheduler_address)
    cluster.close()
    result = project.run()
    assert not result.published
    assert result.errors[0].startswith("The Dask cluster does not answer")


def test_a_row_that_kills_every_dask_worker_gets_a_clear_message(project, cluster):
    project.write("fatal.py", "import os\ndef keep(row):\n    os._exit(1)\n")
    settings = {"dask_scheduler": cluster.scheduler_address, "filters": {"function": "fatal:keep"}}
    result = project.configure([chat("Q", "A")], **settings).run()
    assert result.errors[0].startswith("A worker died while on data.jsonl from row 1")


def test_workers_that_do_not_share_the_folder_are_named(tmp_path, cluster, monkeypatch):
    monkeypatch.chdir(tmp_path)
    elsewhere = Cluster(cluster.scheduler_address, Path("/proc/self/cwd"))
    with pytest.raises(DataprepError, match="does not see /proc/self/cwd"), elsewhere.executor():
        pass
