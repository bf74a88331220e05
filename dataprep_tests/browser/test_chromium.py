"""The real commands, seen in a real browser."""

import re
import signal

import pytest

from dataprep_assets import run
from dataprep_tests.chromium import chromium_page
from dataprep_tests.orchestration.servers import free_port, started
from dataprep_tests.support import LENIENT, chat, numbered_chats, trl_template

pytestmark = pytest.mark.slow

TYPED = [
    '<script>document.title = "run"</script><img src="x"> &lt; **bold** [a](b) {{ 7 * 7 }}',
    "Steps:\n\n\n1.\tMix   well\n```py\n    x = 1\n```",
    "富士山の高さは三七七六メートルです。𩸽🗻" * 30,
    "نحن نفتح من الساعة 9 صباحًا حتى 6 مساءً (يوميًا).",
]
BREAKS_END_THEIR_LINES = """text => [...text.querySelectorAll(".break > i")].filter(mark => {
    const next = new Range();
    next.setStart(mark.nextSibling, 0);
    next.setEnd(mark.nextSibling, 1);
    const drawn = mark.getBoundingClientRect(), end = next.getBoundingClientRect();
    const gap = Math.min(Math.abs(drawn.right - end.left), Math.abs(drawn.left - end.right));
    return next.toString() == "\\n" && drawn.width > 0 && gap < 1;
}).length"""


def test_from_a_warned_check_in_dagster_to_its_row_and_out_of_the_next_build(project):
    rows = [*numbered_chats(3), chat("Tell me all.", "And then. " * 60), *numbered_chats(2, 3)]
    project.configure(rows, max_length=96, overlength="truncate", checks=LENIENT)
    assert run(project.recipe, workers=1).published
    port = free_port()
    with started(project, "ui", "--port", port) as ui, chromium_page() as dagster:
        ui.wait_for("Ready at")
        check = "assets/test/data_tokens?view=checks&checkDetail=truncation_rate"
        dagster.goto(f"http://127.0.0.1:{port}/{check}")
        with dagster.context.expect_page() as opened:
            dagster.locator('a[href*="check=truncation_rate"]').first.click()
        page = opened.value
        page.get_by_role("heading", name="1 row", exact=True).wait_for()
        dagster.close()
        page.get_by_role("link", name="data.jsonl:4").press("Enter")
        assert page.locator("#tokens .text .cut").inner_text().startswith((" And", " then", "."))

        page.get_by_label("Note").fill("It rambles")
        page.keyboard.press("Enter")
        page.get_by_text("Excluded from the next run on: It rambles").wait_for()
        assert sorted(entry["row"] for entry in project.build().provenance) == [1, 2, 3, 5, 6]

        page.get_by_role("link", name="Two builds").click()
        page.get_by_text("now rejected as filtered").wait_for()
        page.get_by_role("link", name="Review").click()
        page.get_by_role("button", name="Undo").click()
        page.get_by_text("No row is excluded").wait_for()
        assert len(project.build().provenance) == 6
        assert ui.stop(signal.SIGINT) == 0


def trajectory(turns):
    messages = [{"role": "user", "content": "Count the bolts in every drawer."}]
    for n in range(turns // 2 - 1):
        call = {"type": "function", "function": {"name": "count", "arguments": {"drawer": n}}}
        messages += [{"role": "assistant", "content": f"Now drawer {n}.", "tool_calls": [call]}]
        messages += [{"role": "tool", "content": f"<b>{n * 7}</b> bolts"}]
    tools = [{"type": "function", "function": {"name": "count", "parameters": {"type": "object"}}}]
    return {"messages": [*messages, {"role": "assistant", "content": "Done."}], "tools": tools}


def test_text_is_shown_as_typed(project):
    long = trajectory(100)
    flagged = chat("Hi", "Hello", "And you?", "As an AI language model, I have no bike.")
    rows = [*(chat("Say it.", text) for text in TYPED), long, flagged]
    project.build(rows, chat_template=trl_template("qwen2_5"), max_length=8192)
    with started(project, "browse", "--port", free_port()) as server, chromium_page() as page:
        server.wait_for("Ready at")
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address := re.search(r"Ready at (\S+)", server.log.read_text())[1])
        page.locator("svg a").last.focus()  # The bar of the most trained rows.
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Clear the filters").click()
        page.get_by_role("link", name="data.jsonl:1").click()

        for text in TYPED:
            page.get_by_role("heading", name=f"data.jsonl:{TYPED.index(text) + 1}").wait_for()
            assert page.locator("#conversation .content").all_inner_texts() == ["Say it.", text]
            assert page.locator("#tokens .text .trained").inner_text() == f"{text}<|im_end|>"
            overflowing = "cards => cards.some(card => card.scrollWidth > card.clientWidth)"
            assert not page.locator(".card").evaluate_all(overflowing)
            assert page.locator("#tokens .text").evaluate(BREAKS_END_THEIR_LINES) == (
                page.locator("#tokens .text").inner_text().count("\n")
            )
            assert page.title().startswith("data.jsonl") and not page.locator("main img").count()
            page.get_by_role("link", name="Next").click()

        page.get_by_role("heading", name="data.jsonl:5").wait_for()
        said = [message["content"] for message in long["messages"]]
        assert len(said) == 100 and page.locator("#conversation .content").all_inner_texts() == said
        assert page.locator("#tokens .text .trained").count() == 50

        page.get_by_role("link", name="Next").click()
        page.get_by_text("in message 4: flagged").wait_for()
        turn = page.locator(".turn", has=page.locator("mark"))
        assert turn.locator("h4").inner_text().startswith("4 · ASSISTANT")
        assert "an AI language model" in turn.locator("mark").inner_text()
        assert all(url.startswith(address) for url in asked)
        assert server.stop(signal.SIGINT) == 0
