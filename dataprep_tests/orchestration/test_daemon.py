"""Refreshes and alerts under the real `dataprep ui`. Each start serves several scenarios."""

import email
import email.policy
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest
from aiosmtpd.controller import Controller

from dataprep_assets import load_recipe
from dataprep_assets.orchestration.local.instance import open_instance
from dataprep_assets.orchestration.local.ui_server import _query
from dataprep_tests.docs.pages import example
from dataprep_tests.orchestration.postgres import postgres
from dataprep_tests.orchestration.servers import PATIENCE, eventually, free_port, started
from dataprep_tests.support import Build, chat, numbered_chats

pytestmark = pytest.mark.slow

RULES = """
import pathlib, time
def keep(row):
    folder = pathlib.Path(__file__).parent
    while (folder / "hold").exists():
        (folder / "held").touch()
        time.sleep(0.2)
    return True
"""
PLACE = 'repositoryName: "__repository__", repositoryLocationName: "dataprep"'


@pytest.fixture
def mailbox():
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            message = email.message_from_bytes(envelope.content, policy=email.policy.default)
            self.append(message.get_body(("plain",)).get_content())
            return "250 OK"

    box = Mailbox()
    controller = Controller(box, "127.0.0.1", free_port(), ready_timeout=60)
    box.url = f"mailto://127.0.0.1:{controller.port}?from=a@example.com&to=b@example.com"
    controller.start()
    yield box
    controller.stop()


class Observer:
    """Sees what a user would see in the UI and the folder, and presses the UI's buttons."""

    def __init__(self, project, instance):
        self.project, self.instance, self.port = project, instance, free_port()

    def ask(self, query):
        answer = _query(self.port, query)
        assert "errors" not in answer, answer
        return next(iter(answer["data"].values()))

    def state(self, name):
        states = self.instance.all_instigator_state()
        return next((s for s in states if s.instigator_name == f"test_{name}"), None)

    def says(self, name, text):
        """Wait for a new tick that skips with this text."""

        def ticks():
            state = self.state(name)
            found = state and self.instance.get_ticks(state.instigator_origin_id, state.selector_id)
            return found or []

        seen = {tick.tick_id for tick in ticks()}
        eventually(
            lambda: any(t.tick_id not in seen and text in (t.skip_reason or "") for t in ticks()),
            f"{name} to say: {text}",
        )

    def rows(self):
        latest = self.project.output / "latest"
        return len(Build(latest.resolve()).rows()) if latest.exists() else 0

    def held_run(self):
        eventually((self.project.folder / "held").exists, "a run to get under way")
        return self.instance.get_runs(limit=1)[0]

    def terminate(self, run):
        self.ask(f'mutation {{ terminateRun(runId: "{run.run_id}") {{ __typename }} }}')
        eventually(lambda: self.instance.get_run_by_id(run.run_id).is_finished, "it to end")
        (self.project.folder / "held").unlink(missing_ok=True)
        assert self.instance.get_run_by_id(run.run_id).status is dg.DagsterRunStatus.CANCELED

    def refreshes_check(self):
        check = self.ask(
            """{ assetNodeOrError(assetKey: {path: ["test", "training_set"]}) { ... on AssetNode {
                assetChecksOrError { ... on AssetChecks {
                    checks { name executionForLatestMaterialization { status } } } } } } }"""
        )["assetChecksOrError"]["checks"]
        (shown,) = (
            c["executionForLatestMaterialization"] for c in check if c["name"] == "refreshes"
        )
        return shown and shown["status"]


def test_refreshes_obey_and_alerts_arrive_once(project, instance, webhook, mailbox):
    def configure(refresh=None, **more):
        project.configure(
            refresh={"interval_seconds": 3, "settle_seconds": 0} | (refresh or {"watch": True}),
            alerts={"urls": [webhook.url, mailbox.url]},
            filters={"function": "rules:keep"},
            timeout_seconds=3600,
            **more,
        )

    def alerted(*texts):
        expected.append(texts)
        eventually(lambda: len(mailbox) >= len(expected) <= len(webhook.alerts), texts)

    see, expected, hold = Observer(project, instance), [], project.write("hold", "")
    project.write("rules.py", RULES)
    project.write("data.jsonl", numbered_chats(5))
    configure({"cron": "* * * * *", "timezone": "Asia/Tokyo"})
    with started(project, "ui", "--port", see.port) as ui:
        ui.wait_for("Ready at")

        # A scheduled run outlasts a change, so another waits. Both are terminated.
        scheduled = see.held_run()
        assert scheduled.tags["dagster/schedule_name"] == "test_schedule"
        project.write("data.jsonl", numbered_chats(6))
        (waiting,) = eventually(lambda: instance.get_runs()[:-1], "the next tick's run")
        eventually(lambda: "another run" in str(instance.all_logs(waiting.run_id)), "it to wait")
        state = see.state("schedule")
        schedule = f"{state.instigator_origin_id}::{state.selector_id}"
        see.ask(f'mutation {{ stopRunningSchedule(id: "{schedule}") {{ __typename }} }}')
        see.terminate(waiting)
        assert not instance.get_run_stats(waiting.run_id).materializations
        see.terminate(scheduled)

        # `dataprep run` shows under the job, obeys Terminate, and is not started again.
        configure()
        ui.wait_for("Reloaded")
        see.says("changes", "was canceled")
        with started(project, "run", "--workers", 1) as command:
            own = see.held_run()
            tag = '{key: ".dagster/repository", value: "__repository__@dataprep"}'
            listed = see.ask(
                f"""{{ runsOrError(filter: {{pipelineName: "test_build", tags: [{tag}]}})
                    {{ ... on Runs {{ results {{ id }} }} }} }}"""
            )
            assert [run["id"] for run in listed["results"]] == [
                run.run_id for run in (own, waiting, scheduled)
            ]
            see.terminate(own)
            assert command.process.wait(PATIENCE) == 130
            assert f"Run {own.run_id} was terminated in the UI" in command.log.read_text()
        see.says("changes", f"Run {own.run_id} on this data was canceled")

        hold.unlink()
        project.write("data.jsonl", [*numbered_chats(7), chat("A private question", "")])
        alerted("data_tokens empty_labels", "data.jsonl:8", f"http://127.0.0.1:{see.port}/runs/")
        see.says("changes", "failed its checks")
        project.write("data.jsonl", numbered_chats(7))
        alerted("a later run made training_set")
        assert see.rows() == 7

        # While the recipe is misspelled, a run that is launched by hand dies as it loads.
        see.says("changes", "Nothing changed")
        configure(max_lenght=9)
        alerted("max_lenght")
        eventually(lambda: see.refreshes_check() == "FAILED", "the sign in the UI")
        job = f'executionParams: {{selector: {{{PLACE}, jobName: "test_build"}}}}'
        see.ask(f"mutation {{ launchRun({job}) {{ __typename }} }}")
        alerted("the run could not start. ", "max_lenght")
        configure()
        alerted("nothing holds refreshes up")
        alerted("a later run made training_set")
        see.says("changes", "Nothing changed")
        assert see.refreshes_check() == "SUCCEEDED"
        assert instance.get_runs()[0].asset_selection == scheduled.asset_selection

        project.write("hold", "")
        project.write("data.jsonl", numbered_chats(9))
        last = see.held_run()
        project.write("rules.py", b"# caf\xe9\n")
        ui.wait_for("rules.py")
        assert ui.stop(signal.SIGINT) == 0
        assert "Traceback" not in ui.log.read_text()

    assert instance.get_run_by_id(last.run_id).status is dg.DagsterRunStatus.CANCELED
    assert len(instance.get_runs()) == 8
    for received in (webhook.alerts, mailbox):
        for texts, alert in zip(expected, received, strict=True):
            assert all(text in alert for text in texts) and "private" not in alert
    assert "hush-hush" not in next(project.folder.glob(".dataprep/ui/*.log")).read_text()


def test_a_large_bucket_is_watched_and_pushed_to_on_postgres(project, bucket, monkeypatch):
    def put(number, rows):
        bucket.put(f"live/{number:04}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    def pushed_rows():
        build = json.loads(bucket.get("sets/latest.json"))["id"]
        return json.loads(bucket.get(f"sets/builds/{build}/manifest.json"))["splits"]["train"][
            "rows"
        ]

    pytest.importorskip("dagster_postgres")
    with ThreadPoolExecutor(4) as pool:  # A listing's page holds 1,000, and these come first.
        list(pool.map(lambda number: bucket.put(f"live/{number:04}.log", "x"), range(1000)))
    for number in range(1000, 1010):
        put(number, numbered_chats(1, number))
    page = bucket.client.list_objects_v2(Bucket=bucket.name)
    assert page["IsTruncated"] and not any(".jsonl" in entry["Key"] for entry in page["Contents"])
    project.write("home/dagster.yaml", example("operating.md", "storage:\n"))
    project.configure(
        source={"path": f"{bucket.url}/live/*.jsonl"},
        refresh={"watch": True, "interval_seconds": 5, "max_age_hours": 24},
        push=f"{bucket.url}/sets",
    )
    with postgres() as url:
        monkeypatch.setenv("DAGSTER_HOME", str(project.folder / "home"))
        monkeypatch.setenv("DAGSTER_PG_URL", url)
        with open_instance(load_recipe(project.recipe)) as instance:
            assert type(instance.run_storage).__name__ == "PostgresRunStorage"
            see = Observer(project, instance)
            with started(project, "ui", "--port", see.port) as ui:
                ui.wait_for("Ready at")
                see.says("changes", "Nothing changed")
                assert pushed_rows() == 10
                put(1005, numbered_chats(3, 2000))
                put(1010, numbered_chats(1, 3000))
                eventually(lambda: see.rows() == 13, "the grown file and the new one")
                see.says("changes", "Nothing changed")
                assert pushed_rows() == 13
                freshness = see.ask(
                    """{ assetNodeOrError(assetKey: {path: ["test", "training_set"]})
                        { ... on AssetNode { freshnessStatusInfo { freshnessStatus } } } }"""
                )
                assert freshness["freshnessStatusInfo"]["freshnessStatus"] == "HEALTHY"
            assert all(run.is_success for run in instance.get_runs())
