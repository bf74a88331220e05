import logging

import dagster as dg
import pytest
from typer.testing import CliRunner

from dataprep_assets import RecipeError, build_definitions, run
from dataprep_assets.cli import app
from dataprep_assets.orchestration import dead_runs
from dataprep_tests.docs.pages import example
from dataprep_tests.orchestration.launching import key, launch, tick
from dataprep_tests.orchestration.servers import Webhook
from dataprep_tests.support import LENIENT, chat, numbered_chats

BAD = [*numbered_chats(3), chat("My private question", "")]


def test_a_fault_is_sent_once_until_its_data_changes_or_it_returns(project, instance, webhook):
    def again(rows):
        project.write("data.jsonl", rows)
        launch(project, instance, [key(f"data_{s}") for s in ("source", "conversations", "tokens")])
        tick(project, instance, "monitor")
        return len(webhook.alerts)

    project.configure(BAD, alerts={"urls": webhook.url, "ui_url": "http://127.0.0.1:4000/"})
    result = run(project.recipe)
    shown = example("operating.md", "dataprep shop:").replace("shop", "test")
    assert webhook.alerts[0].splitlines() == [
        *shown.splitlines()[:-1],
        f"http://127.0.0.1:4000/runs/{result.run_id}",
    ]
    other = [*numbered_chats(3), chat("Another", "")]
    assert [again(rows) for rows in (BAD, other, numbered_chats(3), other)] == [1, 2, 2, 3]


@pytest.mark.parametrize(("level", "sent"), [("fail", []), ("warn", [1])])
def test_warnings_are_sent_by_level_and_need_no_daemon(project, instance, webhook, level, sent):
    project.configure(BAD, checks=LENIENT, alerts={"urls": webhook.url, "level": level})
    assert launch(project, instance).success
    assert [alert.count("WARN") for alert in webhook.alerts] == sent


def test_an_outage_is_retried_for_its_own_url(project, instance, webhook, caplog):
    with Webhook() as flaky, caplog.at_level(logging.DEBUG):
        flaky.down = True
        project.configure(alerts={"urls": [flaky.url, webhook.url]})
        (note,) = run(project.recipe).notes
        assert "alerts.urls[0] will be retried" in note
        assert "will be retried" in tick(project, instance, "monitor")
        flaky.down = False
        assert [tick(project, instance, "monitor") for _ in range(2)] == [
            "No alert is waiting."
        ] * 2
    assert len(webhook.alerts) == 1 and flaky.alerts == webhook.alerts
    stored = [path.read_bytes() for path in project.folder.glob(".dataprep/**/*") if path.is_file()]
    assert "hush-hush" not in caplog.text + note
    assert not any(b"hush-hush" in content for content in stored)


def test_a_failed_step_is_sent_without_its_rows(project, instance, webhook):
    project.configure([{"private": "private"}], alerts={"urls": webhook.url})
    assert not run(project.recipe).published
    (alert,) = webhook.alerts
    assert "FAIL data_conversations" in alert and "private" not in alert


def test_a_recovery_is_sent_and_a_files_name_stays_one_line(project, instance, webhook):
    name = "logs/a\x1b[2J\nFAIL forged.jsonl"
    project.write(name, BAD)
    project.configure(source={"path": "logs"}, alerts={"urls": webhook.url})
    assert not launch(project, instance).success
    project.write(name, numbered_chats(3))
    assert launch(project, instance).success
    tick(project, instance, "monitor")
    failure, recovery = (alert.splitlines() for alert in webhook.alerts)
    assert failure[3] == r"  First at logs/a\x1b[2J\nFAIL forged.jsonl:4"
    assert recovery[:2] == ["dataprep test: runs succeed again", "OK a later run made training_set"]


def test_runs_from_before_alerts_were_set_are_not_sent(project, instance, webhook):
    assert not run(project.configure().recipe).published
    project.configure(alerts={"urls": webhook.url})
    tick(project, instance, "monitor")
    assert not webhook.alerts


def test_the_daemon_fails_a_dead_run_and_spares_a_live_one(project, instance, webhook):
    project.configure(alerts={"urls": webhook.url})
    job = build_definitions(project.recipe).resolve_job_def("test_build")
    dead, live = (
        instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED, tags=job.run_tags)
        for _ in range(2)
    )
    with dead_runs.alive(instance, live.run_id):
        dead_runs._leases(instance).mkdir(exist_ok=True)
        (dead_runs._leases(instance) / f"{dead.run_id}.0.running").touch()
        tick(project, instance, "monitor")
    assert [run.status.value for run in instance.get_runs()] == ["STARTED", "FAILURE"]
    (alert,) = webhook.alerts
    assert "killed" in alert and dead.run_id in alert


def test_the_test_alert_reports_each_url(project, webhook):
    project.configure(alerts={"urls": [webhook.url, "nonsense://hush-hush"]})
    result = CliRunner().invoke(app, ["alert", str(project.recipe)])
    assert (result.exit_code, len(webhook.alerts)) == (1, 1)
    assert result.output.splitlines() == [
        "alerts.urls[0]: sent",
        "alerts.urls[1]: not sent, as it is not a URL that apprise knows",
    ]
    result = CliRunner().invoke(app, ["alert", str(project.configure().recipe)])
    assert isinstance(result.exception, RecipeError)
