"""Variants in Dagster: their lineage, refreshes and alerts."""

import dagster as dg

from dataprep_assets import build_definitions, run
from dataprep_tests.orchestration.launching import follow, tick
from dataprep_tests.support import GPT2, numbered_chats

WATCH = {"watch": True, "settle_seconds": 0}


def names(keys):
    return {"/".join(key.path[1:]) for key in keys}


def test_the_lineage_fans_out_once_for_each_distinct_setting(project):
    variants = {
        "small": {"budget": {"rows": 2}},
        "gpt-2": {"tokenizer": GPT2},
        "gpt-2.small": {"tokenizer": GPT2, "budget": {"rows": 2}, "push": "copy"},
    }
    definitions = build_definitions(project.configure(variants=variants).recipe)
    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    parents = {
        names([k]).pop(): names(graph.get(k).parent_keys) for k in graph.get_all_asset_keys()
    }
    shared = {"data_annotations", "common_rows"}
    assert parents == {
        "data_source": set(),
        "data_conversations": {"data_source"},
        "data_annotations": {"data_conversations"},
        "data_tokens": {"data_conversations"},
        "gpt_2/data_tokens": {"data_conversations"},
        "common_rows": {"data_tokens", "gpt_2/data_tokens", "data_annotations"},
        "training_set": {"data_tokens", *shared},
        "small/training_set": {"data_tokens", *shared},
        "gpt_2/training_set": {"gpt_2/data_tokens", *shared},
        "gpt_2_small/training_set": {"gpt_2/data_tokens", *shared},
        "gpt_2_small/remote_copy": {"gpt_2_small/training_set"},
    }
    drifts = (check.asset_key for check in graph.asset_check_keys if check.name == "drift")
    assert names(drifts) == {name for name in parents if name.endswith("training_set")}


def test_a_refresh_makes_only_the_variant_that_is_due(project, instance):
    def configure(rows):
        variants = {"short": {"max_length": 64}, "small": {"budget": {"rows": rows}}}
        project.configure(variants=variants, refresh=WATCH)

    project.write("data.jsonl", numbered_chats(5))
    configure(2)
    assert follow(project, instance, tick(project, instance, "changes")).success
    assert "Nothing changed" in tick(project, instance, "changes")
    configure(3)
    request = tick(project, instance, "changes")
    assert names(request.asset_selection) == {"small/training_set"}
    assert follow(project, instance, request).success
    assert "Nothing changed" in tick(project, instance, "changes")
    (project.output / "variants/short/latest").unlink()
    assert names(tick(project, instance, "changes").asset_selection) == {"short/training_set"}


def test_one_variants_failure_stops_no_refresh_and_ends_with_its_own_recovery(
    project, instance, webhook
):
    settings = {"variants": {"a": {}, "b": {}}, "refresh": WATCH, "alerts": {"urls": webhook.url}}
    run(project.configure(numbered_chats(9), **settings).recipe)
    project.write("data.jsonl", numbered_chats(2))
    assert not run(project.recipe, variant="a").published
    assert "FAIL a/training_set drift" in webhook.alerts[0]
    assert "b/training_set" in names(tick(project, instance, "changes").asset_selection)

    assert run(project.recipe, variant="b", accept_drift=True).published
    assert len(webhook.alerts) == 1
    assert run(project.recipe, variant="a", accept_drift=True).published
    assert "OK a later run made a/training_set" in webhook.alerts[1]


def test_odd_names_load(project):
    names = ["x" * 60, "日本語", "0.5", "input", "training_set", "data_tokens", "_"]
    project.configure(variants={name: {"max_length": 99} for name in names})
    dg.Definitions.validate_loadable(build_definitions(project.recipe))
