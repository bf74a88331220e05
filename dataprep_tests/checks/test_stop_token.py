"""`stop_token` on layouts. Templates have their cases beside the other tests of templates."""

import pytest

from dataprep_tests.support import chat, verdict


@pytest.mark.parametrize(
    ("assistant", "settings", "status"),
    [
        ("{content}{eos}", {}, "pass"),
        ("{content}{eos} and then a good deal more text", {}, "pass"),
        ("{content}<|im_end|>", {}, "pass"),
        ("{content}", {}, "fail"),
        (["{content}", {"text": "{eos}", "train": False}], {}, "fail"),
        ("{content}", {"train": {"terminators": "none"}}, "pass"),
    ],
)
def test_a_layout_that_trains_no_terminator_fails(project, assistant, settings, status):
    layout = {"user": "Q: {content}{eos}", "assistant": assistant}
    project.configure([chat("Why?", "So.", "And?", "Thus.")], layout=layout, **settings)
    assert verdict(project.run(), "data_tokens", "stop_token").status == status


def test_a_layout_may_end_with_its_own_stop_word(project):
    layout = {"user": "{content}", "assistant": "{content}\n### END", "stop_words": ["### END"]}
    build = project.build([chat("Why?", "So.")], layout=layout)
    assert verdict(build.result, "data_tokens", "stop_token").status == "pass"
