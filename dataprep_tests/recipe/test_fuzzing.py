"""Variables and URL redaction against the standard library, on seeded random input."""

import random
import string
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from dataprep_assets import RecipeError
from dataprep_assets.recipe.secrets import public_location, without_credentials
from dataprep_assets.recipe.variables import expand_variables
from dataprep_assets.recipe.yaml_files import read_yaml

FILE = Path("recipe.yaml")


def test_variables_expand_as_a_string_template_does(monkeypatch):
    values = {"FIRST": "${SECOND}", "SECOND": "a\\1 $$ }", "EMPTY": ""}
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("UNSET", raising=False)
    words = ["${FIRST}", "${SECOND}", "${EMPTY}", "$${FIRST}", "{", "}", ":-", "$ ", "a", "\n"]
    for rng in map(random.Random, range(500)):
        text = "".join(rng.choices(words, k=rng.randrange(6)))
        expected = string.Template(text).safe_substitute(values)
        assert expand_variables({"key": [text]}, FILE)[0] == {"key": [expected]}
        with_defaults = text.replace("${SECOND}", "${SECOND:-no}").replace("a", "${UNSET:-a}")
        assert expand_variables({"key": with_defaults}, FILE)[0] == {"key": expected}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: ${HOME:-${PWD}}", "cannot hold another variable"),
        ("a: &a [*a]", "without end"),
        ("a: ${NOT_TEXT}", "not UTF-8"),
    ],
)
def test_what_cannot_be_expanded_is_refused(tmp_path, monkeypatch, text, message):
    monkeypatch.setenv("NOT_TEXT", "caf\udce9")
    (tmp_path / FILE).write_text(text)
    with pytest.raises(RecipeError, match=message):
        expand_variables(read_yaml(tmp_path / FILE), FILE)


def secret_of(rng, marks):
    return "SECRET".join(["", *rng.choices(marks, k=rng.randrange(4)), ""])


def test_a_url_keeps_only_what_urlsplit_calls_its_host_and_path():
    for rng in map(random.Random, range(1500)):
        user = rng.choice(["", "SECRET@", f"me:{secret_of(rng, '@:%!$ ' + chr(39))}@"])
        query = rng.choice(["", "?" + secret_of(rng, "=&?/@: '\"%#"), "#SECRET"])
        host = rng.choice(["127.0.0.1", "127.0.0.1:8080", "[::1]:80", "files.example"])
        url = f"https://{user}{host}{rng.choice(['/a.jsonl', '/a@b/c.csv', '/it%27s'])}{query}"
        public = f"https://{urlsplit(url).netloc.rpartition('@')[2]}{urlsplit(url).path}"
        assert public_location(url) == public
        assert public_location(f"zip://*.csv::{url}") == f"zip://*.csv::{public}"
        for quoted in (url, repr(url), quote(url, ":/?@#[]")):
            shown = without_credentials(f"Cannot read {quoted}: gone", url)
            assert "SECRET" not in shown and shown.endswith(": gone"), url
        if " " not in url:
            assert without_credentials(f"404, url='{url}'.") == f"404, url='{public}'."


@pytest.mark.parametrize(
    ("location", "public"),
    [
        ("s3://key:se/cr+et@bucket/a.jsonl", "s3://bucket/a.jsonl"),
        ("https://me:what?#@host/a.jsonl", "https://host/a.jsonl"),
        ("simplecache::https://me:pw@host/a?b", "simplecache::https://host/a"),
        ("hf://datasets/org/set@main/a.jsonl", None),
        ("s3://bucket/day #1/a.jsonl", None),
        ("data/a?.jsonl", None),
    ],
)
def test_locations_that_urlsplit_cannot_judge(location, public):
    assert public_location(location) == (public or location)
