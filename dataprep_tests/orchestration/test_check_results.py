"""What the UI says after steps that are launched by hand."""

import dagster as dg
import pytest
from markdown_it import MarkdownIt

from dataprep_assets import build_definitions
from dataprep_tests.browser.visiting import browsing
from dataprep_tests.orchestration.launching import key, launch
from dataprep_tests.orchestration.test_definitions import latest_check
from dataprep_tests.orchestration.test_metadata import shown
from dataprep_tests.support import (
    LENIENT,
    SMOLLM2,
    chat,
    numbered_chats,
    read_lines,
    reference_tokenizer,
    verdict,
)

BROKEN = [*numbered_chats(3), {"messages": 3}]


def execute(project, instance, asset, name):
    job = build_definitions(project.recipe).resolve_job_def("test_build")
    check = dg.AssetCheckKey(key(asset), name)
    job.get_subset(asset_selection=set(), asset_check_selection={check}).execute_in_process(
        instance=instance, raise_on_error=False
    )
    return latest_check(instance, asset, name)


@pytest.mark.slow
def test_readable_alone_looks_at_the_files(project, instance):
    data, away = project.write("data.jsonl", numbered_chats(2)), project.folder / "away"
    assert launch(project, instance, [key("data_source")]).success
    data.rename(away)
    assert not execute(project, instance, "data_source", "readable").passed
    assert not launch(project, instance, [key("data_source")]).success

    def advises_to_start_again():
        result = launch(project, instance, [key("data_conversations")])
        (failure,) = result.get_step_failure_events()
        return "starting at data_source" in failure.step_failure_data.user_failure_data.description

    assert not advises_to_start_again()
    away.rename(data)
    assert execute(project, instance, "data_source", "readable").passed
    assert advises_to_start_again()


@pytest.mark.slow
def test_a_new_threshold_shows_upstream_when_only_the_training_set_is_made(project, instance):
    project.configure([*numbered_chats(3), chat("Hello?", "")])
    assert not launch(project, instance).success
    failed = latest_check(instance, "data_tokens", "empty_labels")
    assert failed.description.startswith("A failure")

    for limits, passed in (({"fail": 0.5}, False), ({"warn": 0.4, "fail": 0.5}, True)):
        project.configure(checks={"empty_labels": limits})
        result = launch(project, instance, [key("training_set")])
        now = latest_check(instance, "data_tokens", "empty_labels")
        assert result.success and now.passed == passed and "report" not in now.metadata
        assert passed or (now.severity.value, now.description[:14]) == ("WARN", "Only a warning")
        repeated = [e for e in result.get_asset_check_evaluations() if e.asset_key == now.asset_key]
        assert [evaluation.check_name for evaluation in repeated] == ["empty_labels"]


@pytest.mark.slow
def test_a_warning_from_its_rows_to_their_correction(project, instance):
    assert launch(project.configure(BROKEN, checks=LENIENT), instance).success
    warned = latest_check(instance, "data_conversations", "rejected_rows")
    assert warned.description.startswith("Only a warning") and "changed" not in warned.description
    assert not [v for v in warned.metadata.values() if isinstance(v, dg.PathMetadataValue)]
    (reject,) = read_lines(project.output / "latest" / "rejected.jsonl")
    plot = f"rejected: {reject['reason']}"
    assert (reject["row"], shown(instance, "training_set")[plot].value) == (4, 1)

    for rows, outdated in ((BROKEN, False), (numbered_chats(4), True)):
        project.write("data.jsonl", rows)
        launch(project, instance, [key("data_conversations")])
        again = latest_check(instance, "data_conversations", "rejected_rows")
        assert ("starting at data_source" in again.description) == outdated

    assert launch(project, instance).success
    assert latest_check(instance, "data_conversations", "rejected_rows").passed
    assert [shown(instance, a)[plot].value for a in ("data_conversations", "training_set")] == [
        0,
        0,
    ]


@pytest.mark.slow
def test_a_link_opens_the_rows_of_its_own_run(project, instance):
    def links():
        check = latest_check(instance, "data_conversations", "rejected_rows").metadata
        own = (check, shown(instance, "data_conversations"))
        return ["/rows" + metadata["browse"].value.partition("/rows")[2] for metadata in own]

    launch(project.configure(BROKEN, checks=LENIENT), instance)
    published = links()
    launch(project.configure([*BROKEN[::-1], {"messages": 4}]), instance)
    blocked = links()
    with browsing(project) as site:
        assert [site.get(link).rows for link in published] == [[4], [1, 2, 3, 4]]
        assert [site.get(link).rows for link in blocked] == [[1, 5], [1, 2, 3, 4, 5]]
        launch(project.configure(BROKEN[::-1], checks=LENIENT), instance)
        assert [site.get(link).rows for link in (links()[0], published[0])] == [[1], [4]]
        assert "has no rows to show" in site.request("GET", blocked[0]).text


@pytest.mark.slow
def test_a_check_on_an_asset_that_is_out_of_date_only_says_so(project, instance, webhook):
    project.configure(numbered_chats(3), alerts={"urls": webhook.url})
    assert launch(project, instance).success
    project.configure(max_length=99, alerts={"urls": webhook.url})
    for asset, check in (("training_set", "row_accounting"), ("data_tokens", "truncation_rate")):
        result = execute(project, instance, asset, check)
        assert result.severity.value == "WARN" and result.description.startswith("Not measured")
        assert "`data_tokens` is out of date" in result.metadata["summary"].value
    assert not webhook.alerts and not launch(project, instance, [key("training_set")]).success
    assert "training_set was not made. `data_tokens` is out of date" in webhook.alerts[0]


@pytest.mark.slow
def test_one_materialization_mends_a_cut_file_of_the_build(project, instance):
    file = next(project.build(numbered_chats(3)).folder.glob("train/*.arrow"))
    file.write_bytes((whole := file.read_bytes())[:-99])
    assert not execute(project, instance, "training_set", "arrow_validity").passed
    assert launch(project, instance, [key("training_set")]).success
    assert latest_check(instance, "training_set", "arrow_validity").passed
    assert file.read_bytes() == whole


def test_the_builds_advice_on_length_holds_for_every_source(project):
    longest = chat("Tell me all.", "And then. " * 60)
    project.write("often.jsonl", [chat("Tell me.", "And so. " * 20), *numbered_chats(1)])
    project.write("once.jsonl", [longest, *numbered_chats(9)])
    sources = [{"path": "often.jsonl"}, {"path": "once.jsonl", "overlength": "truncate"}]
    build = project.build(sources=sources, max_length=64, checks=LENIENT)
    length = len(reference_tokenizer(SMOLLM2).apply_chat_template(longest["messages"])["input_ids"])
    advice = verdict(build.result, "training_set", "truncation_rate").advice
    assert advice.startswith(f"They are cut or dropped. `max_length: {length}` would keep them all")


def test_a_name_that_no_key_can_spell_starts_the_description(project):
    names = ["質問", "回答", "*a*`<b>", "plain"]
    project.configure(sources=[{"name": name, "path": "data.jsonl"} for name in names])
    specs = build_definitions(project.recipe).resolve_all_asset_specs()
    html = [MarkdownIt().renderInline(spec.description) for spec in specs]
    assert len(set(html)) == len(html)
    for name in ("質問", "回答", "*a*`&lt;b&gt;"):
        assert sum(text.startswith(f"<code>{name}</code>: ") for text in html) == 4
