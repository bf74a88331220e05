"""Markup that a data set has in its text already is written once, and counted."""

import json

import pytest

from dataprep_tests.support import trl_template
from dataprep_tests.tokenization.labelling import (
    TOOLS,
    assistant,
    calling,
    label,
    result,
    system,
    user,
)

QWEN = {"chat_template": trl_template("qwen2_5")}


@pytest.mark.parametrize("listed", [json.dumps(TOOLS), '<tools>{"name": "look_up"}</tools>'])
def test_tools_that_the_system_text_lists_are_not_written_again(listed):
    row = {"messages": [system(listed), user("Hi"), assistant("Yo")], "tools": TOOLS}
    found = label(row, **QWEN)
    assert (found.texts[0].count("look_up"), found.repairs) == (1, {"tools_in_system_text": 1})


def test_a_result_in_the_templates_own_tags_gets_them_once():
    tagged = result("<tool_response>\nWet.\n</tool_response>")
    found = label([user("Oslo?"), calling({"town": "Oslo"}), tagged, assistant("Wet.")], **QWEN)
    assert found.texts[0].count("<tool_response>") == 1
    assert found.repairs == {"result_tags_removed": 1}
