import copy
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataprep_assets import RecipeError
from dataprep_tests.importers.support import imported
from dataprep_tests.importers.test_golden import GOLDEN
from dataprep_tests.importers.test_llama_factory import INFO
from dataprep_tests.support import GPT2, Project

ALPACA = json.dumps({"base_model": GPT2, "datasets": [{"path": "org/set", "type": "alpaca"}]})


def test_the_command_reports_as_json(project, cli):
    project.write("c.json", ALPACA)
    assert json.loads(cli("import", "c.json", "-o", "r.yaml", "--json")) == {
        "tool": "axolotl",
        "recipe": "r.yaml",
        "files": [],
        "sources": ["set"],
        "not_carried_over": {},
    }


def test_an_existing_recipe_is_kept(project):
    project.write("recipe.yaml", "mine")
    with pytest.raises(RecipeError, match="already exists"):
        imported(project, ALPACA)
    assert project.recipe.read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.yaml", "epochs: 3", "is not a config of axolotl, nanotron"),
        ("c.yaml", "a: 1\ntoken: hunter2: [", "line 2: not valid YAML"),
        ("c.json", '{"token": hunter2}', "line 1: not valid JSON"),
        ("c.json", "[{}]", "dataprep init"),
    ],
)
def test_what_is_no_config_is_explained(project, name, text, message):
    with pytest.raises(RecipeError, match=message) as error:
        imported(project, text, name)
    assert "hunter2" not in str(error.value)


@given(st.data())
def test_a_wrong_value_anywhere_in_a_config_is_never_a_crash(tmp_path_factory, data):
    config = place = copy.deepcopy(
        data.draw(st.sampled_from([INFO, *(g["config"] for g in GOLDEN.values())]))
    )
    while True:
        key = data.draw(
            st.sampled_from(list(place if isinstance(place, dict) else range(len(place))))
        )
        if not isinstance(place[key], dict | list) or not data.draw(st.integers(0, 4)):
            break
        place = place[key]
    place[key] = data.draw(st.sampled_from([None, "", "{", -1, 0.5, True, [], [[1]], {"a": [1]}]))
    with suppress(RecipeError):
        imported(Project(tmp_path_factory.mktemp("odd")), config, tokenizer=GPT2, data="a.jsonl")
