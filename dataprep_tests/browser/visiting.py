"""The real server on loopback, asked over HTTP."""

import html
import re
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from dataprep_assets import load_recipe
from dataprep_assets.browser.server import serving


@dataclass
class Page:
    status: int
    headers: object
    content: bytes

    @property
    def html(self):
        return self.content.decode()

    @property
    def text(self):
        return html.unescape(re.sub("<[^>]*>", "", self.html))

    def links(self, start):
        found = map(html.unescape, re.findall('(?:href|action)="([^"]*)"', self.html))
        return [link for link in found if link.startswith(start)]

    @property
    def rows(self):
        """The number of each listed row."""
        return [int(n) for n in re.findall(r'<td><a href="/row\?.*?</bdi>:(\d+)</a>', self.html)]

    def tokens(self, state):
        """The text of each run of tokens in a state."""
        tokens = '(?:<span (?:class="[\\w ]+" )?title="[\\d ]*">(?:[^<]|</?i>)*</span>)+'
        runs = re.findall(f'<span class="{state}">({tokens})</span>', self.html)
        return [html.unescape(re.sub("<[^>]*>", "", run)) for run in runs]


class Site:
    def __init__(self, address):
        self.host = urlsplit(address).netloc

    def request(self, method, url, body=None, **headers):
        with closing(HTTPConnection(self.host, timeout=300)) as connection:
            connection.request(method, url, body, headers)
            response = connection.getresponse()
            return Page(response.status, response.headers, response.read())

    def get(self, url, **query):
        page = self.request("GET", f"{url}{'?' * bool(query)}{urlencode(query)}")
        if page.status == 303:
            return self.get(page.headers["Location"])
        assert page.status == 200, page.text
        return page

    def row(self, number, **query):
        return self.get("/row", at=f"data:data.jsonl:{number}", **query)

    def submit(self, page, action, origin=None, **fields):
        """Send a page's form, with its hidden key."""
        key = re.search('name="key" value="(\\w+)"', page.html)[1]
        body = urlencode({"key": key} | fields)
        url = page.links(action)[0]
        return self.request("POST", url, body, Origin=origin or f"http://{self.host}")


@contextmanager
def browsing(project):
    with serving(load_recipe(project.recipe), 0) as (address, _):
        yield Site(address)
