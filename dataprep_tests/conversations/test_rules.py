import os

import pytest

from dataprep_assets import RecipeError
from dataprep_tests.sources.support import said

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


def test_include_drops_a_differing_value_and_passes_a_missing_one(project):
    given = [rows("a")[0] | more for more in ({"stars": 5}, {"stars": "5"}, {}, {"stars": 4})]
    *kept, dropped = said(project, given, filters={"include": {"stars": 5}})
    assert kept == [["user: q", "assistant: a"]] * 3
    assert dropped == "filtered: include: `stars` is 4"
