import json

import jsonschema
import pytest
import yaml

from dataprep_assets import Recipe, RecipeError, load_recipe
from dataprep_assets.recipe.schema import recipe_schema
from dataprep_tests.support import ROOT, dataprep, numbered_chats

pytestmark = pytest.mark.slow

MINIMAL = "tokenizer: some/model\nsources:\n  - path: data/chats.jsonl\n"


def load(tmp_path, text, name="recipe.yaml"):
    (tmp_path / "bot").mkdir(exist_ok=True)
    (tmp_path / "bot" / name).write_text(text, encoding="utf-8")
    return load_recipe(tmp_path / "bot" / name)


def test_the_defaults_are_the_contracts(tmp_path):
    recipe = load(tmp_path, MINIMAL)
    (source,) = recipe.sources
    assert (recipe.name, source.name, source.format) == ("bot", "chats", "auto")
    assert (recipe.max_length, source.overlength, recipe.dedup) == (2048, "drop", "none")
    assert not recipe.validation
    assert recipe.output_folder == tmp_path / "bot/output/bot"
    thresholds = source.checks.model_dump()
    assert thresholds["truncation_rate"] == {"warn": 0.01, "fail": 0.1}
    assert thresholds["empty_labels"] == thresholds["rejected_rows"] == {"warn": 0, "fail": 0.05}


def test_a_recipe_is_named_after_its_file(tmp_path):
    assert load(tmp_path, MINIMAL, "support-v2.yaml").name == "support-v2"


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("data/chats.jsonl.gz", "chats"),
        ("data/logs/*.jsonl", "logs"),
        ("data/logs/", "logs"),
        ("s3://bucket/day.csv?versionId=3", "day"),
    ],
)
def test_a_source_is_named_after_its_path(tmp_path, path, name):
    assert load(tmp_path, f"tokenizer: x\nsources: ['{path}']").sources[0].name == name


def test_a_source_overrides_only_what_it_states(tmp_path):
    text = """
    tokenizer: x
    train: {turns: last, terminators: none}
    template_arguments: {a: 1, b: 1}
    checks: {truncation_rate: {fail: 0.5}}
    sources:
      - {path: own.jsonl, train: {terminators: all}, template_arguments: {b: 2},
         checks: {truncation_rate: {warn: 0.3}}}
      - path: other.jsonl
    """
    own, other = load(tmp_path, text).sources
    assert (own.train.turns, own.train.terminators) == ("last", "all")
    assert (other.train.turns, other.train.terminators) == ("last", "none")
    assert own.template_arguments == {"a": 1, "b": 2}
    assert own.checks.truncation_rate.model_dump() == {"warn": 0.3, "fail": 0.5}
    assert other.checks.truncation_rate.model_dump() == {"warn": 0.01, "fail": 0.5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL + "max_lenght: 5", "unknown key `max_lenght`. Did you mean `max_length`?"),
        (MINIMAL + "    fromat: auto", "sources[0]: unknown key `fromat`. Did you mean `format`?"),
        (MINIMAL + "checks: {empty_labels: {fale: 1}}", "Did you mean `fail`?"),
        (MINIMAL + "    max_length: 5", "sources[0]: `max_length` belongs at the top."),
        (MINIMAL + "encoding: cp932", "`encoding` belongs under `sources`."),
        (MINIMAL + "truncation_rate: {fail: 1}", "`truncation_rate` belongs under `checks`."),
        (MINIMAL + "    truncate: keep_end", "does nothing without `overlength: truncate`"),
        (MINIMAL + "near_duplicates: {ngram: 2}", "does nothing without `dedup: near`"),
        (MINIMAL + "overlength: cut", "overlength: should be 'drop', 'truncate' or 'fail'"),
        (MINIMAL + "checks: {empty_labels: {fail: 5}}", "less than or equal to 1"),
        (MINIMAL + "  - path: other/chats.csv", "two sources are named `chats`"),
        (MINIMAL + "  - {path: x, name: a-b}\n  - {path: y, name: a_b}", "named `a_b`"),
        (MINIMAL + "max_length: 5\nmax_length: 6", "line 5: the key `max_length` is given twice"),
        (MINIMAL + "name: ../up", "usable as a folder's name"),
        (MINIMAL + "seed: ${NO_SUCH_VARIABLE}", "NO_SUCH_VARIABLE, which is not set"),
        (MINIMAL + "refresh: {timezone: Mars}", "unknown time zone"),
        (MINIMAL + "filters: {drop_matching: '('}", "not a regular expression"),
        (MINIMAL + "    share: 0.4", "add up to 0.4"),
        ("tokenizer: {name: x, arguments: {token: abc}}\nsources: [a]", "set HF_TOKEN"),
        ("tokenizer: x", "sources: this key is required"),
        ("tokenizer: x\nsources: []", "sources: needs at least one entry"),
        ("tokenizer: x\n\tsources: []", "line 2: not valid YAML. Use spaces, not tabs."),
        (f"```yaml\n{MINIMAL}```", "line 1: not valid YAML. Remove the Markdown fence."),
        (MINIMAL.replace(": s", ":\xa0s"), "line 1: not valid YAML. Replace its no-break"),
        (MINIMAL.replace("  -", "\xa0\xa0-"), "line 3: a no-break or wide space"),
        (MINIMAL + "system_prompt: Hi.\u3000# Polite", "line 4: a no-break or wide space"),
        (MINIMAL + r'output: "C:\data"', "line 4: not valid YAML. Put single quotes"),
        (MINIMAL + "system_prompt: Rule: be kind", "line 4: not valid YAML. Put quotes"),
        (MINIMAL + "  - {path: ${HOME}/a.csv}", "line 4: not valid YAML. Put quotes"),
        (MINIMAL + "  - path: *.csv", "line 4: not valid YAML. Put quotes"),
        (MINIMAL + "   name: chats", "Check the indentation"),
        ("", "has to be a mapping"),
    ],
)
def test_a_mistake_is_explained(tmp_path, text, message):
    with pytest.raises(RecipeError) as raised:
        load(tmp_path, text)
    assert message in str(raised.value)
    assert "recipe.yaml" in str(raised.value)


@pytest.mark.parametrize("written", ['"\u3000Be\xa0kind"', "|-\n  \u3000Be\xa0kind"])
def test_wide_spaces_that_are_meant_stay(tmp_path, written):
    assert load(tmp_path, f"{MINIMAL}system_prompt: {written}").system_prompt == "\u3000Be\xa0kind"


def test_variables_expand_in_values_of_any_type(tmp_path, monkeypatch):
    monkeypatch.setenv("LIMIT", "77")
    text = MINIMAL + "max_length: ${LIMIT}\nseed: ${UNSET:-3}\nsystem_prompt: Say $${LIMIT}."
    recipe = load(tmp_path, text)
    assert (recipe.max_length, recipe.seed, recipe.system_prompt) == (77, 3, "Say ${LIMIT}.")


@pytest.mark.parametrize("written", ["${WHERE}", "{path: '${WHERE}'}"])
def test_a_single_source_needs_no_list(tmp_path, monkeypatch, written):
    monkeypatch.setenv("WHERE", "private/a.csv")
    recipe = load(tmp_path, f"tokenizer: x\nsources: {written}")
    assert recipe.sources[0].path == ("private/a.csv",)
    assert recipe.as_recorded()["sources"][0]["path"] == ["private/a.csv"]


def test_a_recipe_made_in_python_is_relative_to_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = Recipe(tokenizer="x", sources=["a.csv", "b.csv"])
    assert recipe.folder == tmp_path
    assert [s["path"] for s in recipe.as_recorded()["sources"]] == [["a.csv"], ["b.csv"]]


def test_data_in_place_of_a_recipe_leads_to_init(tmp_path):
    with pytest.raises(RecipeError, match="If this is data, `dataprep init`"):
        load(tmp_path, '{"a": 1}\n{"a": 2}\n', "chats.jsonl")


def test_no_secret_is_recorded(tmp_path, monkeypatch):
    monkeypatch.setenv("HIDDEN", "json://me:hunter2@127.0.0.1")
    monkeypatch.setenv("SHOP_TOKEN", "swordfish")
    text = """
    tokenizer: x
    template_arguments: {key: "Say ${SHOP_TOKEN}"}
    push: ${HIDDEN}
    dask_scheduler: tcp://hunter2@127.0.0.1:1
    alerts: {urls: ["json://127.0.0.1/hunter2", "${HIDDEN}"], ui_url: "${HIDDEN}"}
    decontaminate: https://me:hunter2@127.0.0.1/test.jsonl
    sources:
      - https://me:hunter2@127.0.0.1/a.jsonl?signature=hunter2
      - {name: b, path: "${HIDDEN}/b.jsonl", storage_options: {secret: hunter2}}
      - hub: {id: json, data_files: "https://me:hunter2@127.0.0.1/c.jsonl?signature=hunter2"}
    """
    recorded = load(tmp_path, text).as_recorded()
    assert "hunter2" not in json.dumps(recorded)
    assert recorded["sources"][1]["template_arguments"] == {"key": "Say ${SHOP_TOKEN}"}
    assert recorded["max_length"] == 2048


def test_an_error_does_not_quote_a_secret(tmp_path):
    for broken in ("alerts: {urls: {json://hunter2: 1}}", "alerts: {urls: ['json://hunter2}"):
        with pytest.raises(RecipeError) as raised:
            load(tmp_path, MINIMAL + broken)
        assert "hunter2" not in str(raised.value)


def test_diff_names_the_variables_value_that_changed_a_build(project, monkeypatch):
    for tone in ("brief", "kind"):
        monkeypatch.setenv("TONE", tone)
        project.build(numbered_chats(2), system_prompt="Be ${TONE}.")
    changes = json.loads(dataprep("diff", "--json", cwd=project.folder).stdout)["changes"]
    assert [(c["name"], c["before"], c["after"]) for c in changes if c["kind"] == "setting"] == [
        ("system_prompt", "Be brief.", "Be kind.")
    ]


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        (MINIMAL, True),
        ((ROOT / "dataprep_assets/example/recipe.yaml").read_text(encoding="utf-8"), True),
        ("tokenizer: {name: x, added_tokens: <a>}\nsources: [a]\nlayout: alpaca", True),
        (MINIMAL + "layout: {user: '{content}', assistant: [{text: '{content}'}]}", True),
        (MINIMAL + "max_lenght: 5", False),
        (MINIMAL + "overlength: cut", False),
        ("sources: [a]", False),
    ],
)
def test_the_json_schema_judges_as_the_loader_does(text, valid):
    assert jsonschema.Draft202012Validator(recipe_schema()).is_valid(yaml.safe_load(text)) is valid
