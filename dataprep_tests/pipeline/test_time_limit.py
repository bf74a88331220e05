"""A pattern, template or function that never returns stops the run, which names it and its row."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dataprep_assets.recipe.time_limit import enforced, time_limited
from dataprep_assets.tokenization.template.template_text import BUILT_IN
from dataprep_tests.support import chat, numbered_chats

STUCK = "a" * 60 + "!"
ROWS = [*numbered_chats(6), chat("Hi", STUCK), *numbered_chats(9, 6)]
FUNCTIONS = f"""
import threading, time

def spins(row):
    while {STUCK!r} in str(row):
        pass
    return True

def waits(row):
    return {STUCK!r} not in str(row) or threading.Event().wait()

def retries(row):
    while {STUCK!r} in str(row):
        try:
            time.sleep(1000)
        except:
            pass
    return True

def gives_up(row):
    try:
        return waits(row)
    except BaseException:
        return False
"""
LOOPS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
CHATML = (BUILT_IN / "chatml.jinja").read_text()


def refusal(project, workers=1, seconds=0.5, **settings):
    project.write("own.py", FUNCTIONS)
    result = project.configure(ROWS, timeout_seconds=seconds, **settings).run(workers)
    assert not result.published
    (error,) = result.errors
    return error


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("filters", "culprit"),
    [
        ({"drop_matching": "(a+)+$"}, "the pattern `(a+)+$`"),
        ({"function": "own:retries"}, "`own:retries`"),
    ],
)
def test_the_refusal_names_the_row(project, filters, culprit, workers):
    expected = f"data.jsonl, row 7: {culprit} did not finish in 0.5 s."
    assert refusal(project, workers, filters=filters).startswith(expected)


def test_nothing_is_stored_of_a_call_that_caught_the_interruption(project):
    for _ in range(2):
        assert "`own:gives_up` did not" in refusal(project, filters={"function": "own:gives_up"})


def test_a_run_in_another_thread_is_stopped_too(project):
    with ThreadPoolExecutor(1) as thread:
        error = thread.submit(refusal, project, filters={"function": "own:spins"}).result()
    assert error.startswith("data.jsonl, row 7: `own:spins` did not finish")


def test_many_quick_calls_may_take_longer_than_the_limit():
    nap, done = time_limited("a nap")(lambda: time.sleep(0.01)), 0
    with enforced(1, "a.jsonl"):
        for _ in range(150):
            done += nap() is None
    assert done == 150


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "place"),
    [
        ("true", "data.jsonl:"),
        (f"messages[-1].content == '{STUCK}'", "data.jsonl, row 7:"),
        ("messages[-1].content == 'It is 1.'", "data.jsonl, row 1:"),
    ],
)
def test_a_looping_template_is_stopped(project, condition, place):
    project.write("own.jinja", f"{{% if {condition} %}}{LOOPS}{{% endif %}}{CHATML}")
    error = refusal(project, seconds=3, chat_template="own.jinja")
    assert error.startswith(place) and "the chat template did not finish in 3 s" in error
