"""Keeping a recipe's credentials out of everything that is shown or stored."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

_SCHEME = r"[A-Za-z][\w+.-]{0,40}://"
_PARTS = re.compile(
    rf"""(?sx)(?P<scheme>(?:\w+::)*{_SCHEME})
    (?P<user>
        [^/?\#]*@
        | [^/?\#:\[]*:(?!\d*(?:[/?\#]|$))[^@]*@  # A key's secret often holds a slash.
    )?
    (?P<place>[^?]*)(?P<query>.*)"""
)
_CHAINED = re.compile(rf"(?<=::)(?={_SCHEME})")
_IN_TEXT = re.compile(rf"{_SCHEME}\S*[^\s'\".,:;)>\]]")


def public_location(location: str) -> str:
    """A path as it is, or a URL without its user, password and query.

    `zip://a.csv::https://me:pw@host/b.zip?token` gives `zip://a.csv::https://host/b.zip`.
    """
    return "".join(_split(link)[0] for link in _CHAINED.split(location))


def _split(url: str) -> tuple[str, list[str]]:
    """What may be shown of one URL, and the parts that may not."""
    if not (parts := _PARTS.fullmatch(link := url.removesuffix("::"))):
        return url, []
    place, fragment = parts["place"], ""
    if parts["scheme"].lower().endswith(("http://", "https://")):
        place, _, fragment = place.partition("#")
    user, query = (parts["user"] or "")[:-1], parts["query"][1:]
    hidden = [user, user.partition(":")[2], query, *query.split("&"), fragment]
    return parts["scheme"] + place + url[len(link) :], hidden


def without_credentials(text: str, *urls: str) -> str:
    """Remove the user, password and query from each URL in a text.

    Name the `urls` that the text is about: a library may quote one respelled, or only in part.
    """
    for url in urls:
        text = text.replace(url, public_location(url)).replace(
            repr(url), repr(public_location(url))
        )
    text = _IN_TEXT.sub(lambda match: public_location(match[0]), text)
    hidden = [part for url in urls for link in _CHAINED.split(url) for part in _split(link)[1]]
    spelled = {form for part in hidden if part for form in (part, unquote(part), quote(part))}
    for form in map(re.escape, sorted(spelled, key=len, reverse=True)):
        text = re.sub(f"[?&#]{form}|{form}@", "", text)
    return text


def replaced(settings: Any, secrets: Mapping[str, str]) -> Any:
    """Nested settings with a stand-in for each secret. A short one would match other words."""
    if isinstance(settings, dict):
        return {key: replaced(value, secrets) for key, value in settings.items()}
    if isinstance(settings, list):
        return [replaced(value, secrets) for value in settings]
    for secret in sorted(secrets, key=len, reverse=True) if isinstance(settings, str) else ():
        if len(secret) >= 6 or secret == settings != "":
            settings = settings.replace(secret, secrets[secret])
    return settings


def first_line(error: BaseException | None, *urls: str) -> str:
    """What a library's error says, fit to be quoted."""
    return without_credentials(str(error).strip() or repr(error), *urls).splitlines()[0]
