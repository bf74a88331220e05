import os

import pytest

from dataprep_assets import RecipeError
from dataprep_tests.sources.support import conversations, said

CODE = "def fix(text):\n    return None if text == 'skip' else text.upper() + str(1 // len(text))\n"


def rows(*answers):
    return [{"question": "q", "answer": answer} for answer in answers]


def test_converters_run_in_order(project):
    converters = {"answer": ["last_candidate", "clean_mrl"]}
    found = said(project, rows(["no", "f(a.b_c)"], "a_b"), converters=converters)
    assert [turns[1] for turns in found] == ["assistant: f ( a b c ) ", "assistant: a b"]


def test_a_converter_may_drop_a_row_and_its_error_costs_one(project):
    project.write("mine.py", CODE)
    kept, dropped, failed = said(project, rows("a", "skip", ""), converters={"answer": "mine:fix"})
    assert kept == ["user: q", "assistant: A1"]
    assert dropped == "filtered: mine:fix returned None for `answer`"
    assert failed.startswith("function_error: mine:fix raised ZeroDivisionError")


def test_a_converters_code_is_part_of_the_cache_key(project):
    file = project.write("mine.py", CODE)
    source = {"converters": {"answer": "mine:fix"}}
    assert project.build(rows("aB"), source).trained() == [["AB0<|im_end|>"]]
    before = file.stat()
    project.write("mine.py", CODE.replace("upper", "lower"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.build().trained() == [["ab0<|im_end|>"]]


@pytest.mark.parametrize(
    ("name", "message"),
    [("clean", "module:function"), ("gone:fix", r"gone\.py"), ("mine:nope", "Cannot load")],
)
def test_a_converter_that_cannot_be_loaded_is_a_recipe_error(project, name, message):
    project.write("mine.py", CODE)
    with pytest.raises(RecipeError, match=message):
        said(project, rows("a"), converters={"answer": name})


def test_include_drops_a_differing_value_and_a_missing_one(project):
    given = [rows("a")[0] | more for more in ({"stars": 5}, {"stars": "5"}, {}, {"stars": 4})]
    *kept, missing, dropped = said(project, given, filters={"include": {"stars": 5}})
    assert kept == [["user: q", "assistant: a"]] * 2
    assert missing == "filtered: include: it has no `stars`"
    assert dropped == "filtered: include: `stars` is 4"


@pytest.mark.parametrize(
    ("more", "settings"),
    [
        ({"tools": [{"name": "f", "description": 'Use "secret" keys.'}]}, {}),
        (
            {"topic": 'A "secret" one'},
            {"layout": {"user": "{topic}{content}", "assistant": "{content}"}},
        ),
        ({"chat_template_kwargs": {"rules": 'Keep it "secret".'}}, {}),
    ],
)
def test_drop_matching_sees_all_that_would_be_written(project, more, settings):
    found = said(project, [rows("a")[0] | more], filters={"drop_matching": '"secret"'}, **settings)
    assert found == ['filtered: drop_matching: "secret"']


@pytest.mark.parametrize("value", [" JANE@x.org", ["a", "jane@x.org"], '["Jane@x.org"]', "7.0", 7])
def test_a_listed_value_matches_in_any_spelling(project, value):
    given = [rows("a")[0] | {"who": who} for who in (value, "jane@x.org.uk")]
    dropped, kept = said(project, given, filters={"exclude": {"who": ["jane@X.org ", 7]}})
    assert (dropped[:17], kept) == ("filtered: exclude", ["user: q", "assistant: a"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", b"id,question,answer\n1,q,a\n2,q,caf\xe9\n3,q,a,b\n"),
        ("a.jsonl", b'{"id":1,"question":"q","answer":"a"}\n{"ID":2,"answer":"\xe9"}\n{"id":3}\n'),
    ],
)
def test_a_broken_row_that_a_filter_excludes_is_only_filtered(project, name, content):
    project.write(name, content)
    project.configure(source={"path": name, "filters": {"exclude": {"id": [2, 3]}}})
    assert [result.reason for _, result in conversations(project)[1:]] == ["filtered"] * 2
