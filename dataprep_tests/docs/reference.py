"""Writes the tables of docs/recipe.md from the recipe's models."""

import json
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.shared import Shared
from dataprep_assets.recipe.source import Files, Source
from dataprep_tests.support import ROOT

PAGE = ROOT / "docs" / "recipe.md"
MARK = "from the settings' docstrings. -->\n"


def within(annotation):
    yield annotation
    for argument in get_args(annotation) if get_origin(annotation) is not Literal else ():
        yield from within(argument)


def model_of(field):
    return next(
        (t for t in within(field.annotation) if isinstance(t, type) and issubclass(t, BaseModel)),
        None,
    )


def row(name, field):
    literals = [t for t in within(field.annotation) if get_origin(t) is Literal]
    choices = [f"`{choice}`" for literal in literals for choice in get_args(literal)]
    meaning = " ".join(field.description.split())
    if not all(choice in meaning for choice in choices):
        meaning += f" Values: {', '.join(choices)}."
    default = None if field.is_required() else to_jsonable_python(field.default)
    if isinstance(field.default, BaseModel) and not field.default.model_fields_set:
        default = None
    shown = "" if default in (None, "", [], {}) or name == "name" else f"`{json.dumps(default)}`"
    shown = "required" if field.is_required() else shown.replace('"', "")
    return f"| `{name}` | {shown} | {meaning} |"


def sections(title, model, inherited=(), prefix="", seen=None):
    """A table for a model, then one for each mapping inside it that has none yet."""
    seen = {Source} if seen is None else seen
    fields = {name: field for name, field in model.model_fields.items() if name not in inherited}
    rows = [row(name, field) for name, field in fields.items()]
    yield "\n".join([title, "", "| Key | Default | Meaning |", "|---|---|---|", *rows])
    for name, field in fields.items():
        if (inner := model_of(field)) and inner not in seen:
            seen.add(inner)
            twins = [f"`{prefix}{n}`" for n, f in fields.items() if model_of(f) is inner]
            heading, known = f"### {', '.join(twins)}", ()
            if issubclass(inner, Files):
                known = Files.model_fields
                heading += f"\n\nIt also takes a source's {', '.join(f'`{k}`' for k in known)}."
            yield from sections(heading, inner, known, f"{prefix}{name}.", seen)


def page():
    tables = [
        *sections("## Recipe keys", Recipe, Shared.model_fields),
        *sections("## Source keys", Source, Shared.model_fields),
        *sections("## Shared keys", Shared),
    ]
    introduction = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return f"{introduction}{MARK}\n" + "\n\n".join(tables) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
