"""The real command and the real clients, against an S3 server and a stand-in for the Hub."""

import json
import signal
import subprocess
import sys

import pytest
import yaml
from datasets import load_from_disk

from dataprep_tests.delivery.hub import TOKEN, Hub, Repository
from dataprep_tests.orchestration.servers import Webhook
from dataprep_tests.support import ROOT, dataprep, numbered_chats

pytestmark = pytest.mark.slow

KILLED_HALFWAY = """
import itertools, os, s3fs
from dataprep_assets.cli import main

put, count = s3fs.S3FileSystem._put_file, itertools.count(1)

async def put_then_die(*arguments, **options):
    await put(*arguments, **options)
    if next(count) == 6:
        os.kill(os.getpid(), 9)

s3fs.S3FileSystem._put_file = put_then_die
main()
"""


def succeeds(project, *arguments, env=None):
    done = dataprep(*arguments, cwd=project.folder, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_push_to_s3_that_is_killed_halfway_resumes(project, bucket):
    url = f"{bucket.url}/sets/test"

    def what_a_reader_gets():
        build = json.loads(bucket.get("sets/test/latest.json"))["id"]
        return {k: v.to_list() for k, v in load_from_disk(f"{url}/builds/{build}").items()}

    old = project.build(numbered_chats(10))
    succeeds(project, "push", url)
    new = project.build(numbered_chats(50), validation=0.2)
    command = [sys.executable, "-c", KILLED_HALFWAY, "push", url, "-r", project.recipe]
    assert subprocess.run(command, cwd=ROOT).returncode == -signal.SIGKILL

    copy, arrived = (
        f"{url}/builds/{new.folder.name}",
        list(filter(lambda key: new.folder.name in key, bucket.keys())),
    )
    assert len(arrived) >= 6
    assert what_a_reader_gets() == {"train": old.rows()}
    assert dataprep("verify", copy, cwd=project.folder).returncode != 0
    with pytest.raises(FileNotFoundError):
        load_from_disk(copy, storage_options={"skip_instance_cache": True})

    (resumed,) = json.loads(succeeds(project, "push", url, "--json"))
    assert 0 < resumed["files_sent"] == resumed["files"] - len(arrived)
    assert what_a_reader_gets() == {"train": new.rows(), "validation": new.rows("validation")}
    assert new.folder.name in succeeds(project, "verify", url)
    succeeds(project, "verify", copy)


def test_a_run_ends_in_the_bucket_and_a_failed_push_alerts(project, bucket):
    with Webhook() as hook:
        good = {"url": f"{bucket.url}/set", "storage_options": bucket.storage_options}
        project.configure(numbered_chats(5), push=good, alerts={"urls": hook.url})
        assert f"{bucket.url}/set/builds/" in succeeds(project, "run")
        first = bucket.get("set/latest.json")
        assert json.loads(first)["id"] == (project.output / "latest").resolve().name
        assert not any(b"dummy-secret" in bucket.get(key) for key in bucket.keys())  # noqa: SIM118

        gone = good | {"url": f"{bucket.url}-gone/set"}
        project.configure(numbered_chats(6), push=gone, alerts={"urls": hook.url})
        failed = dataprep("run", cwd=project.folder)
        assert failed.returncode == 1
        assert f"Cannot push to {bucket.url}-gone/set" in failed.stdout + failed.stderr
        assert len([alert for alert in hook.alerts if "FAIL remote_copy" in alert]) == 1


@pytest.fixture
def hub(tmp_path):
    with Hub() as server:
        server.env = {
            "HF_ENDPOINT": server.endpoint,
            "HF_TOKEN": TOKEN,
            "HF_HOME": str(tmp_path / "hub-home"),
            "HF_HUB_DISABLE_XET": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "false",
        }
        yield server


def test_a_push_to_the_hub_is_private_whole_and_opened_by_load_dataset(project, hub, monkeypatch):
    url = "hf://datasets/org/set"
    old = project.build(numbered_chats(10))
    succeeds(project, "push", url, env=hub.env)
    repository = hub.repositories["org/set"]
    assert (repository.private, repository.commits) == (True, 1)
    assert not any(path.endswith("rejected.jsonl") for path in repository.files)

    new, hub.refuses_commits = project.build(numbered_chats(20), validation=0.3), True
    failed = dataprep("push", url, cwd=project.folder, env=hub.env)
    assert (failed.returncode, TOKEN in failed.stderr) == (1, False)
    assert "Storage limit reached" in failed.stderr
    assert json.loads(repository.files["latest.json"])["id"] == old.folder.name
    uploads, hub.refuses_commits = hub.uploads, False
    succeeds(project, "push", url, env=hub.env)
    assert hub.uploads == uploads
    assert new.folder.name in succeeds(project, "verify", url, env=hub.env)

    for name, value in hub.env.items():
        monkeypatch.setenv(name, value)
    load = (
        "import datasets, json\n"
        "datasets.config.USE_PARQUET_EXPORT = False\n"  # That would ask another host.
        "print(json.dumps({k: v.to_list() for k, v in datasets.load_dataset('org/set').items()}))"
    )
    done = subprocess.run([sys.executable, "-c", load], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"train": new.rows(), "validation": new.rows("validation")}


def test_the_hub_gets_nothing_in_public_or_over_other_data_by_accident(project, hub):
    project.build(numbered_chats(3))
    hub.repositories = {"org/open": Repository(False), "org/used": Repository(True, {"a.csv": b""})}
    for name, cause in (("open", "is public"), ("used", "holds other data")):
        refused = dataprep("push", f"hf://datasets/org/{name}", cwd=project.folder, env=hub.env)
        assert (refused.returncode, cause in refused.stderr, hub.uploads) == (1, True, 0)
    succeeds(project, "push", "hf://datasets/org/open", "--public", env=hub.env)
    assert "latest.json" in hub.repositories["org/open"].files


def test_a_push_keeps_the_owners_card(project, hub):
    card = b"---\nlicense: mit\nextra_gated_prompt: Ask first.\n---\n# Ours\n\nRead this.\n"
    hub.repositories = {"org/set": (repository := Repository(True, {"README.md": card}))}
    for rows in (3, 4):
        build = project.build(numbered_chats(rows))
        succeeds(project, "push", "hf://datasets/org/set", env=hub.env)
        repository.files["README.md"] += f"Note {rows}.\n".encode()
    _, metadata, text = repository.files["README.md"].decode().split("---\n", 2)
    assert (
        yaml.safe_load(metadata).items()
        >= {"license": "mit", "extra_gated_prompt": "Ask first."}.items()
    )
    assert build.folder.name in metadata and text.count("## Sources") == 1
    assert text.startswith("# Ours\n\nRead this.\n") and text.endswith("Note 3.\nNote 4.\n")
