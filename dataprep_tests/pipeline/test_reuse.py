"""Work that was done once is not done again."""

import pytest

from dataprep_tests.support import numbered_chats

pytestmark = pytest.mark.slow


def test_a_file_added_to_a_folder_is_the_only_one_tokenized(project):
    project.write("data/b.jsonl", numbered_chats(5))
    project.write("data/c.jsonl", numbered_chats(4, start=5))
    assert project.build(sources=["data"]).result.rows_tokenized == {"data": 9}
    project.write("data/a.jsonl", numbered_chats(2, start=9))
    grown = project.build()
    assert grown.result.rows_tokenized == {"data": 2}
    assert grown.trained() == [[f"It is {n}.<|im_end|>"] for n in (10, 11, *range(1, 10))]


@pytest.mark.parametrize("broken", [None, "not JSON\n"], ids=["missing", "malformed"])
def test_a_failed_source_leaves_the_others_work_reusable(project, broken):
    project.write("before.jsonl", numbered_chats(3))
    project.write("after.jsonl", numbered_chats(4, start=3))
    if broken:
        project.write("bad.jsonl", broken)
    failed = project.configure(sources=["before.jsonl", "bad.jsonl", "after.jsonl"]).run()
    assert not failed.published and failed.rows_tokenized == {"before": 3, "after": 4}
    project.write("bad.jsonl", numbered_chats(2, start=7))
    assert project.build().result.rows_tokenized == {"before": 0, "bad": 2, "after": 0}
