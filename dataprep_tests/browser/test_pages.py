"""The browser's pages, against what was written into the source files."""

import csv
import html
import io
import json
import re
import shutil

import pytest

from dataprep_tests.browser.visiting import browsing
from dataprep_tests.support import (
    LENIENT,
    ROOT,
    SMOLLM2,
    SMOLLM3,
    Project,
    chat,
    numbered_chats,
    reference_tokenizer,
)

pytestmark = pytest.mark.slow

LONG = " ".join(f"Step {n}." for n in range(40))
MARKUP = '<img src=x onerror="alert(1)"> &amp; {{ 7 * 7 }}\x1b[31m'
ROWS = [
    *({"team": "ab"[n % 2]} | row for n, row in enumerate(numbered_chats(60))),
    chat("Tell me all.", LONG.replace(" Step 39", "\n\nStep 39"))
    | {"ticket_id": "T-61"},  # Row 61 is cut,
    chat("Is anyone there?", "") | {"team": "c"},  # 62 has no answer,
    chat("What follows 3?", "It is 4."),  # 63 repeats row 4,
    {"messages": [{"role": "narrator", "content": "Once upon a time"}]},  # 64 has no known role,
    chat(MARKUP, "Fine."),
]


def length_of(row):
    ids = reference_tokenizer(SMOLLM2).apply_chat_template(row["messages"], return_dict=False)
    return len(ids)


def sheet_of(page):
    return list(csv.DictReader(io.StringIO(page.content.decode("utf-8-sig"))))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("browsed"))
    lines = "".join(f"{json.dumps(row)}\n" for row in ROWS)
    project.write("data.jsonl", lines + '{"messages": "cut off in the mid\n')
    settings = {"overlength": "truncate", "dedup": "exact", "validation": 0.2, "checks": LENIENT}
    return project, project.build(source={"keep_columns": ["team"]}, max_length=96, **settings)


@pytest.fixture(scope="module")
def site(built):
    with browsing(built[0]) as site:
        yield site


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ({}, range(1, 51)),
        ({"page": 2}, range(51, 67)),
        ({"q": "what FOLLOWS 3?"}, [4, 63]),
        ({"q": "follows  3?\t"}, []),
        ({"q": "follows\n 3?"}, [4, 63]),
        ({"q": "Step 38. Step 39."}, [61]),
        ({"q": "t-61"}, [61]),
        ({"q": "T-6"}, []),
        ({"q": "anyone"}, [62]),
        ({"q": "once upon"}, [64]),
        ({"q": "off in the mid"}, [66]),
        ({"q": "follows 5", "column": "team", "value": "b"}, [6, 52, 54, 56, 58, 60]),
        ({"column": "team", "value": "c"}, [62]),
        ({"fate": "rejected"}, [62, 63, 64, 66]),
        ({"reason": "duplicate"}, [63]),
        ({"finding": "garbled_text"}, [65]),
        ({"to_fix": 1}, [61, 62, 64, 65, 66]),
        ({"min_length": 97}, [61]),
        ({"min_trained": 50}, [61]),
        ({"source": "other"}, []),
        ({"asset": "data_conversations", "check": "rejected_rows"}, [64, 66]),
        ({"asset": "data_tokens", "check": "rejected_rows"}, []),
        ({"asset": "data_tokens", "check": "truncation_rate"}, [61]),
        ({"asset": "training_set", "check": "empty_labels"}, [62]),
    ],
)
def test_the_url_chooses_the_rows(site, query, rows):
    assert site.get("/rows", **query).rows == list(rows)


def test_a_split_and_a_random_draw(site, built):
    held_out = sorted(p["row"] for p in built[1].provenance if p["split"] == "validation")
    assert site.get("/rows", split="validation").rows == held_out
    first, again, other = (site.get("/rows", random=seed, fate="kept").rows for seed in (1, 1, 2))
    assert first == again != other and len(set(first)) == 50 and not {62, 63} & set(first)
    page = site.row(first[0], random=1, fate="kept")
    assert f":{first[1]}" in re.search('rel="next"[^>]*', page.html)[0]


def test_each_bar_lists_the_rows_that_it_counts(site):
    page, seen = site.get("/"), []
    bars = re.findall(r'aria-label="(\d+) to (\d+) tokens: (\d+)[^>]*href="([^"]*)"', page.html)
    for least, most, count, link in bars:
        link = html.unescape(link)
        rows = list(dict.fromkeys(site.get(link).rows + site.get(f"{link}&page=2").rows))
        assert len(rows) == int(count)
        assert all(int(least) <= length_of(ROWS[row - 1]) <= int(most) for row in rows)
        seen += rows
    assert sorted(seen) == [*range(1, 62), 63, 65]
    funnel = re.search("(?s)Rows read.*Rows kept\\d+", page.text)[0]
    assert re.findall(r"−?\d+", funnel) == ["66", "−1", "−1", "−1", "−1", "62"]


def test_each_number_on_the_overview_is_that_of_its_list_and_its_download(site):
    page = site.get("/")
    counts = r'(?s)href="(/rows[^"]*)">(?:[^<\d]*(\d+)|.*?class="n">\D*(\d+))'
    links = re.findall(counts, page.html.partition("<main")[2])
    assert len(links) >= 14 and "on training_set" not in page.text
    for link, *number in links:
        link, number = html.unescape(link), int("".join(number))
        listed = {*site.get(link).rows, *site.get(f"{link}&page=2").rows}
        sheet = sheet_of(site.get(link.replace("/rows", "/rows.csv")))
        assert len(listed) == number and {int(line["row"]) for line in sheet} == listed, link


def test_a_row_shows_what_is_trained_and_what_was_cut(site):
    page = site.row(4)
    assert page.tokens("trained") == ["It is 4.<|im_end|>"] and page.rows == [63]
    ids = " ".join(re.findall(r'title="([\d ]+)"', page.html)).split()
    tokenizer = reference_tokenizer(SMOLLM2)
    assert list(map(int, ids)) == tokenizer.apply_chat_template(ROWS[3]["messages"])["input_ids"]

    page = site.row(61)
    (kept,), (cut,) = page.tokens("trained"), page.tokens("cut")
    assert kept and f"{ROWS[60]['messages'][1]['content']}<|im_end|>\n" == kept + cut
    assert "The row that it repeats data.jsonl:4" in " ".join(site.row(63).text.split())
    assert not site.row(63).links("/exclude")  # That would exclude its original too.
    assert '{"messages": "cut off in the mid' in site.row(66).text


def test_text_stays_text(site):
    for page in (site.row(65), site.get("/rows", q=MARKUP[:20]), site.get("/rows", page=2)):
        assert "<img" not in page.html and "\x1b" not in page.html
        assert MARKUP.replace("\x1b", "\\x1b") in page.text
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]


def test_other_hosts_and_other_sites_are_refused(site, built):
    assert site.request("GET", "/rows", Host="elsewhere.example").status == 400
    page = site.row(1)
    for origin in ("http://elsewhere.example", "http://127.0.0.1:1", "null"):
        assert site.submit(page, "/exclude", origin).status == 403
    assert site.request("GET", page.links("/exclude")[0]).status == 404
    assert not list(built[0].folder.glob("*review*"))


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("/rows?min_length=many", "min_length"),
        ("/rows?page=-1", "whole number"),
        ("/rows?column=nope&value=1", "not a kept column"),
        ("/rows?check=nope", "no verdict"),
        ("/rows.pdf", ".xlsx or .csv"),
        ("/?build=../..", "no build"),
        ("/row?at=data:data.jsonl:999", "no row"),
        ("/row?at=data:recipe.yaml:1", "no row"),
        ("/row", "has to name a row"),
    ],
)
def test_a_wrong_url_is_explained(site, url, said):
    page = site.request("GET", url)
    assert page.status == 400 and said in page.text


def test_the_pages_follow_a_project_from_empty_to_blocked_to_edited(project):
    rows = [*numbered_chats(3), chat("Tell me all.", LONG), *numbered_chats(1)]
    project.configure(
        rows, max_length=96, overlength="drop", checks={"truncation_rate": {"fail": 0}}
    )
    with browsing(project) as site:
        assert "Nothing has been run yet" in site.get("/rows").text
        assert "no two builds" in site.get("/diff").text

        assert not project.run().published
        overview = site.get("/")
        assert "The last run was blocked" in overview.text
        assert site.get(overview.links("/rows?asset=data_tokens")[0]).rows == [4]
        assert site.get("/rows", fate="held", q="follows 0").rows == [1, 5]
        assert site.row(2).tokens("trained") == ["It is 2.<|im_end|>"]
        long = site.row(4)
        assert long.tokens("trained")[0] + long.tokens("over")[0] == f"{LONG}<|im_end|>\n"

        first = project.build(rows[:3], max_length=96).folder.name
        project.write("data.jsonl", rows)
        assert "Source record" in site.row(2).text  # Appending moves no row.
        project.write("data.jsonl", [chat("A newcomer?", "Yes."), *rows[:3]])
        for query in ({}, {"build": first}):
            page = site.row(1, **query)
            assert "has changed since" in page.text and "newcomer" not in page.text
            assert page.tokens("trained") == ["It is 1.<|im_end|>"] and not page.links("/exclude")
            project.build()

        assert site.get("/diff", change="gained").rows == [1]
        assert "3 only moved" in site.get("/diff").text

        project.build([chat("A newcomer?", "No."), *rows[:3]], max_length=96)
        page = site.get(site.get("/diff").links("/row?")[0])
        assert re.findall('class="differs" title="\\d+">([^<]*)', page.html) == ["Yes", "No"]


@pytest.mark.parametrize("overlength", ["truncate", "drop"])
def test_the_rows_that_block_a_run_are_the_rows_to_fix(project, overlength):
    long = [chat(f"Tell me {n}.", LONG + "!" * n) | {"id": f"T-{n}"} for n in range(12)]
    assert (
        not project.configure(numbered_chats(2) + long, max_length=96, overlength=overlength)
        .run()
        .published
    )
    project.configure(max_length=999)  # The page is of the run, whatever the recipe says by now.
    with browsing(project) as site:
        assert "Rows to fix: 12" in site.get("/").text
        sheet = sheet_of(site.get("/rows.csv", to_fix=1))
        assert [(line["ids"], int(line["tokens"]), line["checks"]) for line in sheet] == [
            (f"id: {row['id']}", length_of(row), "truncation_rate") for row in long
        ]
        assert site.get("/rows", q="T-1").rows == [4]


def test_a_check_lists_just_the_rows_that_it_counted(project):
    mail = "kari@sykkelbod.no"
    rows = [chat("Hm \ufffd?", "So."), chat(f"Hm \ufffd {mail}?", "So."), chat(f"{mail}?", "So.")]
    rows += [chat("Hi", ""), {"messages": 3}]
    checks = LENIENT | {"personal_data": {"fail": 1}, "garbled_text": {"warn": 0}}
    verdicts = project.build(rows, checks=checks).result.verdicts
    assert {"garbled_text", "personal_data"} <= {v.check for v in verdicts if v.count}
    with browsing(project) as site:
        for each in verdicts:
            listed = site.get("/rows", asset=each.asset, check=each.check).rows
            assert len(listed) == each.count, each


def test_two_builds_of_two_tokenizers_differ_in_the_edited_rows(project):
    """`<think>` is one token of the second, and several of the first."""
    rows = [chat(f"Is {n} even?", f"Use <tool_call> or <think>{n}</think>.") for n in range(6)]
    rows += [chat("Tell me\nall.", LONG)]
    settings = {"chat_template": "chatml", "overlength": "truncate", "checks": LENIENT}
    first = project.build(rows, max_length=96, **settings)
    rows[1] = chat("Is 1 even?", "No.")
    second = project.build(rows, tokenizer=SMOLLM3, **settings)
    with browsing(project) as site:
        page = site.get("/diff", change="changed")
        assert page.rows == [2, 7]
        old, new = (sum(len(row["input_ids"]) for row in b.rows()) for b in (first, second))
        assert f"{old} → {new} ({new - old:+})" in page.text
        assert re.search(rf"\d\d:\d\d, latest \({second.folder.name[:8]}\)", page.text)

        earlier = {"build": first.folder.name}
        assert re.search(r"cut from \d{3} to 96 tokens", site.row(7, **earlier).text)
        assert site.get("/rows", to_fix=1, q="me all", **earlier).rows == [7]


def test_the_windows_of_a_document_are_listed_by_their_own_text(project):
    build = project.build([{"text": LONG}], max_length=64)
    with browsing(project) as site:
        page = site.get("/rows")
    shown = re.findall('class="answer">([^<]*)', page.html)
    assert len(set(shown)) == len(build.texts()) > 2 and "part 0" in page.text
    assert all(own in text for own, text in zip(shown, build.texts(), strict=True))


def test_pairs_stand_side_by_side_and_a_pack_lists_its_examples(project):
    project.build([{"prompt": "Pick.", "chosen": "This one.", "rejected": "That."}])
    with browsing(project) as site:
        assert site.row(1).tokens("trained") == ["This one.<|im_end|>", "That.<|im_end|>"]
        packed = project.build(numbered_chats(6), packing=True, max_length=150)
        pack = [p["row"] for p in packed.provenance if p["index"] == 0]
        page = site.row(pack[1])
        assert page.rows == pack and page.tokens("trained") == [f"It is {pack[1]}.<|im_end|>"]


def test_checks_open_on_more_rows_than_their_verdicts_name(project):
    def exchange(number, finish):
        asked, answer = chat(f"What follows {number}?", "It is")["messages"]
        choice = {"index": 0, "message": answer, "finish_reason": finish}
        response = {"object": "chat.completion", "choices": [choice]}
        return {"request": {"model": "m", "messages": [asked]}, "response": response}

    rows = [exchange(n, "length" if n < 12 else "stop") for n in range(14)]
    project.build(rows, checks={"unusable_exchanges": {"warn": 0, "fail": 1}})
    with browsing(project) as site:
        page = site.get("/rows", asset="data_conversations", check="unusable_exchanges")
        assert page.rows == [*range(1, 13)]


def test_each_record_of_a_row_is_listed_with_its_own_text(project):
    code = "def split(row):\n    return [{'question': 'Who?', 'answer': a} for a in row['all']]\n"
    project.write("cleaning.py", code)
    project.build([{"all": ["Ada", "", "Bo"]}], {"transform": "cleaning:split"}, checks=LENIENT)
    with browsing(project) as site:
        assert re.findall('class="answer">([^<]*)', site.get("/rows").html) == ["Ada", "Bo"]
        assert site.row(1).tokens("trained") == ["Ada<|im_end|>", "Bo<|im_end|>"]


def test_a_build_of_the_last_release_is_browsed_without_its_cache(tmp_path):
    stored = ROOT / "dataprep_tests" / "release" / "projects" / "format_1"
    project = Project(shutil.copytree(stored, tmp_path / "old", symlinks=True))
    with browsing(project) as site:
        assert "Trained share" in site.get("/").text
        listed = site.get("/rows")
        assert set(listed.rows) == {1, 2, 3, 4, 5}
        assert all("Source record" in site.get(link).text for link in listed.links("/row?"))
