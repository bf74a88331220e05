"""A workbook's formulas that have no saved result, which openpyxl reads as blank cells."""

import re
import zipfile
from typing import IO, Any
from xml.etree.ElementTree import iterparse

_RECALCULATES = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


def asks_to_be_calculated(workbook: IO[bytes]) -> bool:
    """Whether its writer calculated nothing. Such a writer may store 0 for each result."""
    with zipfile.ZipFile(workbook) as archive:
        parts = (name for name in archive.namelist() if name.endswith("workbook.xml"))
        return any(_RECALCULATES.search(archive.read(name)) for name in parts)


def unsaved_formulas(sheet: Any, zero_is_unsaved: bool) -> dict[int, list[int]]:
    """For each row that has any, their columns. A result that is an empty text was saved."""
    from openpyxl.utils.cell import coordinate_to_tuple

    found, row = dict[int, list[int]](), 0
    with sheet._get_source() as xml:
        for _, element in iterparse(xml):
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
                    found.setdefault(row, []).append(column)
            element.clear()
    return found
