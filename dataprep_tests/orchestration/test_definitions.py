import runpy
import shutil
import socket
from functools import partial

import dagster as dg
import pytest
import yaml
from dagster.components.testing import create_defs_folder_sandbox

from dataprep_assets import DataprepError, RecipeError, build_definitions, load_recipe, run
from dataprep_assets.orchestration import component
from dataprep_assets.orchestration.local.ui_server import serve
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_tests.docs.pages import example
from dataprep_tests.orchestration.launching import key, launch, unsynced_assets
from dataprep_tests.support import ROOT, Project, chat, numbered_chats


def latest_check(instance, asset, name):
    check = dg.AssetCheckKey(key(asset), name)
    return instance.get_latest_asset_check_evaluation_record(check).evaluation


def test_the_graph_loads_without_data_or_tokenizer(project):
    project.configure(tokenizer="nobody/nothing", decontaminate="exam.jsonl")
    repository = build_definitions(project.recipe).get_repository_def()
    graph = repository.asset_graph
    assert {
        node.key.to_user_string(): (
            sorted(parent.path[-1] for parent in node.parent_keys),
            " ".join(sorted(check.name for check in node.check_keys)),
        )
        for node in graph.asset_nodes
    } == {
        "test/data_source": ([], "readable"),
        "test/exam_evaluation": ([], "readable"),
        "test/data_conversations": (
            ["data_source"],
            "arrow_validity length_bias rejected_rows tiny_images unread_data unusable_exchanges",
        ),
        "test/data_tokens": (
            ["data_conversations"],
            "arrow_validity empty_labels rejected_rows stop_token text_integrity truncation_rate "
            "unread_data",
        ),
        "test/data_annotations": (
            ["data_conversations", "exam_evaluation"],
            "arrow_validity boilerplate garbled_text personal_data repetition secrets tool_schema",
        ),
        "test/training_set": (
            ["data_annotations", "data_tokens", "exam_evaluation"],
            "arrow_validity build_content contamination_rate drift empty_labels prompt_parity "
            "recipe rejected_rows row_accounting second_opinion split_leakage truncation_rate",
        ),
    }
    assert all(node.description and node.group_name == "test" for node in graph.asset_nodes)
    assert [sensor.name for sensor in repository.sensor_defs] == ["test_monitor"]
    assert not repository.schedule_defs
    assert [path.name for path in project.folder.iterdir()] == ["recipe.yaml"]


def test_a_check_that_cannot_apply_does_not_exist(project):
    def checks(**source):
        project.configure(source=source)
        graph = build_definitions(project.recipe).resolve_asset_graph()
        return {check.name for check in graph.asset_check_keys}

    every = checks()
    assert every - checks(format="alpaca") == {"length_bias", "unusable_exchanges"}
    assert every - checks(format="preference") == {"unusable_exchanges"}
    assert every - checks(format="api_log") == {"length_bias"}
    assert every - checks(screen={"boilerplate": "skip"}) == {"boilerplate"}


def test_a_check_that_the_rows_give_nothing_to_measure_has_no_verdict(project):
    build = project.build(numbered_chats(2))
    assert "length_bias" not in {verdict.check for verdict in build.result.verdicts}
    assert "length_bias" not in {verdict["check"] for verdict in build.manifest["verdicts"]}


def test_the_training_set_names_an_input_that_was_left_out(project, instance):
    project.configure(numbered_chats(2))
    names = ("data_source", "data_conversations", "data_tokens", "training_set")
    (failure,) = launch(project, instance, list(map(key, names))).get_step_failure_events()
    assert "`data_annotations` is out of date" in failure.step_failure_data.error.message


def test_the_run_config_sets_the_workers(project, instance, monkeypatch):
    counts = []
    monkeypatch.setattr(
        component, "Pipeline", lambda recipe, n: counts.append(n) or Pipeline(recipe, 1)
    )
    job = build_definitions(project.configure(numbered_chats(2)).recipe).resolve_job_def(
        "test_build"
    )
    config = {"resources": {"dataprep_test": {"config": {"workers": 3}}}}
    assert job.execute_in_process(config, instance, asset_selection=[key("data_source")]).success
    assert counts == [3]


def test_two_recipes_merge_with_other_definitions(project):
    other = Project(project.folder / "other").configure(name="other", refresh={"watch": True})
    theirs = dg.Definitions(
        assets=[dg.AssetSpec("model", deps=[key("training_set")])],
        executor=dg.multiprocess_executor,
    )
    merged = dg.Definitions.merge(
        build_definitions(project.configure().recipe),
        build_definitions(load_recipe(other.recipe)),
        theirs,
    )
    dg.Definitions.validate_loadable(merged)
    assert len(merged.resolve_all_asset_specs()) == 11
    assert merged.resolve_job_def("other_build").executor_def is dg.in_process_executor


@pytest.mark.parametrize("stated", [None, "../../../../elsewhere"])
def test_the_component_loads_from_defs_yaml_and_writes_nothing_in_its_package(stated):
    with create_defs_folder_sandbox() as sandbox:
        folder, root = sandbox.defs_folder_path / "data", sandbox.project_root
        Project(folder).configure(numbered_chats(2), work_folder=stated, push="copy")
        (folder / "defs.yaml").write_text(example("python.md", "type: "))
        with sandbox.build_all_defs() as definitions:
            assert definitions.resolve_job_def("test_build").execute_in_process().success
        work = root / "elsewhere" if stated else root
        assert {".dataprep", "output", "copy"} <= {path.name for path in work.iterdir()}
        assert {path.name for path in folder.iterdir()} == {
            "data.jsonl",
            "defs.yaml",
            "recipe.yaml",
        }


def test_deps_put_a_source_below_other_assets_and_change_no_build(project):
    @dg.asset(key=["warehouse", "tickets"])
    def tickets():
        project.write("data.jsonl", numbered_chats(2))

    project.configure(source={"deps": ["warehouse/tickets", "raw_lake"]})
    whole = dg.Definitions(
        assets=[tickets], jobs=[dg.define_asset_job("all")], executor=dg.in_process_executor
    )
    definitions = dg.Definitions.merge(build_definitions(project.recipe), whole)
    parents = definitions.resolve_asset_graph().get(key("data_source")).parent_keys
    assert parents == {dg.AssetKey(["warehouse", "tickets"]), dg.AssetKey("raw_lake")}
    assert definitions.resolve_job_def("all").execute_in_process().success
    assert project.run().unchanged
    result = project.configure().run()
    assert result.unchanged and not result.notes


@pytest.mark.parametrize("deps", ["", "a//b", "raw tickets", "test/training_set", [["a", "b"]]])
def test_deps_have_to_be_keys_of_other_assets(project, deps):
    with pytest.raises(RecipeError, match="deps"):
        build_definitions(project.configure(source={"deps": deps}).recipe)


def test_the_workspace_loads_a_copy_of_the_example_or_the_named_recipe(project, monkeypatch):
    def groups():
        (location,) = yaml.safe_load((ROOT / "workspace.yaml").read_text())["load_from"]
        definitions = runpy.run_module(location["python_module"]["module_name"])["defs"]
        dg.Definitions.validate_loadable(definitions)
        return {spec.group_name for spec in definitions.resolve_all_asset_specs()}

    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    assert groups() == {"example"}
    assert len(list(project.folder.glob("cache/dataprep-assets/*/data/faq.csv"))) == 1
    monkeypatch.setenv("DATAPREP_RECIPE", str(project.configure().recipe))
    assert groups() == {"test"}


@pytest.mark.parametrize("name", ["input", "class", "a-b", "日本語", "2024 q1", "x" * 200])
def test_odd_names_load(project, name):
    project.configure(name=name, source={"name": name}, refresh={"cron": "0 3 * * *"})
    dg.Definitions.validate_loadable(build_definitions(project.recipe))


def test_odd_names_run(project, instance):
    project.configure(numbered_chats(2), name="input", source={"name": "日本-語"})
    result = run(project.recipe)
    assert result.published
    # Dagster's own storage, as the webserver opens it, reads what the command wrote.
    with dg.DagsterInstance.from_config(str(project.folder / ".dataprep/dagster")) as stock:
        assert len(stock.get_asset_keys()) == 5
        assert stock.get_run_stats(result.run_id).materializations == 5


def test_an_edit_unsyncs_the_assets_that_it_concerns(project, instance):
    unsynced = partial(unsynced_assets, project, instance)
    run(project.configure(numbered_chats(3)).recipe)
    launch(project, instance, [key("data_source")])
    assert unsynced() == set()
    project.configure(refresh={"watch": True}, alerts={"level": "warn"})
    assert unsynced() == set()
    project.configure(seed=1)
    assert unsynced() == {"training_set"}
    project.configure(max_length=999)
    assert unsynced() == {"data_tokens", "training_set"}
    project.configure(numbered_chats(4))
    launch(project, instance, [key("data_source")])
    assert unsynced() == {"data_conversations"}


@pytest.mark.slow
def test_each_check_runs_alone(project):
    project.build(numbered_chats(3))
    job = build_definitions(project.recipe).resolve_job_def("test_build")
    checks = job.asset_layer.asset_graph.asset_check_keys
    assert {check.asset_key for check in checks} == job.asset_layer.executable_asset_keys
    memory = dg.DagsterInstance.ephemeral()
    for check in checks:
        alone = job.get_subset(asset_selection=set(), asset_check_selection={check})
        result = alone.execute_in_process(instance=memory)
        found = [(e.asset_check_key, e.passed) for e in result.get_asset_check_evaluations()]
        assert found == [(check, True)]
        assert not result.get_asset_materialization_events()


def test_the_training_set_alone_cannot_publish_a_blocked_set(project, instance):
    project.configure(
        [*numbered_chats(3), chat("Hello?", "")], checks={"empty_labels": {"fail": 1}}
    )
    first = run(project.recipe)
    project.configure()

    assert not launch(project, instance, [key("training_set")]).success
    assert (project.output / "latest").resolve() == first.build
    shown = latest_check(instance, "data_tokens", "empty_labels")
    made = instance.fetch_materializations(key("data_tokens"), limit=1).records[0]
    assert (shown.passed, shown.severity.value) == (False, "ERROR")
    assert shown.target_materialization_data.storage_id == made.storage_id
    assert (shown.metadata["value"].value, shown.metadata["fail"].value) == (0.25, 0.05)
    assert shown.metadata["first_rows"].records[0].data["position"] == "data.jsonl:4"
    assert shown.metadata["per_file"].records[0].data == {"file": "data.jsonl", "rate": "25.00%"}


def test_the_training_sets_own_failed_check_is_shown(project, instance):
    first = project.build(numbered_chats(10), checks={"drift": {"fail": 0.5}})
    project.write("data.jsonl", numbered_chats(2))
    result = run(project.recipe)
    assert (result.published, result.errors) == (False, [])
    assert (project.output / "latest").resolve() == first.folder
    assert not latest_check(instance, "training_set", "drift").passed
    assert latest_check(instance, "training_set", "row_accounting").passed


@pytest.mark.parametrize("cron", ["nightly", "0 24 * * *", "0 0 30 2 *"])
def test_a_wrong_cron_is_a_recipe_error(project, cron):
    project.configure(refresh={"cron": cron})
    for start in (build_definitions, run):
        with pytest.raises(RecipeError, match=r"refresh\.cron"):
            start(project.recipe)


def test_a_busy_port_is_explained(project):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(RecipeError, match="--port"),
    ):
        serve(load_recipe(project.configure().recipe), taken.getsockname()[1], print)


def test_a_broken_dagster_home_is_explained(project, monkeypatch):
    project.write("home/dagster.yaml", "no_such_setting: 1")
    monkeypatch.setenv("DAGSTER_HOME", str(project.folder / "home"))
    with pytest.raises(RecipeError, match="Cannot open the Dagster instance"):
        run(project.configure(numbered_chats(1)).recipe)


def test_a_database_that_fails_is_explained(project, empty_home, monkeypatch):
    home = shutil.copytree(empty_home, project.folder / "home")
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    (home / "history" / "runs" / "index.db").write_bytes(b"no database" * 1000)
    with pytest.raises(DataprepError, match="Cannot record the run"):
        run(project.configure(numbered_chats(1)).recipe)
