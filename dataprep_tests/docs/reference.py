"""Writes the tables of docs/recipe.md from the recipe's models."""

import json
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.shared import Checks, Shared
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


def row(key, field, note=""):
    literals = [t for t in within(field.annotation) if get_origin(t) is Literal]
    choices = [f"`{choice}`" for literal in literals for choice in get_args(literal)]
    meaning = " ".join(field.description.split()).replace("|", r"\|")
    if not all(choice in meaning for choice in choices):
        meaning += f" Values: {', '.join(choices)}."
    default = None if field.is_required() else to_jsonable_python(field.default)
    if isinstance(field.default, BaseModel) and not field.default.model_fields_set:
        default = None
    unset = default in (None, "", [], {}) or key.rpartition(".")[2] == "name"
    shown = "" if unset else f"`{json.dumps(default)}`"
    shown = "required" if field.is_required() else shown.replace('"', "")
    return f"| `{key}` | {shown} | {meaning}{note} |"


def rows(model, inherited, notes, prefix=""):
    """A row for each key, and after it those of its mapping, unless `notes` says where they are."""
    for name, field in model.model_fields.items():
        key, inner = prefix + name, model_of(field)
        if name in inherited:
            continue
        if inner is None or inner in notes:
            yield row(key, field, notes.get(inner, ""))
            continue
        notes[inner] = f" It has the keys of `{key}`."
        known = Files.model_fields if issubclass(inner, Files) else ()
        listed = ", ".join(f"`{k}`" for k in known)
        yield row(key, field, f" Each also takes a source's {listed}." if known else "")
        yield from rows(inner, known, notes, f"{key}.")


def page():
    notes = {
        Source: " Each has the [source keys](#source-keys).",
        Checks: " Each takes `warn` and `fail`: see [the checks and their defaults](checks.md).",
    }
    tables = [
        [f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|", *rows(*keys, notes)]
        for title, *keys in (
            ("Recipe keys", Recipe, Shared.model_fields),
            ("Source keys", Source, Shared.model_fields),
            ("Shared keys", Shared, ()),
        )
    ]
    introduction = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return f"{introduction}{MARK}\n" + "\n\n".join(map("\n".join, tables)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
