"""The rows that were left out in favour of another, found by the fields of their rejects."""

import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.builds.reading.entries import Origin

_OWN = ["source", "file", "row"]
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


def related_to(rejects: pa.Table, origin: Origin) -> Origin | None:
    """The source row that one of a row's rejects names."""
    own = rejects.join(_as_table(origin), _OWN, join_type="left semi").select(_RELATED).drop_null()
    return Origin(*own.slice(0, 1).to_pylist()[0].values()) if len(own) else None


def giving_way_to(rejects: pa.Table, origin: Origin) -> pa.Table:
    """The rejects that name a row, those that name one of these, and so on."""
    found, named = [], _as_table(origin)
    while len(named):
        found.append(rejects.join(named, _RELATED, _OWN, join_type="left semi"))
        rejects = rejects.join(named, _RELATED, _OWN, join_type="left anti")
        named = found[-1].select(_OWN)
    return pa.concat_tables(found)


def _as_table(origin: Origin) -> pa.Table:
    return pa.Table.from_pylist([origin._asdict()])
