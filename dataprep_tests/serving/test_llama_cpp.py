"""The real `llama-server` asks as a build trains, and `dataprep verify` tells when it does not."""

import re

import pytest

from dataprep_assets import RecipeError
from dataprep_tests.serving.asking import (
    CALLS,
    CHATS,
    QWEN3,
    REASONED,
    RECIPES,
    SINGLE,
    checkpoint_of,
    questions,
    trained_prompts,
    verify,
)
from dataprep_tests.serving.llama_server import call, serving
from dataprep_tests.support import SMOLLM2, SMOLLM3, dataprep, reference_tokenizer, trl_template

pytestmark = pytest.mark.slow


def options_of_the_card(build):
    found = re.search(r"Start it with `(.*?)`", (build.folder / "README.md").read_text())
    return found[1].split() if found else []


def asked(url, request):
    prompt = call(f"{url}/apply-template", request)["prompt"]
    return call(f"{url}/tokenize", {"content": prompt, "add_special": True})["tokens"]


def base_template(project, text=None):
    text = text or reference_tokenizer(SMOLLM2).chat_template
    return "--chat-template-file", project.write("base.jinja", text)


@pytest.mark.parametrize("name", RECIPES)
def test_it_gives_the_trained_ids_and_the_base_template_does_not(project, name):
    rows, settings = RECIPES[name]
    build = project.build(rows, **settings)
    tokenizer = build.folder / "tokenizer"
    with serving(tokenizer, project.folder, *options_of_the_card(build)) as url:
        assert [asked(url, request) for request in questions(rows)] == trained_prompts(build)
        counted = call(f"{url}/v1/chat/completions", questions(rows)[0] | {"max_tokens": 1})
        assert counted["usage"]["prompt_tokens"] == len(trained_prompts(build)[0])
        status, output = verify(build, "--server", url)
        assert (status, output.count("\n")) == (0, 2), output

    base = base_template(project, "switch" in name and trl_template("qwen3").read_text())
    with serving(tokenizer, project.folder, *base) as url:
        done = dataprep("verify", build.folder, "--server", url, cwd=project.folder)
    causes = {"system": "another default system text", "switch": "another thinking mode"}
    cause = next((causes[word] for word in causes if word in name), "another template")
    assert done.returncode == 1
    assert f"prompts: {cause}" in done.stdout, done.stdout


def test_its_own_thinking_switch_overrides_the_default_and_that_is_named(project):
    build = project.build(SINGLE, **QWEN3)
    with serving(build.folder / "tokenizer", project.folder) as url:
        status, output = verify(build, "--server", url)
    assert status == 1
    assert "another thinking mode: start llama-server with `--reasoning off`" in output


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        ([CALLS, *CHATS], {"chat_template": trl_template("qwen2_5"), "system_prompt": "Be dry."}),
        ([CALLS, REASONED, *CHATS], QWEN3),
        ([{"instruction": "Add.", "input": "2 and 2", "output": "4"}], {"layout": "alpaca"}),
    ],
    ids=["calls", "both modes", "columns"],
)
def test_calls_modes_and_columns_reach_it(project, rows, settings):
    build = project.build(rows, **settings)
    with serving(build.folder / "tokenizer", project.folder, *options_of_the_card(build)) as url:
        status, output = verify(build, "--server", f"{url}/v1/")
    assert status == 0, output


@pytest.mark.parametrize("layout", ["alpaca", "vicuna"])
def test_the_space_of_its_sentencepiece_is_named_with_the_remedy(project, sentencepiece, layout):
    build = project.build(CHATS, tokenizer=sentencepiece, layout=layout)
    with serving(build.folder / "tokenizer", project.folder) as url:
        status, output = verify(build, "--server", url)
    assert status == 1
    remedy = re.search(r"a space after special tokens: .* `(.*)`", output)[1].split()
    with serving(build.folder / "tokenizer", project.folder, *remedy) as url:
        assert [asked(url, request) for request in questions(CHATS)] == trained_prompts(build)
        assert verify(build, "--server", url)[0] == 0


def test_its_date_is_a_remark(project):
    template = project.write("own.jinja", reference_tokenizer(SMOLLM3).chat_template)
    build = project.build(CHATS, chat_template=template, template_date="2020-02-29")
    with serving(build.folder / "tokenizer", project.folder, *options_of_the_card(build)) as url:
        status, output = verify(build, "--server", url)
    assert status == 0, output
    assert "prompts differ only as they have another date" in output


def test_a_start_token_that_it_adds_is_named(project):
    build = project.build(CHATS)
    unstripped = "{{ bos_token }}" + reference_tokenizer(SMOLLM2).chat_template
    options = ["--override-kv", "tokenizer.ggml.add_bos_token=bool:true"]
    with serving(build.folder / "tokenizer", project.folder, *options) as url:
        assert verify(build, "--server", url)[0] == 0  # It takes the template's own off first.
    options += base_template(project, unstripped)
    with serving(build.folder / "tokenizer", project.folder, *options) as url:
        assert "a doubled start token" in verify(build, "--server", url)[1]


@pytest.mark.parametrize(("end", "stops"), [("<|endoftext|>", True), ("<|done|>", False)])
def test_a_stop_token_besides_its_end_token_is_tried(project, end, stops):
    """llama.cpp also stops at some tokens that it knows by name."""
    tokenizer = {"name": SMOLLM2, "special_tokens": {"additional_special_tokens": [end]}}
    layout = {"user": "{content}\n", "assistant": "{content}" + end}
    build = project.build(CHATS[:1], tokenizer=tokenizer, layout=layout)
    with serving(build.folder / "tokenizer", project.folder) as url:
        status, output = verify(build, "--server", url)
    assert (status == 0, "a missing stop token" not in output) == (stops, stops), output
    assert "cannot be read" not in output


def test_a_model_converted_without_an_added_token_is_named(project):
    layout = {"user": "<ask>{content}\n", "assistant": "{content}{eos}"}
    plain = checkpoint_of(project.build(CHATS[:1], layout=layout), project.folder / "plain")
    build = project.build(layout=layout, tokenizer={"name": SMOLLM2, "added_tokens": "<ask>"})
    with serving(plain, project.folder) as url:
        assert "a missing added token: '<ask>'" in verify(build, "--server", url)[1]


def test_its_key_comes_from_the_environment(project, monkeypatch):
    build = project.build(CHATS)
    with serving(build.folder / "tokenizer", project.folder, "--api-key", "dummy") as url:
        with pytest.raises(RecipeError, match="Set DATAPREP_SERVER_KEY"):
            verify(build, "--server", url)
        monkeypatch.setenv("DATAPREP_SERVER_KEY", "dummy")
        assert verify(build, "--server", url)[0] == 0
