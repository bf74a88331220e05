"""The manual's pages, parsed as a Markdown viewer would."""

from functools import cache

from markdown_it import MarkdownIt

from dataprep_tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@cache
def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def inlines(page):
    return [child for block in blocks(page) for child in block.children or ()]
