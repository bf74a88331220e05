"""The cells that openpyxl reads as blank although they are not: unsaved formulas, merged cells."""

import re
import zipfile
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import iterparse

_RECALCULATES = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


class FalseBlanks(NamedTuple):
    unsaved: dict[int, list[int]] = {}
    """For each row with formulas that have no saved result, their columns."""
    merged: dict[int, dict[int, int]] = {}
    """For the first row and the first column of each merged range, its last row."""


def asks_to_be_calculated(workbook: IO[bytes]) -> bool:
    """Whether its writer calculated nothing. Such a writer may store 0 for each result."""
    with zipfile.ZipFile(workbook) as archive:
        parts = (name for name in archive.namelist() if name.endswith("workbook.xml"))
        return any(_RECALCULATES.search(archive.read(name)) for name in parts)


def false_blanks(sheet: Any, zero_is_unsaved: bool) -> FalseBlanks:
    """A formula's result that is an empty text was saved."""
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

    found, row = FalseBlanks({}, {}), 0
    with sheet._get_source() as xml:
        for _, element in iterparse(xml):
            if element.tag.endswith("}mergeCell"):
                left, top, _, bottom = range_boundaries(element.get("ref", ""))
                if left and top and bottom:
                    found.merged.setdefault(top, {})[left] = bottom
            if not element.tag.endswith("}row"):
                continue
            namespace = element.tag.removesuffix("row")
            row, column = int(float(element.get("r", row + 1))), 0
            for cell in element:
                column = coordinate_to_tuple(at)[1] if (at := cell.get("r")) else column + 1
                if cell.find(f"{namespace}f") is None or cell.find(f"{namespace}is") is not None:
                    continue
                result = cell.findtext(f"{namespace}v")
                saved = result is not None if cell.get("t") == "str" else bool(result)
                if not saved or (zero_is_unsaved and result == "0" and cell.get("t", "n") == "n"):
                    found.unsaved.setdefault(row, []).append(column)
            element.clear()
    return found
