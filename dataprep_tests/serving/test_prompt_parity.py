"""The check `prompt_parity`, on each way in which a prompt can differ from the trained one."""

import pytest

from dataprep_assets.builds import serving
from dataprep_assets.tokenization.serving.saved_templates import Defaults, saved_templates
from dataprep_tests.serving.asking import CALLS, CHATS, SINGLE
from dataprep_tests.serving.test_saved_templates import SWITCH
from dataprep_tests.support import chat, verdict
from dataprep_tests.tokenization.labelling import template_file
from dataprep_tests.tokenization.template import test_probing as probing

pytestmark = pytest.mark.slow

AFTER_RESULT = "{{ 'Found:' if messages[-1].role == 'tool' }}"
NEWEST_MARKED = "{{ 'New:' if m.role == 'assistant' and loop.revindex == 2 }}{{ m.content }}"
LAST_ONLY = SWITCH.replace("m.role == 'assistant'", "m.role == 'assistant' and loop.last")


def judged(project, rows, **settings):
    if text := settings.get("chat_template"):
        settings["chat_template"] = template_file(text)
    result = project.configure(rows, **settings).run()
    found = verdict(result, "training_set", "prompt_parity")
    assert result.published == (found.status != "fail")
    return found


@pytest.mark.parametrize(
    ("rows", "settings", "status", "cause", "row", "difference"),
    [
        (
            SINGLE[:1],
            {"chat_template": probing.chatml(prompt="Sure:")},
            *("fail", "asks for an answer with other text", 1),
            "at token 11 the build has nothing more, and the model gets 'Sure:' (id ",
        ),
        (
            [CHATS[0], CALLS],
            {"chat_template": probing.chatml(probing.CALLS, "{{ tools | tojson }}", AFTER_RESULT)},
            *("fail", "asks for an answer with other text", 2, "the model gets 'Found:'"),
        ),
        (
            SINGLE[:1],
            {"chat_template": probing.chatml(prompt="<think>")},
            *("warn", "has thinking markup", 1, "the model gets '<think>'"),
        ),
        (
            CHATS,
            {"chat_template": LAST_ONLY},
            *("warn", "once the chat goes on", 2, "the model gets '<think></think>'"),
        ),
        (
            CHATS[:2],
            {"chat_template": probing.chatml(NEWEST_MARKED), "train": {"turns": "last"}},
            *("warn", "drops text from earlier turns", 2, "the model gets 'New:At"),
        ),
        (
            [CHATS[0], chat("The capital is ", "Paris")],
            {"layout": "plain"},
            *("warn", "last token changes with the answer", 2, "the model gets ' '"),
        ),
        (
            SINGLE[:1],
            {"layout": {"user": ["Ask: ", "{content}\n"], "assistant": "{content}{eos}"}},
            *("warn", "pieces were encoded one by one", 1, "the build has ' Oil?\\n' (id 216)"),
        ),
    ],
    ids=["prompt", "after a result", "thinking", "earlier", "history", "boundary", "pieces"],
)
def test_each_difference_is_shown_with_its_cause(
    project, rows, settings, status, cause, row, difference
):
    found = judged(project, rows, **settings)
    (offender,) = found.offenders
    assert (found.status, offender.row) == (status, row)
    assert cause in found.summary
    assert difference in offender.detail


def test_its_advice_mends_what_it_warns_of(project):
    assert judged(project, CHATS, chat_template=LAST_ONLY, train={"turns": "last"}).status == "pass"
    user = ["Ask: ", {"text": "{content}\n", "joined": True}]
    layout = {"user": user, "assistant": "{content}{eos}"}
    assert judged(project, CHATS[:2], name="pieces", layout=layout).status == "pass"


def test_a_saved_template_that_lacks_the_system_prompt_blocks_the_build(project, monkeypatch):
    def forgetful(plan, labeller, defaults):
        return saved_templates(plan, labeller, Defaults(None, {}))

    monkeypatch.setattr(serving, "saved_templates", forgetful)
    found = judged(project, CHATS, system_prompt="Be dry.")
    assert (found.status, found.count, found.total) == ("fail", 3, 4)


@pytest.mark.parametrize(
    "settings",
    [
        {"train": {"turns": "everything"}},
        {"train": {"roles": ["user", "assistant"], "terminators": "all"}},
        {"layout": {"user": {"text": "{content}\n", "train": True}, "assistant": "{content}{eos}"}},
    ],
)
def test_answers_are_found_where_prompts_are_trained_too(project, settings):
    found = judged(project, CHATS[:2], **settings)
    assert (found.status, found.total) == ("pass", 3)


def test_raw_text_has_no_verdict(project):
    result = project.build([{"text": "Oil the chain."}]).result
    assert "prompt_parity" not in {found.check for found in result.verdicts}
