"""Dates, and numbers as people spell them, in `filters.where`."""

import calendar
import random
import time
from datetime import date, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets import DataprepError, load_recipe
from dataprep_assets.reasons import Rejected
from dataprep_tests.sources.support import conversations
from dataprep_tests.support import chat

OCTOBER = {"min": "2026-10-01", "max": "2026-10-31"}
EDGES = [
    datetime(2026, 9, 30, 23, 59, 59),
    datetime(2026, 10, 1),
    datetime(2026, 10, 31, 23, 59, 59),
    datetime(2026, 11, 1),
]
INSIDE = ["filtered", "kept", "kept", "filtered"]


def dated(values):
    return [chat(f"Q{n}", "A") | {"at": value} for n, value in enumerate(values)]


def fates(project, values=None, bounds=OCTOBER, **source):
    project.configure(values and dated(values), source, filters={"where": {"at": bounds}})
    return [c.reason if isinstance(c, Rejected) else "kept" for _, c in conversations(project)]


def test_a_comma_in_a_number_is_read_where_it_has_one_meaning(project):
    spellings = {"4,5": 4.5, "-0,125": -0.125, "1234,567": 1234.567, "４．５": 4.5}
    spellings |= dict.fromkeys(("1,200.5", "1.200,5", "1\u202f200,5"), 1200.5)
    for text, number in (spellings | {"1,200,000": 1200000}).items():
        assert fates(project, [text], {"min": number, "max": number}) == ["kept"], text
    assert fates(project, ["1,200", "1,2,3", "1.2,5"], {"min": 0}) == ["wrong_type"] * 3


def test_each_spelling_has_its_fate(project):
    expected = {
        "2026-10-31": "kept",
        " 2026/10/1 9:30 ": "kept",
        "2026.09.30": "filtered",
        20261005: "kept",
        "20261031T235959Z": "kept",
        "2026-10-31t23:59:59.999999999z": "kept",
        "2026-10-31 23:30:00-01": "filtered",
        "2026-11-01 00:30:00 +0100": "kept",
        "2026-11-01 00:30:00 GMT+01:00": "kept",
        "2026-11-01 01:30:00 GMT+2": "kept",
        "2026-11-01T05:29+5:30": "kept",
        "Sept. 30, 2026": "filtered",
        "2026-10-01 00:00:00 +0000 UTC": "kept",
        "0001-01-01T00:00:00+01:00": "filtered",
        "1-Oct-2026": "kept",
        "September 30, 2026": "filtered",
        "Sun, 01 Nov 2026 00:30:00 +0100": "kept",
        "": "filtered",
        None: "filtered",
        "unknown": "wrong_type",
        True: "wrong_type",
        "2026-02-30": "wrong_type",
        "2026-10-05 25:00": "wrong_type",
    }
    assert dict(zip(expected, fates(project, [*expected]), strict=True)) == expected


@pytest.mark.parametrize(
    "value",
    [
        *("05/10/2026", "25.10.2026", "26-10-05", "2026-10", "5-Oct-26", 1791192600, "46300.5"),
        *("2026-10-05 9:30 PM", "2026-10-05 09:30 CST", "5 marraskuuta 2026"),
    ],
)
def test_an_ambiguous_spelling_is_not_guessed(project, value):
    with pytest.raises(DataprepError, match=r"row 2: `where` does not guess .* in `at`"):
        fates(project, ["2026-10-05", value])


@pytest.mark.parametrize(
    "kind", [pa.timestamp("s"), pa.timestamp("ns"), pa.timestamp("us", "Asia/Tokyo"), pa.date32()]
)
def test_parquet_s_typed_columns(project, kind):
    times = pa.array(EDGES, pa.timestamp("s")).cast(kind)
    if kind == pa.timestamp("ns"):
        times = pa.array([n + 999_999_999 for n in times.cast("int64").to_pylist()], kind)
    table = pa.table({"question": [*"abcd"], "answer": [*"efgh"], "at": times})
    pq.write_table(table, project.folder / "a.parquet")
    assert fates(project, path="a.parquet") == INSIDE


def test_a_workbook_s_dates_however_they_are_displayed(project):
    book = openpyxl.Workbook()
    for row in [["Question", "Answer", "At"], *(["q", "a", at] for at in EDGES)]:
        book.active.append(row)
    for cell in book.active["C"][1:]:
        cell.number_format = "dd/mm/yy"
    book.save(project.folder / "a.xlsx")
    assert fates(project, path="a.xlsx") == INSIDE


def test_random_times_are_kept_as_their_seconds_since_1970_say(project):
    rng = random.Random(0)
    start = calendar.timegm((2026, 10, 30, 0, 0, 0))

    def spelled(seconds):
        minutes = rng.choice([0, 0, 60, -420, 345, -210])
        zone = f"{'-+'[minutes >= 0]}{abs(minutes) // 60:02}{rng.choice([':', ''])}"
        zone = zone + f"{abs(minutes) % 60:02}" if minutes else rng.choice(["", "Z", " UTC"])
        form = rng.choice(["%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S.000", "%Y/%m/%d %H:%M:%S"])
        return time.strftime(form, time.gmtime(seconds + 60 * minutes)) + zone

    for _ in range(20):
        least, most = sorted(start + rng.randrange(4 * 86400) for _ in range(2))
        bounds = {"min": spelled(least), "max": spelled(most)}
        if rng.random() < 0.5:
            least, most = least // 86400 * 86400, most // 86400 * 86400 + 86399
            days = (time.strftime("%Y-%m-%d", time.gmtime(end)) for end in (least, most))
            bounds = dict(zip(bounds, days, strict=True))
        times = [end + step for end in (least, most) for step in (-3600, -1, 0, 1, 3600)]
        expected = ["kept" if least <= seconds <= most else "filtered" for seconds in times]
        assert fates(project, list(map(spelled, times)), bounds) == expected


def write_recipe(project, bounds):
    project.configure()
    project.write(
        "recipe.yaml", f"{project.recipe.read_text()}filters: {{where: {{at: {bounds}}}}}"
    )


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ("{min: 01/10/2026}", "a day such as 2026-10-31"),
        ("{min: .inf}", "write a number"),
        ("{min: 4, max: 2026-10-31}", "two numbers or two dates"),
        ("{min: 2026-11-01, max: 2026-10-31}", "`max` is below `min`"),
        ("{max: 2026-09-31}", "line 5: no such date"),
        ("{max: '2026-09-31'}", "day .*range"),
    ],
)
def test_bad_bounds_are_refused(project, bounds, message):
    write_recipe(project, bounds)
    with pytest.raises(DataprepError, match=message):
        load_recipe(project.recipe)


def test_a_run_keeps_the_window_and_an_ambiguous_date_leaves_latest(project):
    project.write("data.jsonl", dated(map(str, EDGES)))
    write_recipe(project, "{min: 2026-10-01 00:00:00, max: 2026-10-31}")
    build = project.build()
    assert [row["row"] for row in build.examples()] == [2, 3]
    assert build.rejects[0]["detail"] == "where: `at` is 2026-09-30 23:59:59"
    recorded = build.manifest["recipe"]["filters"]["where"]["at"]
    assert recorded == {"min": "2026-10-01T00:00:00", "max": str(date(2026, 10, 31))}
    project.write("data.jsonl", dated([*map(str, EDGES), "10/11/2026"]))
    (error,) = project.run().errors
    assert "data.jsonl, row 5: `where` does not guess" in error and "10/11/2026" in error
    assert (project.output / "latest").resolve() == build.folder.resolve()
