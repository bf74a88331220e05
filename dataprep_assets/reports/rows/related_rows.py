"""The rows that were left out in favour of another, found by the fields of their rejects."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.builds.reading.entries import Origin, origin_of

Repeats = dict[Origin, set[int]]
"""Rows, each with those of its parts that gave way."""
_OWN = ["source", "file", "row", "part"]
_RELATED = [f"related_{name}" for name in _OWN]
_OLD_DETAIL = (
    r"(?s)^(?:(?:same as|\d+% like|continued by) (?P<related_file>.+?):(?P<related_row>\d+)"
    r"(?:, part \d+)? \((?P<related_source>.+?)\)(?:$|, which is left out too)"
    r"|review: excluded as (?P<decision>\w+))"
)


def with_fields(rejects: pa.Table) -> pa.Table:
    """The rejects of any release. Before they had fields, only their `detail` named these."""
    if any(rejects[name].null_count < len(rejects) for name in ("related_row", "decision")):
        return rejects
    named = pc.extract_regex(rejects["detail"], _OLD_DETAIL)
    for field in named.type:
        texts = pc.struct_field(named, field.name)
        values = pc.if_else(pc.equal(texts, ""), None, texts).cast(rejects[field.name].type)
        rejects = rejects.set_column(rejects.column_names.index(field.name), field.name, values)
    return rejects


def giving_way_to(rejects: pa.Table, origin: Origin) -> Repeats:
    """The rejects that name any part of a row, those that name one of these, and so on."""
    at = rejects.column_names.index("related_part")
    rejects = rejects.set_column(at, "related_part", rejects[at].fill_null(0))
    named, found, width = pa.Table.from_pylist([origin._asdict()]), defaultdict(set), 3
    while len(named):
        keys = _RELATED[:width], _OWN[:width]
        own = rejects.join(named, *keys, join_type="left semi").select(_OWN)
        rejects, named, width = rejects.join(named, *keys, join_type="left anti"), own, 4
        for reject in own.to_pylist():
            found[origin_of(reject)].add(reject["part"])
    return found
