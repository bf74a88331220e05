"""Keeping the credentials in URLs out of everything that is shown or stored."""

import re

_URL = re.compile(r"(\w[\w+.-]*://)(?:[^/\s]*@)?([^\s?'\"]*)(?:\?[^\s'\"]*=[^\s'\"]*)?")


def without_credentials(text: str) -> str:
    """Remove the user, password and query from each URL in a text."""
    return _URL.sub(r"\1\2", text)


def first_line(error: BaseException | None) -> str:
    """What a library's error says, fit to be quoted."""
    return without_credentials((str(error).strip() or repr(error)).splitlines()[0])
