"""The files behind an fsspec URL, as they are now."""

import re
from typing import Any

from dataprep_assets.cache.saved_dataset import INFO_FILE, SPLITS_FILE, STATE_FILE, listed_names
from dataprep_assets.errors import DataprepError
from dataprep_assets.recipe.secrets import public_location
from dataprep_assets.sources.local_files import is_hidden

SILENCE_SECONDS = 60

Entries = dict[str, dict[str, Any]]
"""Each file's path, with what the filesystem says of it."""


def remote_files(url: str, options: dict[str, Any]) -> tuple[Any, Entries, bool]:
    """A filesystem, the files in it, and whether the URL names its one file."""
    import fsspec

    # fsspec would hand back an earlier instance, with the listings that it remembers.
    fresh = {"skip_instance_cache": True}
    if url.lower().startswith(("http://", "https://")):
        options = _http_options(url, options)
    links = re.findall(r"(?:^|::)(\w+)(?=://|::)", url)
    if len(links) > 1:
        options = options | {name: options.get(name, {}) | fresh for name in links[1:]}
    filesystem, path = fsspec.url_to_fs(url, **options | fresh)
    files: Entries = {}
    if "*" in public_location(url) and "*" in path:
        for match, info in sorted(filesystem.glob(path, detail=True).items()):
            if is_hidden(match, path) or match in files:
                continue
            if info["type"] == "directory":
                files |= _files_under(filesystem, match)
            elif _is_file(filesystem, match, info):
                files[match] = info
    elif filesystem.isfile(path):
        return filesystem, {path: filesystem.info(path)}, True
    else:
        files = _files_under(filesystem, path)
    return filesystem, {p: info for p, info in files.items() if not is_hidden(p, path)}, False


def _http_options(url: str, options: dict[str, Any]) -> dict[str, Any]:
    from aiohttp import ClientTimeout

    # A limit on silence. The default one is on a whole download, however large it is.
    timeout = ClientTimeout(total=None, sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS)
    # A signature is made over a URL's exact spelling, so one that is encoded is sent as it is.
    encoded = "%" in url and url.isascii() and " " not in url
    client = {"trust_env": True, "requote_redirect_url": False} | options.get("client_kwargs", {})
    return {"timeout": timeout, "encoded": encoded} | options | {"client_kwargs": client}


def _is_file(filesystem: Any, path: str, info: dict[str, Any]) -> bool:
    """A bucket's console makes an empty object, `name/`, to stand for a folder."""
    return not path.endswith("/") and (info["type"] == "file" or filesystem.isfile(path))


def _files_under(filesystem: Any, folder: str) -> Entries:
    found, root = filesystem.find(folder, detail=True), folder.rstrip("/")
    if f"{root}/{SPLITS_FILE}" in found:
        raise DataprepError("it holds splits. Point `path` at the folder of one of them.")
    if f"{root}/{STATE_FILE}" in found and f"{root}/{INFO_FILE}" in found:
        index = f"{root}/{STATE_FILE}"
        listed = (f"{root}/{name}" for name in listed_names(index, filesystem.cat_file(index)))
        return {path: found.get(path, {}) for path in listed}
    return {path: info for path, info in sorted(found.items()) if _is_file(filesystem, path, info)}
