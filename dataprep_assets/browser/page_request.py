"""One request: what its URL asks for, the links that lead on from it, and its HTML."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlencode

import jinja2
from markupsafe import Markup
from starlette.responses import HTMLResponse

from dataprep_assets.browser.loaded_runs import Opened, Workspace
from dataprep_assets.builds.reading.entries import Origin
from dataprep_assets.errors import RecipeError
from dataprep_assets.quoting import visible
from dataprep_assets.reports.rows.finding_marks import marked
from dataprep_assets.reports.rows.row_filter import RowFilter
from dataprep_assets.reports.rows.tokens import compared
from dataprep_assets.reports.text_output import counted, setting_text
from dataprep_assets.screening.model import described

_FILTERS = {*RowFilter.model_fields, "q", "column", "value", "random"} - {"texts", "columns"}


def _visible(value: Any) -> Any:
    """Characters that a page would drop or obey are spelled out."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return "" if value is None else value
    return visible(value)


def _with_code(text: str) -> Markup:
    """One of our messages, with `this` set as code."""
    parts = enumerate(_visible(text).split("`"))
    return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in parts)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_visible,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "number": "{:,}".format,
    "percent": lambda share: "–" if share is None else f"{share:.1%}",
    "counted": counted,
    "setting": setting_text,
    "compared": compared,
    "code": _with_code,
    "described": described,
    "marked": marked,
    "json": lambda value: json.dumps(value, ensure_ascii=False, indent=2, default=str),
}


@dataclass
class Visit:
    workspace: Workspace
    path: str
    query: dict[str, str]
    """Without the fields that a form left empty."""
    form: dict[str, str]

    @cached_property
    def opened(self) -> Opened:
        return self.workspace.open(self.query.get("build"))

    @property
    def filters(self) -> dict[str, str]:
        """The part of the URL that chooses rows."""
        return {name: value for name, value in self.query.items() if name in _FILTERS}

    def row_filter(self) -> RowFilter:
        own: dict[str, Any] = self.filters
        text, column, value, _ = (own.pop(name, "") for name in ("q", "column", "value", "random"))
        if value and not column:
            raise RecipeError("Choose the column that should have this value.")
        own |= {"texts": [text] * bool(text), "columns": [(column, value)] * bool(value)}
        return RowFilter.parse(own)

    def count(self, **filters: object) -> int:
        """How many rows the list with these filters has. No page counts rows in another way."""
        return self.opened.count(RowFilter.parse(filters))

    def number(self, name: str, default: int) -> int:
        if not re.fullmatch("[0-9]{1,18}", text := self.query.get(name, str(default))):
            raise RecipeError(f"`{name}` has to be a whole number.")
        return int(text)

    def origin(self, name: str = "at") -> Origin:
        """A row is written as `SOURCE:FILE:ROW`, with `%` and `:` escaped in the source's name."""
        if not (match := re.fullmatch("(?s)([^:]*):(.*):([0-9]{1,18})", self.query.get(name, ""))):
            raise RecipeError(f"`{name}` has to name a row, as SOURCE:FILE:ROW.")
        return Origin(unquote(match[1]), match[2], int(match[3]))

    def url(self, path: str, **query: object) -> str:
        """A link that stays with the variant and the build that are being looked at."""
        run = self.opened.run if "opened" in vars(self) else None
        build = run.name if run and run.build else self.query.get("build")
        given = {"variant": self.workspace.recipe.variant} | query
        given.setdefault("build", build)
        own = {name: _written(value) for name, value in given.items() if value not in (None, "")}
        return f"{path}{'?' * bool(own)}{urlencode(own, safe=':/', errors='replace')}"

    def filtered(self, path: str, **changes: object) -> str:
        """A link that also keeps the filters."""
        return self.url(path, **{**self.filters, **changes})

    def changed(self, path: str | None = None, **changes: object) -> str:
        """A link that keeps all of the URL's query."""
        return self.url(path or self.path, **{**self.query, **changes})

    def render(self, template: str, status: int = 200, **values: Any) -> HTMLResponse:
        page = _TEMPLATES.get_template(template).render(visit=self, query=self.query, **values)
        return HTMLResponse(page, status)


def _written(value: object) -> object:
    if not isinstance(value, Origin):
        return value
    return f"{value.source.replace('%', '%25').replace(':', '%3A')}:{value}"
