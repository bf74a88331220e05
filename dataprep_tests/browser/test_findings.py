"""Findings lead to their rows, and what they found is neither shown nor written."""

import json
import random
import string

import pytest

from dataprep_tests.browser.visiting import browsing
from dataprep_tests.reports.asking import say
from dataprep_tests.support import LENIENT, chat, numbered_chats

KEY = "ghp_" + "".join(random.Random(0).choices(string.ascii_letters + string.digits, k=36))
MAIL = "kari.nordmann@sykkelbod.no"


@pytest.mark.parametrize("blocked", [False, True])
def test_a_screen_opens_on_its_rows_with_their_values_masked(project, blocked):
    rows = [chat(f"Is {KEY} token {n}?", "Revoke it.") for n in range(12)]
    rows += [chat(f"Write to {MAIL}.", "") | {"user_id": MAIL}, *numbered_chats(2)]
    broken = f'{{"messages": "{MAIL} {KEY}\n'
    project.write("data.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows) + broken)
    checks = LENIENT | ({} if blocked else {"secrets": {"fail": 1}})
    result = project.configure(screen={"personal_data": "redact"}, checks=checks).run()
    assert result.published != blocked

    with browsing(project) as site:
        listed = site.get("/rows", asset="data_annotations", check="secrets")
        assert listed.rows == site.get("/rows", finding="secrets").rows == [*range(1, 13)]
        sheet = site.get("/rows.csv", to_fix=1)
        assert sheet.html.count("secrets: ") == 12 and "invalid_json" in sheet.html
        pages = [site.get("/"), site.get("/rows", q="token"), *map(site.row, (1, 13, 16))]
        shown = [listed.text, sheet.html, *(page.text for page in pages)]
        shown.append(say("find", "--to-fix", "--json", "-r", project.recipe))
        assert [text for text in shown if KEY[4:20] in text or MAIL in text] == []
        assert KEY in site.row(1, reveal=1).text and "are masked" in site.row(1).text
