"""A variant as YAML: the recipe's, with some keys replaced. It is then validated as a recipe."""

import difflib
from collections.abc import Collection
from typing import Any

from dataprep_assets.recipe.base import listed, slug
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.recipe.source import Source, settings_of

RECIPE_KEYS = (
    *("tokenizer", "max_length", *Labelling.model_fields),
    *("mix_by", "budget", "packing", "exports", "push", "sources", "without"),
)
SOURCE_KEYS = (*Labelling.model_fields, "cap", "cap_per", "cap_prefer", "repeat", "share")


def written_variant(recipe: Recipe, written: dict[str, Any], name: str) -> dict[str, Any]:
    """`written` is what `recipe` was validated from. A mistake raises `ValueError`."""
    changes = dict(_checked(recipe.variants[name], RECIPE_KEYS, Recipe.model_fields))
    sources = _sources(recipe, written, changes.pop("sources", None), changes.pop("without", None))
    own = {"sources": sources, "output": f"{recipe.output}/variants/{name}", "variants": None}
    if "push" not in changes:
        if any(destination.hub_id for destination in recipe.push):
            raise ValueError(
                "a data set on the Hub holds one build. Give the variant its own `push`, or "
                "`push: []` for none."
            )
        own["push"] = [
            dict(each) | {"url": f"{each.url.rstrip('/')}/variants/{name}"} for each in recipe.push
        ]
    return written | changes | own


def _checked(changes: Any, allowed: Collection[str], known: Collection[str]) -> dict[str, Any]:
    if not isinstance(changes := {} if changes is None else changes, dict):
        raise ValueError("should be a mapping of the keys to replace")
    for key in changes:
        if key not in allowed:
            hint = f"It can replace: {', '.join(sorted(allowed))}."
            if key in known:
                raise ValueError(f"`{key}` has to be the same in every variant. {hint}")
            near = difflib.get_close_matches(str(key).lower(), allowed, n=1)
            raise ValueError(
                f"unknown key `{key}`. {f'Did you mean `{near[0]}`?' if near else hint}"
            )
    return changes


def _sources(recipe: Recipe, written: dict[str, Any], changes: Any, without: Any) -> list[Any]:
    if not isinstance(changes := {} if changes is None else changes, dict):
        raise ValueError("`sources` should map a source's name to the keys to replace")
    changes = {
        str(name): _checked(own, SOURCE_KEYS, Source.model_fields) for name, own in changes.items()
    }
    without = [] if without is None else list(map(str, listed(without)))
    sources = {source.name: source for source in recipe.sources}
    for name in (*changes, *without):
        if name not in sources:
            raise ValueError(f"there is no source `{name}`. The sources are: {', '.join(sources)}.")
        if name in without and name in changes:
            raise ValueError(f"`{name}` is under both `sources` and `without`")
        if name in without and sources[name].split in ("validation", "test"):
            raise ValueError(f"`{name}` is held out, and all variants share their held-out rows")
    kept = {
        name: ({"path": own} if isinstance(own, str) else own) | {"name": name}
        for name, own in zip(sources, listed(written["sources"]), strict=True)
        if name not in without
    }
    if not kept:
        raise ValueError("`without` leaves no source")
    shares = {n: sources[n].share or 0 for n in kept if sources[n].split in (None, "train")}
    if without and all(shares.values()) and not any("share" in own for own in changes.values()):
        changes |= {
            name: changes.get(name, {}) | {"share": share / sum(shares.values())}
            for name, share in shares.items()
        }
    return [own | changes.get(name, {}) for name, own in kept.items()]


def require_compatible(variant: Recipe, earlier: list[Recipe]) -> None:
    """`earlier` are the recipe itself, and then the variants above this one."""
    for source in variant.sources:
        read = earlier[0].source(source.name)
        if columns := _layout_columns(source) ^ _layout_columns(read):
            raise ValueError(
                f"its `layout` has to name the same columns of `{source.name}` as the recipe's, "
                f"since rows are read and screened once. They differ in `{min(columns)}`."
            )
        if columns := set(source.kept_fields()) - set(read.kept_fields()):
            raise ValueError(
                f"rows are read once, so add `{min(columns)}` to `keep_columns` of `{source.name}`"
            )
    for other in earlier:
        if slug(other.variant).lower() == slug(variant.variant).lower():
            raise ValueError(f"its name is too like `{other.variant}`")
        if urls := {each.label for each in other.push} & {each.label for each in variant.push}:
            raise ValueError(f"`{other.title}` is pushed to {min(urls)} already")


def _layout_columns(source: Source) -> set[str]:
    return set(source.layout.columns()) if source.layout else set()


def tokenizing(recipe: Recipe, source: Source) -> str:
    """Equal where two variants give a source the same tokens."""
    settings = recipe.tokenizer.model_dump_json(), recipe.max_length, settings_of(source, Labelling)
    return repr((source.name, settings))
