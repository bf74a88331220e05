"""The manual's pages, parsed as a Markdown viewer would."""

from functools import cache

from markdown_it import MarkdownIt

from dataprep_tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WALKTHROUGHS = [page for page in PAGES if page.stem.startswith(("README", "tutorial", "guide-"))]


@cache
def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def inlines(page):
    return [child for block in blocks(page) for child in block.children or ()]


def example(name, start):
    """The page's one block or code span that starts so."""
    page = ROOT / "docs" / name
    tokens = (t for t in (*blocks(page), *inlines(page)) if t.type in ("fence", "code_inline"))
    (text,) = {token.content for token in tokens if token.content.startswith(start)}
    return text
