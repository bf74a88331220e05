"""A batch's requests and results are joined by their id, and every line has a fate."""

import random

import pytest

from dataprep_assets.conversations.apis.batches import lines_of, plan
from dataprep_tests.conversations.apis.samples import said, text
from dataprep_tests.support import LENIENT, SMOLLM2, dataprep, reference_tokenizer, verdict

pytestmark = pytest.mark.slow


def request(own, question=None):
    body = {"model": "m", "messages": [said("user", question or f"Ask {own}")]}
    return {"custom_id": own, "method": "POST", "url": "/v1/chat/completions", "body": body}


def result(own, answer=None, ending="stop"):
    choice = {"finish_reason": ending, "message": said("assistant", answer or f"Answer {own}")}
    response = {"status_code": 200, "request_id": "r", "body": {"choices": [choice]}}
    return {"id": "batch_req_1", "custom_id": own, "response": response, "error": None}


def failure(own):
    return {
        "custom_id": own,
        "response": None,
        "error": {"code": "batch_expired", "message": "Late"},
    }


def fates(project, files, **source):
    """For each line, its question and answer, or the reason that it has none."""
    for name, rows in files.items():
        project.write(f"batch/{name}.jsonl", rows)
    layout = {"user": "{content}|", "assistant": "{content}"}
    source |= {"train": {"terminators": "none"}}
    build = project.build(source={"path": "batch"} | source, layout=layout, checks=LENIENT)
    found = [(e["file"], e["row"], build.decode(e["input_ids"])) for e in build.examples()]
    found += [(r["file"], r["row"], r["reason"]) for r in build.rejects]
    return {
        name: [fate for file, _, fate in sorted(found) if file == f"batch/{name}.jsonl"]
        for name in files
    }


MERGED, UNMATCHED = "merged_into_request", "unmatched_batch_line"


def test_lines_join_across_files_in_any_order(project):
    files = {
        "errors": [failure("c")],
        "input": [request(own) for own in "abcde"],
        "output": [result("z"), result("d", ending="length"), result("b"), result("a")],
    }
    assert fates(project, files) == {
        "errors": [MERGED],
        "input": ["Ask a|Answer a", "Ask b|Answer b", "answer_failed", "answer_cut_off", UNMATCHED],
        "output": [UNMATCHED, MERGED, MERGED, MERGED],
    }


def test_a_changed_result_rebuilds_the_unchanged_requests(project):
    for answer in ("Old", "New"):
        files = {"input": [request("a")], "output": [result("a", answer)]}
        assert fates(project, files)["input"] == [f"Ask a|{answer}"]


def test_lines_join_within_one_shuffled_file(project):
    lines = [(request(n), f"Ask {n}|Answer {n}") for n in range(40)]
    lines += [(result(str(n)), MERGED) for n in range(40)]
    random.Random(0).shuffle(lines)
    rows, expected = map(list, zip(*lines, strict=True))
    assert fates(project, {"both": rows}) == {"both": expected}


def test_a_retry_counts_once(project):
    files = {
        "errors": [failure("a"), failure("b")],
        "input": [request("a"), request("b")],
        "retry_input": [request("a")],
        "retry_output": [result("a"), result("b")],
    }
    assert fates(project, files) == {
        "errors": [MERGED, "answer_failed"],
        "input": ["Ask a|Answer a", "Ask b|Answer b"],
        "retry_input": ["answer_failed"],
        "retry_output": [MERGED, MERGED],
    }


def test_a_reused_id_joins_within_its_folder_and_is_never_guessed(project):
    files = {
        "may/in": [request("a", "May?"), request("b", "One?"), request("b", "Two?"), request("c")],
        "may/out": [result("a", "May."), result("b"), result("c", "One."), result("c", "Two.")],
        "june/in": [request("a", "June?")],
        "june/out": [result("a", "June.")],
    }
    assert fates(project, files) == {
        "may/in": ["May?|May.", *[UNMATCHED] * 3],
        "may/out": [MERGED, *[UNMATCHED] * 3],
        "june/in": ["June?|June."],
        "june/out": [MERGED],
    }


def test_the_batches_of_other_apis_join(project):
    message = {"type": "message", "stop_reason": "end_turn", "content": [text("B")]}
    candidate = {"finishReason": "STOP", "content": {"parts": [{"text": "D"}]}}
    item = {"type": "message"} | said("assistant", [text("F", "output_text")])
    files = {
        "in": [
            {"custom_id": "1", "params": {"messages": [said("user", "A")]}},
            {"key": "2", "request": {"contents": [{"parts": [{"text": "C"}]}]}},
            {"custom_id": "3", "url": "/v1/responses", "body": {"input": "E"}},
            {"custom_id": "4", "params": {"messages": [said("user", "G")]}},
        ],
        "out": [
            {"custom_id": "1", "result": {"type": "succeeded", "message": message}},
            {"key": "2", "response": {"candidates": [candidate]}},
            {"custom_id": "3", "response": {"status_code": 200, "body": {"output": [item]}}},
            {"custom_id": "4", "result": {"type": "expired"}},
        ],
    }
    assert fates(project, files) == {
        "in": ["A|B", "C|D", "E|F", "answer_failed"],
        "out": [MERGED] * 4,
    }


def test_results_do_not_use_up_a_limit(project):
    files = {"answers": [result(own) for own in "cba"], "asked": [request(own) for own in "abc"]}
    assert fates(project, files, limit=2)["asked"] == ["Ask a|Answer a", "Ask b|Answer b"]


def test_a_slice_counts_requests_and_takes_no_share_of_both_halves(project):
    files = {"answers": [result(own) for own in "cba"], "asked": [request(own) for own in "abc"]}
    kept = fates(project, files, slice={"start": 1, "stop": 2})["asked"]
    assert kept == ["filtered", "Ask b|Answer b"]
    (error,) = project.configure(source={"path": "batch", "slice": {"stop": "50%"}}).run().errors
    assert "cannot count from the end or in percent" in error


@pytest.mark.parametrize(("line", "missing"), [(request("a"), "result"), (result("a"), "request")])
def test_half_a_batch_is_refused_by_name(project, line, missing):
    outcome = project.configure([line]).run()
    (failed,) = (v for v in outcome.verdicts if v.status == "fail")
    assert not outcome.published
    assert f"no {missing} is left for the id 'a'" in failed.offenders[0].detail


def test_the_share_of_unusable_exchanges_counts_each_exchange_once(project):
    build = project.build([request("a"), request("b"), result("a"), failure("b")])
    assert verdict(build.result, "data_conversations", "unusable_exchanges").value == 0.5


def test_show_joins_too(project):
    project.write("batch/in.jsonl", [request("a")])
    project.write("batch/out.jsonl", [result("a")])
    project.configure(source={"path": "batch"})
    assert "Answer a" in dataprep("show", cwd=project.folder).stdout


@pytest.mark.parametrize("system", ["", "Keep to these rules. " * 200])
@pytest.mark.parametrize("same", [True, False])
def test_another_batchs_results_are_told_by_their_prompt_tokens(system, same):
    draw, tokenizer = random.Random(3), reference_tokenizer(SMOLLM2)
    words = ["a", "refund", "1234", "internationalization", "富士山", "x=f(y);"]

    def questions():
        return [system + " ".join(draw.choices(words, k=draw.randint(1, 80))) for _ in range(100)]

    asked, results = questions(), [result(n) for n in range(100)]
    for line, question in zip(results, asked if same else questions(), strict=True):
        line["response"]["body"]["usage"] = {"prompt_tokens": len(tokenizer.encode(question))}
    files = {"in": [request(n, question) for n, question in enumerate(asked)], "out": results}
    found = plan({name: lines_of(enumerate(rows, 1)) for name, rows in files.items()})["in"]
    if same:
        assert found == {row: ("out", row) for row in range(1, 101)}
    else:
        assert {fate.reason for fate in found.values()} == {UNMATCHED}
        assert "out seem to be another batch's" in found[1].cause
