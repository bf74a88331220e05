"""Each source is judged alone, by its own thresholds where it has some."""

import pytest

from dataprep_tests.support import chat, numbered_chats, verdict

FAULTS = [
    ("tokens", "truncation_rate", chat("Say more.", "more " * 200)),
    ("tokens", "empty_labels", chat("Anyone there?", "")),
    ("conversations", "rejected_rows", {"messages": 7}),
]


@pytest.mark.parametrize(("stage", "check", "fault"), FAULTS, ids=[f[1] for f in FAULTS])
def test_a_sources_threshold_holds_for_that_source_alone(project, stage, check, fault):
    for name in ("a", "b"):
        project.write(f"{name}.jsonl", [*numbered_chats(1), fault])

    def run(a, b, **recipe):
        sources = [{"path": f"{n}.jsonl", "checks": {check: t}} for n, t in (("a", a), ("b", b))]
        result = project.configure(sources=sources, max_length=64, **recipe).run()
        return [verdict(result, f"{n}_{stage}", check).status for n in "ab"], result.published

    lenient = {"fail": 0.5}
    assert run(lenient, {}) == (["warn", "fail"], False)
    assert run({"fail": 0.4}, {}, checks={check: lenient}) == (["fail", "warn"], False)
    # Half of all rows is above the recipe's own threshold, which must not block them after all.
    assert run(lenient, lenient | {"warn": 0.5}) == (["warn", "pass"], True)
