"""A row's position, as people write it on the command line."""

import re

from dataprep_assets.quoting import printable


def split_position(position: str) -> tuple[str, int | None]:
    """`data/chats.jsonl:12` as its file and row. The file may be absent. Rows count from 1."""
    file, _, number = position.rpartition(":")
    return printable(file), int(number) if re.fullmatch(r"0*[1-9][0-9]{0,17}", number) else None
