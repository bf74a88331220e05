"""Each `yaml` block of the manual is a recipe, or a part of one, and publishes a build.

YAML that is no recipe is fenced as `yml`. test_walkthroughs.py runs the tutorial and the guides.
"""

import re

import pytest
import yaml

from dataprep_assets import build_definitions, load_recipe
from dataprep_assets.reasons import ON_PURPOSE
from dataprep_tests.docs.pages import PAGES, WALKTHROUGHS, blocks
from dataprep_tests.docs.stand_ins import supply

pytestmark = pytest.mark.slow

RECIPES = {
    f"{page.name}:{block.map[0] + 1}": block.content
    for page in PAGES
    if page not in WALKTHROUGHS
    for block in blocks(page)
    if block.info == "yaml"
}
OTHER_HOSTS = ("alerts", "dask_scheduler")
"""These are validated, but left out of the run."""


@pytest.mark.parametrize("text", RECIPES.values(), ids=RECIPES)
def test_a_recipe_in_the_manual_runs(project, monkeypatch, text):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", project.folder / "cache")
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "value")
    recipe = load_recipe(project.configure(**yaml.safe_load(text)).recipe)
    assert build_definitions(recipe).jobs
    supply(project, recipe)

    # A remote file's stand-in is read through fsspec too, from the project's folder.
    settings = yaml.safe_load(re.sub(r"\w+://", f"file://{project.folder}/", text))
    project.configure(**{key: settings[key] for key in settings if key not in OTHER_HOSTS})
    build = project.build()
    assert all(source["rows_kept"] for source in build.manifest["sources"].values())
    assert {entry["reason"] for entry in build.rejects} <= ON_PURPOSE
