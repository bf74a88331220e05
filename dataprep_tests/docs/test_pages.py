"""The manual agrees with the code, and its links lead somewhere."""

import ast
import re
import tomllib
from importlib.metadata import distributions
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from dataprep_assets import build_definitions
from dataprep_assets.reasons import Reason, Repair
from dataprep_assets.recipe.shared import Checks, Thresholds
from dataprep_tests.docs import reference
from dataprep_tests.docs.pages import PAGES, WALKTHROUGHS, blocks, example, inlines
from dataprep_tests.support import ROOT


def anchors(page):
    """As GitHub makes them from headings."""
    headings = (text for tag, text in pairwise(blocks(page)) if tag.type == "heading_open")
    titles = ("".join(child.content for child in heading.children) for heading in headings)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Each relative link or image, as a file and an anchor."""
    for token in inlines(page):
        address = token.attrs.get("href") or token.attrs.get("src")
        if address and not (url := urlsplit(address)).scheme:
            target = (page.parent / unquote(url.path)).resolve() if url.path else page
            yield target, unquote(url.fragment)


def code_spans(page):
    return {token.content for token in inlines(page) if token.type == "code_inline"}


def test_the_recipe_reference_is_up_to_date():
    written = reference.PAGE.read_text(encoding="utf-8")
    assert written == reference.page(), "Run `python -m dataprep_tests.docs.reference`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(PAGES[0])} == set()


def test_every_block_is_run_by_some_test():
    """As a recipe, as a step of a page that is followed whole, or through `example`."""
    sources = [path.read_text() for path in (ROOT / "dataprep_tests").rglob("test_*.py")]
    taken = {
        example(*(argument.value for argument in node.args))
        for source in sources
        if "docs.pages import" in source
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "example"
        if all(isinstance(argument, ast.Constant) for argument in node.args)
    }
    taken.add(example("speed.md", "make bench"))  # It takes an hour, and its user's corpora.
    followed = "".join(re.findall(r'reading\("(.*?)"', "".join(sources)))
    assert [page.name for page in WALKTHROUGHS if page.name not in followed] == []
    assert [
        f"{page.name}:{block.map[0] + 1}"
        for page in set(PAGES) - set(WALKTHROUGHS)
        for block in blocks(page)
        if block.type == "fence" and block.info != "yaml" and block.content not in taken
    ] == []


def test_every_dependency_has_its_licence_listed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    wanted = [*project["dependencies"], *extras["dask"], *extras["s3"]]
    text = (ROOT / "docs" / "licences.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (Apache|BSD|MIT|MPL|LGPL)\S* \| (.*) \|$", text, re.MULTILINE)
    listed = {name: licence for licence, names in rows for name in names.split(", ")}
    assert set(listed) == {re.match(r"[\w-]+", line)[0] for line in wanted}
    for package in filter(lambda found: found.name.lower() in listed, distributions()):
        stated = [f"{key} {value[:200]}" for key, value in package.metadata.items()]
        stated += [file.read_text()[:200] for file in package.files if file.name == "LICENSE"]
        assert listed[package.name.lower()] in " ".join(stated), package.name


def test_every_check_reason_and_repair_is_explained(project):
    project.configure(refresh={"watch": True}, decontaminate="held.jsonl")
    graph = build_definitions(project.recipe).resolve_asset_graph()
    checks = {check.name for check in graph.asset_check_keys}
    assert "truncation_rate" in checks
    names = {*checks, *Reason, *Repair}
    explained = (
        code_spans(ROOT / "docs" / page) for page in ("checks.md", "api-logs.md", "guide-images.md")
    )
    assert names.difference(*explained) == set()


def test_the_default_thresholds_are_those_of_the_code():
    text = (ROOT / "docs" / "checks.md").read_text(encoding="utf-8")
    rates = re.findall(r"^\| (`.*?`) \|.*\| ([\d.]+) \| ([\d.]*) ?\|$", text, re.MULTILINE)
    stated = {
        name: Thresholds(warn=float(warn), fail=float(fail) if fail else None).model_dump()
        for names, warn, fail in rates
        for name in re.findall(r"\w+", names)
    }
    assert stated == Checks().model_dump()
