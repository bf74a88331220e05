import json
from pathlib import Path

import yaml

from dataprep_assets.importers.registry import import_config
from dataprep_tests.support import LENIENT


def imported(project, config, name="config.yaml", **options):
    """Import a config, given as text or as a mapping, into the project's recipe."""
    file = project.write(name, config if isinstance(config, str) else json.dumps(config))
    return import_config(file, project.recipe, **options)


def recorded(name):
    """A file of golden/, with what a tool's own code made of some rows."""
    return json.loads((Path(__file__).parent / "golden" / f"{name}.json").read_bytes())


def settings(project):
    return yaml.safe_load(project.recipe.read_text(encoding="utf-8"))


def ignoring(project, source, *columns):
    """Answer the question about columns that the tool passes over in silence."""
    recipe = settings(project)
    next(each for each in recipe["sources"] if each["name"] == source)["ignore"] = list(columns)
    project.recipe.write_text(yaml.safe_dump(recipe, sort_keys=False))


def built(project):
    """Build the imported recipe. With so few rows, one that is left out would trip a rate."""
    with project.recipe.open("a") as recipe:
        recipe.write(f"checks: {json.dumps(LENIENT)}\n")
    return project.build()
