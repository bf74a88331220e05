"""The schedule, the sensor and the monitor on a real instance, with this process as the daemon."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest

from dataprep_assets import RecipeError, build_definitions, load_recipe, run
from dataprep_assets.orchestration.alerts.outbox import outbox_file
from dataprep_assets.orchestration.names import HAS_TURN, STALLED_TAG
from dataprep_assets.orchestration.refreshes import health
from dataprep_assets.pipeline.state import State
from dataprep_assets.sources.stamps import Stamps
from dataprep_tests.images.drawing import noise, saved, showing
from dataprep_tests.images.models import write_model
from dataprep_tests.orchestration.launching import Ticker, as_served, follow, key, launch, tick
from dataprep_tests.orchestration.servers import eventually
from dataprep_tests.orchestration.test_definitions import latest_check
from dataprep_tests.support import Build, chat, numbered_chats

pytestmark = pytest.mark.slow

WATCH = {"watch": True, "settle_seconds": 0}
CRON = {"cron": "0 3 * * *", "settle_seconds": 0}
BAD = [*numbered_chats(3), chat("Hello?", "")]


def begin(project, instance, request, tags=HAS_TURN):
    """A run that has started and goes no further."""
    job = build_definitions(project.recipe).resolve_job_def("test_build")
    assets = set(request.asset_selection)
    started = dg.DagsterRunStatus.STARTED
    return instance.create_run_for_job(
        job, status=started, tags=request.tags | tags, asset_selection=assets
    )


def titles(webhook):
    return [alert.splitlines()[0].removeprefix("dataprep test: ") for alert in webhook.alerts]


@pytest.fixture
def later(monkeypatch):
    def move(seconds, now=time.time):
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move


def test_the_sensor_builds_each_change_and_leaves_data_that_failed_a_check(project, instance):
    project.configure(numbered_chats(3), refresh=WATCH)
    daemon = Ticker(project, instance)
    assert follow(project, instance, daemon.tick("changes")).success
    assert "Nothing changed" in daemon.tick("changes")
    for _ in range(3):
        shutil.rmtree(project.output)
        assert follow(project, instance, daemon.tick("changes")).success

    project.write("data.jsonl", BAD)
    assert not run(project.recipe).published
    assert "failed its checks" in daemon.tick("changes")
    project.write("data.jsonl", BAD)
    assert "failed its checks" in daemon.tick("changes")

    project.write("data.jsonl", numbered_chats(4))
    begin(project, instance, daemon.tick("changes"))
    assert "under way" in daemon.tick("changes")


def test_watch_builds_again_when_an_image_is_mended_or_edited(project, instance):
    model = write_model(project.folder / "model", "Qwen2_5_VL")
    project.configure(
        [showing(["a.png"])], tokenizer=model, refresh={"watch": True, "settle_seconds": 0}
    )
    daemon = Ticker(project, instance)
    assert not follow(project, instance, daemon.tick("changes")).success
    assert "failed its checks" in daemon.tick("changes")
    for image in (saved(noise(1)), saved(noise(2))):
        project.write("a.png", image)
        assert follow(project, instance, daemon.tick("changes")).success
        assert Build(project.output / "latest").rows()[0]["images"][0]["bytes"] == image
        assert "Nothing changed" in daemon.tick("changes")


def test_killed_runs_are_retried_and_alert_once_for_each_data(project, instance, webhook, later):
    def kill_a_run(asker="changes"):
        instance.report_run_failed(begin(project, instance, daemon.tick(asker)))
        daemon.tick("monitor")
        return len(webhook.alerts)

    project.configure(numbered_chats(3), refresh=WATCH | CRON, alerts={"urls": webhook.url})
    daemon = Ticker(project, instance)
    daemon.tick("monitor")
    assert [kill_a_run() for _ in range(3)] == [1, 1, 1]
    assert "3 runs on this data" in daemon.tick("changes")
    assert kill_a_run("schedule") == 1
    assert "4 runs on this data" in daemon.tick("changes")
    later(31 * 60)
    assert isinstance(daemon.tick("changes"), dg.RunRequest)
    later(0)
    project.write("data.jsonl", numbered_chats(4))
    assert kill_a_run() == 2


def test_a_failed_push_alerts_and_is_retried(project, instance, webhook):
    obstacle = project.write("remote", "A file stands where the folder should be.")
    settings = {"refresh": WATCH, "alerts": {"urls": webhook.url}, "push": obstacle.as_uri()}
    daemon = Ticker(project.configure(numbered_chats(3), **settings), instance)
    assert not follow(project, instance, daemon.tick("changes")).success
    obstacle.unlink()
    assert follow(project, instance, daemon.tick("changes")).success
    assert "Nothing changed" in daemon.tick("changes")
    assert titles(webhook) == ["a run failed", "runs succeed again"]
    assert all("remote_copy" in alert for alert in webhook.alerts)

    (copied,) = obstacle.glob("builds/*/train/data-*.arrow")
    whole = copied.read_bytes()
    copied.write_bytes(whole[:100])
    job = daemon.definitions.resolve_job_def("test_build")
    check = dg.AssetCheckKey(key("remote_copy"), "copy_integrity")
    alone = job.get_subset(asset_selection=set(), asset_check_selection={check})
    assert not alone.execute_in_process(instance=instance, raise_on_error=False).success
    assert follow(project, instance, daemon.tick("changes")).success
    assert copied.read_bytes() == whole


def test_a_scheduled_run_waits_for_files_to_settle(project, instance, webhook, later, monkeypatch):
    def configure(**refresh):
        settings = CRON | {"interval_seconds": 1} | refresh
        return project.configure(refresh=settings, alerts={"urls": webhook.url})

    project.write("data.jsonl", numbered_chats(3))
    daemon = Ticker(configure(settle_seconds=10**6), instance)
    assert [sensor.name for sensor in daemon.definitions.sensors] == ["test_monitor"]
    with ThreadPoolExecutor(1) as thread:
        ended = thread.submit(follow, project, instance, daemon.tick("schedule"))
        try:
            (waiting,) = eventually(instance.get_runs, "the run")
            eventually(lambda: "being written" in str(instance.all_logs(waiting.run_id)), "a wait")
            assert "waiting for its turn" in daemon.tick("schedule")
            assert daemon.tick("monitor") == "No alert is waiting."
            monkeypatch.setattr(Stamps, "written_within", lambda _, rest: rest and "data.jsonl")
            later(10**6 + 3700)
            eventually(lambda: STALLED_TAG in instance.get_runs()[0].tags, "the run to say so")
            assert "data.jsonl may still be being written" in daemon.tick("monitor")
            later(0)
            project.write("data.jsonl", numbered_chats(5))
        finally:
            configure(settle_seconds=0)
        assert ended.result().success
    assert len(Build(project.output / "latest").rows()) == 5
    assert "Nothing changed" in daemon.tick("schedule")
    daemon.tick("monitor")
    assert titles(webhook) == ["refreshes have stopped", "refreshes work again"]


def test_a_run_reads_nothing_while_another_has_the_lock(project, instance):
    daemon = Ticker(project.configure(numbered_chats(3), refresh=CRON), instance)
    with ThreadPoolExecutor(1) as thread, State(load_recipe(project.recipe)).turn():
        ended = thread.submit(follow, project, instance, daemon.tick("schedule"))
        (waiting,) = eventually(instance.get_runs, "the run")
        eventually(lambda: "another run" in str(instance.all_logs(waiting.run_id)), "a wait")
        project.write("data.jsonl", numbered_chats(5))
    assert ended.result().success and len(Build(project.output / "latest").rows()) == 5


def test_a_scheduled_tick_during_a_run_is_not_lost_and_runs_do_not_pile_up(project, instance):
    project.configure(numbered_chats(3), refresh=WATCH | CRON | {"timezone": "Europe/Oslo"})
    daemon = Ticker(project, instance)
    (defined,) = daemon.definitions.schedules
    assert (defined.execution_timezone, defined.default_status.value) == ("Europe/Oslo", "RUNNING")
    begin(project, instance, daemon.tick("schedule"))
    assert "on this data is under way" in daemon.tick("schedule")
    project.write("data.jsonl", numbered_chats(4))
    assert "under way" in daemon.tick("changes")
    begin(project, instance, daemon.tick("schedule"), tags={})
    project.write("data.jsonl", numbered_chats(5))
    assert "waiting for its turn" in daemon.tick("schedule")


def test_nothing_follows_a_terminated_run_until_the_next_scheduled_tick(project, instance):
    daemon = Ticker(project.configure(numbered_chats(3), refresh=WATCH | CRON), instance)
    instance.report_run_canceled(begin(project, instance, daemon.tick("changes")))
    assert "was canceled" in daemon.tick("changes")
    assert isinstance(daemon.tick("schedule"), dg.RunRequest)


def test_a_schedule_alone_reports_a_failed_tick_and_a_run_that_never_ends(project, instance, later):
    daemon = Ticker(project.configure(numbered_chats(3), refresh=CRON), instance)
    daemon.record("schedule", "FAILURE")
    assert "The ticks of test_schedule fail" in daemon.tick("monitor")
    begin(project, instance, daemon.tick("schedule"))
    assert daemon.tick("monitor") == "No alert is waiting."
    later(25 * 3600)
    assert "has not ended in 24 hours" in daemon.tick("monitor")


def test_a_tick_writes_no_file(project, instance):
    def files():
        own = (path for path in project.folder.rglob("*") if "dagster" not in path.parts[-5:])
        return {path: path.stat().st_mtime_ns for path in own}

    project.configure(numbered_chats(3), refresh=WATCH | CRON)
    before = files()
    for name in ("schedule", "changes"):
        assert isinstance(tick(project, instance, name), dg.RunRequest)
    assert files() == before


@pytest.mark.parametrize("known", ["started", "ticked"])
def test_a_preview_of_the_monitor_sends_nothing(project, instance, webhook, known):
    project.configure(numbered_chats(3), refresh=WATCH, alerts={"urls": webhook.url})
    loaded, outbox = build_definitions(project.recipe), outbox_file(load_recipe(project.recipe))
    project.write("recipe.yaml", "sources: [")
    preview = as_served(instance, "monitor", loaded)
    assert "recipe.yaml, line 1" in preview.skip_message and not preview.asset_events
    assert not webhook.alerts and not outbox.exists()
    assert as_served(instance, "monitor", loaded, **{known: time.time()}).asset_events
    assert titles(webhook) == ["refreshes have stopped"] and outbox.exists()


def test_a_mistyped_export_stops_refreshes_by_its_name(project, instance, webhook):
    settings = {"refresh": WATCH, "alerts": {"urls": webhook.url}}
    daemon = Ticker(project.configure(numbered_chats(3), **settings), instance)
    project.configure(**settings, exports=["parquett"])
    assert all("parquett" in daemon.tick("changes") for _ in range(2))
    assert "parquett" in daemon.tick("monitor") and "parquett" in webhook.alerts[0]
    project.configure(**settings)
    assert isinstance(daemon.tick("changes"), dg.RunRequest)
    daemon.tick("monitor")
    assert titles(webhook) == ["refreshes have stopped", "refreshes work again"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"refresh": WATCH | {"cron": "0 3 * *"}}, "refresh.cron"),
        ({"refresh": WATCH | {"cron": "0 0 30 2 *"}}, "refresh.cron"),
        ({"refresh": WATCH | {"timezone": "Europe"}}, "refresh.timezone"),
        ({"refresh": WATCH, "max_lenght": 9}, "max_lenght"),
    ],
)
def test_a_broken_recipe_is_reported_and_so_is_its_repair(
    project, instance, webhook, mistake, message
):
    def shown():
        check = dg.AssetCheckKey(key("training_set"), "refreshes")
        return instance.get_latest_asset_check_evaluation_record(check).evaluation

    good = {"refresh": WATCH, "alerts": {"urls": webhook.url}}
    daemon = Ticker(project.configure(numbered_chats(3), **good), instance)
    with pytest.raises(RecipeError, match=message):
        build_definitions(project.configure(numbered_chats(4), **good | mistake).recipe)
    for _ in range(2):
        assert message in daemon.tick("changes")
        assert message in daemon.tick("monitor")
    assert not shown().passed and message in shown().metadata["summary"].value
    project.configure(**good)
    assert isinstance(daemon.tick("changes"), dg.RunRequest)
    assert [daemon.tick("monitor") for _ in range(2)] == ["No alert is waiting."] * 2
    assert titles(webhook) == ["refreshes have stopped", "refreshes work again"]
    assert message in webhook.alerts[0] and shown().passed


def test_assets_that_a_dead_run_left_red_are_made_again(project, instance):
    project.configure(numbered_chats(3), refresh=WATCH)
    daemon = Ticker(project, instance)
    first = daemon.tick("changes")
    assert follow(project, instance, first).success
    dead = begin(project, instance, dg.RunRequest(asset_selection=first.asset_selection))
    for asset in first.asset_selection:
        planned = dg._core.events.AssetMaterializationPlannedData(asset)
        event = dg.DagsterEvent.build_asset_materialization_planned_event(
            "test_build", "s", planned
        )
        instance.report_dagster_event(event, dead.run_id)
    instance.report_run_failed(dead)
    again = daemon.tick("changes")
    assert again.asset_selection == first.asset_selection
    assert follow(project, instance, again).success
    assert "Nothing changed" in daemon.tick("changes")


def test_whatever_else_stops_refreshes_is_reported(project, instance, webhook, later, monkeypatch):
    def alerted(text):
        daemon.tick("changes")
        assert text in daemon.tick("monitor") and text in webhook.alerts[-1]

    settings = {"refresh": WATCH, "alerts": {"urls": webhook.url}}
    daemon = Ticker(project.configure(numbered_chats(3), **settings), instance)
    project.configure(**settings, source={"name": "renamed"})
    assert "Reload" in daemon.tick("changes")
    assert daemon.tick("monitor") == "No alert is waiting."
    monkeypatch.setattr(health, "_RELOAD_SECONDS", 0)
    alerted("Reload this code location")

    project.configure(**settings | {"refresh": WATCH | {"settle_seconds": 60}})
    assert "being written" in daemon.tick("changes")
    assert daemon.tick("monitor") == "No alert is waiting."
    with monkeypatch.context() as patch:
        patch.setattr(Stamps, "written_within", lambda *_: "data.jsonl")
        later(3700)
        alerted("data.jsonl may still be being written")
        waiting = begin(project, instance, dg.RunRequest(asset_selection=[key("data_source")]), {})
        alerted("data.jsonl may still be being written")
        instance.report_run_canceled(waiting)
    daemon.tick("changes")
    daemon.tick("monitor")

    for _ in range(3):
        daemon.record("changes", "FAILURE")
    assert "The ticks of test_changes fail" in daemon.tick("monitor")
    stopped, again = "refreshes have stopped", "refreshes work again"
    assert titles(webhook) == [stopped, again, stopped, again, stopped]


def test_a_set_that_is_not_refreshed_in_time_is_reported(project, instance, webhook, later):
    project.configure(
        numbered_chats(3), refresh={"max_age_hours": 26}, alerts={"urls": webhook.url}
    )
    daemon = Ticker(project, instance)
    policy = daemon.definitions.resolve_asset_graph().get(key("training_set")).freshness_policy
    assert policy.fail_window.to_timedelta().total_seconds() == 26 * 3600
    assert launch(project, instance).success
    later(25 * 3600)
    assert daemon.tick("monitor") == "No alert is waiting."
    later(27 * 3600)
    assert all("over 26 hours" in daemon.tick("monitor") for _ in range(2))
    assert launch(project, instance).success
    daemon.tick("monitor")
    assert titles(webhook) == ["refreshes have stopped", "refreshes work again"]


def test_loaded_definitions_follow_the_recipes_file(project, instance):
    assert launch(project.configure(numbered_chats(3), refresh=WATCH), instance).success
    loaded = build_definitions(project.recipe)
    project.configure(refresh=WATCH, seed=3)
    request = tick(project, instance, "changes", loaded)
    assert [key.path[-1] for key in request.asset_selection] == ["training_set"]
    assert request.tags["dataprep/why"] == "training_set: its settings or its code changed"
    project.configure(refresh=WATCH, screen="skip")
    assert "Reload" in tick(project, instance, "changes", loaded)
    project.write("recipe.yaml", "sources: [")
    assert "recipe.yaml, line 1" in tick(project, instance, "changes", loaded)


def test_a_tick_that_the_recipe_no_longer_asks_for_starts_nothing(project, instance):
    daemon = Ticker(project.configure(numbered_chats(3), refresh=WATCH | CRON), instance)
    for refresh, off, on in ((CRON, "changes", "schedule"), (WATCH, "schedule", "changes")):
        project.configure(refresh=refresh)
        assert "no longer asks" in daemon.tick(off)
        assert isinstance(request := daemon.tick(on), dg.RunRequest)
    assert follow(project, instance, request).success
    project.configure(refresh=WATCH | CRON)
    assert (
        daemon.tick("schedule")
        == daemon.tick("changes")
        == "Nothing changed since the latest build."
    )


def test_a_broken_recipe_shows_without_refreshes(project, instance, webhook, later):
    daemon = Ticker(project.configure(alerts={"urls": webhook.url}), instance)
    project.configure(max_lenght=9)
    later(60)
    assert "max_lenght" in daemon.tick("monitor")
    shown = latest_check(instance, "training_set", "recipe")
    assert not shown.passed and "max_lenght" in shown.metadata["summary"].value
    project.configure()
    daemon.tick("monitor")
    assert latest_check(instance, "training_set", "recipe").passed and not webhook.alerts


def test_a_recipe_that_is_half_saved_sends_no_alert(project, instance, webhook, later):
    settings = {"refresh": {"watch": True, "settle_seconds": 600}, "alerts": {"urls": webhook.url}}
    daemon = Ticker(project.configure(**settings), instance)
    for save in (lambda: project.write("recipe.yaml", "sour"), project.recipe.unlink):
        save()
        daemon.tick("monitor")
    assert not webhook.alerts
    later(601)
    daemon.tick("monitor")
    assert titles(webhook) == ["refreshes have stopped"]
