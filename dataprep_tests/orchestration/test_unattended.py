"""The real command, webserver, daemon and browser."""

import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from dataprep_assets import run
from dataprep_tests.chromium import chromium_page
from dataprep_tests.orchestration.launching import tick
from dataprep_tests.orchestration.servers import PATIENCE, eventually, free_port, started
from dataprep_tests.orchestration.test_definitions import latest_check
from dataprep_tests.support import ROOT, Build, chat, numbered_chats

pytestmark = pytest.mark.slow


@pytest.fixture
def page():
    with chromium_page() as page:
        yield page


def test_the_ui_shows_lineage_materializes_and_shows_a_failed_check(project, instance, request):
    often = {"refresh": {"interval_seconds": 5}}
    project.configure([*numbered_chats(3), chat("Is anyone there?", "")], **often)
    blocked, port = run(project.recipe), free_port()
    page = request.getfixturevalue("page")  # Only now: its event loop would disturb the run's.
    address = f"http://127.0.0.1:{port}"
    with started(project, "ui", "--port", port) as ui:
        ui.wait_for("Ready at")
        page.goto(f"{address}/runs")
        page.get_by_text(blocked.run_id[:8]).first.wait_for()

        page.goto(f"{address}/assets/test/data_tokens?view=checks&checkDetail=empty_labels")
        page.get_by_text("1 of 4 rows have nothing to train on").first.wait_for()
        page.get_by_text("data.jsonl:4").first.wait_for()
        page.screenshot(path=project.folder / "check.png")

        project.write("data.jsonl", numbered_chats(4))
        page.goto(re.search(r"Ready at (\S+)", ui.log.read_text())[1])
        for name in ("data_source", "data_conversations", "data_tokens", "training_set"):
            page.get_by_text(name, exact=True).first.wait_for()
        page.get_by_role("button", name="Materialize all").click()
        # The page's requests are let through only while Playwright itself is waiting.
        page.get_by_text("Launched run").first.wait_for()
        latest = eventually(
            lambda: [
                r for r in instance.get_runs() if r.run_id != blocked.run_id and r.is_finished
            ],
            "the run to end",
        )
        page.goto(f"{address}/runs/{latest[0].run_id}")
        page.get_by_text("Success", exact=True).first.wait_for()
        assert len(Build(project.output / "latest").rows()) == 4

        page.goto(f"{address}/assets/test/data_tokens?view=events")
        samples = page.get_by_role("row").filter(has_text="samples")
        samples.get_by_text("[Show Markdown]").wait_for()  # Inline, it would widen the table.

        project.configure(max_length=99, **often)
        ui.wait_for("Reloaded recipe.yaml")
        page.goto(f"{address}/assets/test/training_set?view=checks&checkDetail=row_accounting")
        page.get_by_text("Execute", exact=True).click()
        page.get_by_text("Not measured, which says nothing of the data").wait_for()

        project.write("recipe.yaml", "sources: [")
        ui.wait_for("keeps the last valid recipe")
        eventually(lambda: not latest_check(instance, "training_set", "recipe").passed, "a sign")
        page.goto(f"{address}/assets/test/training_set?view=checks&checkDetail=recipe")
        page.get_by_text("recipe.yaml, line 1").first.wait_for()
        project.configure(source={"name": "renamed"})
        eventually(lambda: ui.log.read_text().count("Reloaded") == 2, "the next reload")
        page.goto(re.search(r"Ready at (\S+)", ui.log.read_text())[1])
        page.get_by_text("renamed_tokens", exact=True).first.wait_for()

        assert ui.stop(signal.SIGINT) == 0
        assert "Traceback" not in ui.log.read_text()


def test_a_killed_ui_takes_its_children_along(project, instance):
    with started(project.configure(), "ui", "--port", free_port()) as ui:
        ui.wait_for("Ready at")
        assert ui.stop(signal.SIGKILL) == -signal.SIGKILL


def test_a_dagster_that_stops_by_itself_is_reported(project, instance, webhook):
    project.configure(alerts={"urls": webhook.url})
    with started(project, "ui", "--port", free_port()) as ui:
        ui.wait_for("Starting Dagster")
        (child,) = psutil.Process(ui.process.pid).children()
        child.kill()
        assert ui.process.wait(PATIENCE) == 1
    tick(project, instance, "monitor")
    stopped, again = webhook.alerts
    assert "Dagster stopped by itself" in stopped and "refreshes work again" in again


HOST = """
import pathlib
import dagster as dg
from dataprep_assets import build_definitions

@dg.asset(deps=[dg.AssetKey(["test", "training_set"])])
def model():
    with pathlib.Path("trained").open("a") as log:
        log.write("once")

defs = dg.Definitions.merge(
    build_definitions("recipe.yaml"),
    dg.Definitions(assets=[model], executor=dg.multiprocess_executor),
)
"""


def test_merged_definitions_run_with_a_process_per_step(project, instance, webhook):
    def materialize(rows):
        project.configure(rows, alerts={"urls": webhook.url})
        command = [sys.executable, "-m", "dagster", "asset", "materialize", "--select", "*"]
        return subprocess.run(
            [*command, "-f", project.write("host.py", HOST)],
            cwd=project.folder,
            env=os.environ | {"PYTHONPATH": str(ROOT), "DAGSTER_HOME": instance.root_directory},
            capture_output=True,
            text=True,
        )

    good = materialize(numbered_chats(3))
    assert good.returncode == 0 and "STEP_WORKER_STARTED" in good.stderr, good.stderr
    assert materialize([*numbered_chats(3), chat("Hello?", "")]).returncode != 0
    assert len(Build(project.output / "latest").rows()) == 3
    assert (project.folder / "trained").read_text() == "once"
    tick(project, instance, "monitor")
    assert ["data.jsonl:4" in alert for alert in webhook.alerts] == [True]


STALLING = """
import pathlib, time
def keep(row):
    pathlib.Path("stalled").touch()
    time.sleep(3600)
"""


@pytest.mark.parametrize(
    ("number", "status", "alerts"), [(signal.SIGINT, 130, 0), (signal.SIGKILL, -9, 1)]
)
def test_a_stopped_run_ends_as_failed(project, instance, webhook, number, status, alerts):
    project.write("rules.py", STALLING)
    settings = {"alerts": {"urls": webhook.url}}
    project.configure(numbered_chats(3), filters={"function": "rules:keep"}, **settings)
    with started(project, "run", "--workers", 2) as command:
        eventually((project.folder / "stalled").exists, "the run to get under way")
        assert command.stop(number) == status
    assert "Traceback" not in command.log.read_text()
    assert ("was interrupted" in command.log.read_text()) == (number == signal.SIGINT)

    project.configure(**settings)
    assert run(project.recipe).published
    assert [run.status.value for run in instance.get_runs()] == ["SUCCESS", "FAILURE"]
    assert ["its process was killed" in alert for alert in webhook.alerts] == [True] * alerts
