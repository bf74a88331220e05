"""`dataprep verify --model`, and `--server` with a stand-in for vLLM."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from transformers import AutoTokenizer

from dataprep_assets import RecipeError
from dataprep_assets.checks.parity.differences import differs_only_in_dates
from dataprep_assets.checks.parity.tokenizer_folder import TokenizerFolder
from dataprep_tests.serving.asking import CALLS, CHATS, checkpoint_of, verify
from dataprep_tests.serving.test_prompt_parity import LAST_ONLY
from dataprep_tests.serving.test_saved_templates import SWITCH
from dataprep_tests.support import ROOT, SMOLLM2, Project, chat, reference_tokenizer, trl_template
from dataprep_tests.tokenization.labelling import template_file
from dataprep_tests.tokenization.template import test_probing as probing

pytestmark = pytest.mark.slow

TEMPLATE = "chat_template.jinja"
OWN = probing.chatml(probing.CALLS, "<|endoftext|>{{ tools | tojson if tools }}")


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    keys = {"chat_template": template_file(OWN), "system_prompt": "Be dry."}
    return Project(tmp_path_factory.mktemp("served")).build([*CHATS, CALLS], **keys)


def template_of(build):
    return (build.folder / "tokenizer" / TEMPLATE).read_text()


def test_a_checkpoint_that_agrees_passes_and_names_its_build(build, tmp_path):
    files = {"tokenizer_config.json": {"dataprep_build": "0123\x1b[2J"}}
    status, output = verify(build, "--model", checkpoint_of(build, tmp_path / "m", files))
    assert status == 0
    assert output.splitlines()[1:] == [
        f"{tmp_path}/m was trained on build 0123\\x1b[2J, not on this one.",
        f"{tmp_path}/m asks as the build trains, in 6 sampled prompts.",
    ]


@pytest.mark.parametrize(
    ("edit", "cause", "detail"),
    [
        (
            lambda text: "{% for m in messages %}{{ m.content }}{% endfor %}",
            "another template",
            "at token 0 the build has '<|endoftext|>",
        ),
        (lambda text: "<|endoftext|>" + text, "a doubled start token", "gets '<|endoftext|>"),
        (lambda text: "<|im_start|>" + text, "a start token that the build does not", "token 0"),
        (lambda text: text.replace("<|endoftext|>", ""), "a missing start token", "token 0"),
        (lambda text: text.replace("dry", "wet"), "another default system text", "gets ' wet."),
        (lambda text: text + " ", "whitespace that the template", "gets '\\n '"),
        (lambda text: "{{ raise_exception('No!') }}", "a template that refuses", "raises 'No!'"),
        (lambda text: None, "a template that refuses", "it has no chat template"),
    ],
)
def test_a_difference_is_shown_with_its_likely_cause(build, tmp_path, edit, cause, detail):
    folder = checkpoint_of(build, tmp_path / "m", {TEMPLATE: edit(template_of(build))})
    status, output = verify(build, "--model", folder, "--json")
    first = json.loads(output)["served"][0]["differences"][0]
    assert status == 1
    assert first["cause"].startswith(cause)
    assert detail in first["detail"]
    assert first["position"].startswith("data.jsonl:")


def test_tokens_that_a_checkpoint_lacks_are_named(project, build):
    layout = {"user": "<ask>{content}\n", "assistant": "{content}{eos}"}
    tokenizer = {"name": SMOLLM2, "added_tokens": ["<ask>", "<rare>"]}
    added = project.build(CHATS[:1], layout=layout, tokenizer=tokenizer)
    files = {
        TEMPLATE: template_of(added),
        "config.json": {"model_type": "llama", "vocab_size": 49152},
    }
    status, output = verify(added, "--model", checkpoint_of(build, project.folder / "m", files))
    assert status == 1
    assert "a missing added token: '<ask>' is not the token 49152" in output
    assert "its tokenizer has no '<ask>' with the id 49152" in output
    assert "its model has 49,152 embeddings for 49,154 tokens" in output


@pytest.mark.parametrize(
    ("generation", "status", "said"),
    [({"eos_token_id": 0}, 1, "a missing stop token"), (None, 0, "stop tokens cannot be read")],
)
def test_stop_tokens_count_where_they_can_be_read(build, tmp_path, generation, status, said):
    folder = checkpoint_of(build, tmp_path / "m", {"generation_config.json": generation})
    found, output = verify(build, "--model", folder)
    assert (found, said in output, "'<|im_end|>' (id 2)" in output) == (status, True, True)


def test_a_build_of_prompts_has_stop_tokens_too(project):
    build = project.build([{"question": "6 x 7?"}], {"format": "prompt"})
    assert verify(build, "--model", build.folder / "tokenizer")[0] == 0
    files = {"generation_config.json": {"eos_token_id": 0}}
    status, output = verify(build, "--model", checkpoint_of(build, project.folder / "m", files))
    assert (status, "answers end with '<|im_end|>'" in output) == (1, True)


def test_the_token_that_ends_a_call_has_to_stop_generation(project):
    markers = ["<|end|>", "<|return|>", "<|call|>"]
    tokenizer = {"name": SMOLLM2, "special_tokens": {"additional_special_tokens": markers}}
    build = project.build([CALLS], tokenizer=tokenizer, chat_template=trl_template("gptoss"))
    files = {"generation_config.json": {"eos_token_id": build.tokenizer.token_to_id("<|return|>")}}
    status, output = verify(build, "--model", checkpoint_of(build, project.folder / "m", files))
    assert (status, "answers end with '<|call|>'" in output) == (1, True)


@pytest.mark.parametrize(
    ("ours", "theirs", "is_date"),
    [
        ("2024-02-29", "2026-12-31", True),
        ("26 Jul 2024", "01 May 2026", True),
        ("29.02.2024", "1.3.2026", True),
        ("ShopBot 1.2.0", "ShopBot 3.0.1", False),
        ("Market 2024", "Decline 2024", False),
    ],
)
def test_only_a_date_passes_for_one(ours, theirs, is_date):
    own = TokenizerFolder(reference_tokenizer(SMOLLM2))
    assert differs_only_in_dates(own.encode(ours), own.encode(theirs), own) == is_date


def test_a_lost_thinking_default_is_named(project):
    build = project.build(CHATS, chat_template=template_file(SWITCH))
    status, output = verify(
        build, "--model", checkpoint_of(build, project.folder / "m", {TEMPLATE: SWITCH})
    )
    assert (status, "it has to be sent `enable_thinking: false`" in output) == (1, True)


@pytest.mark.parametrize(
    ("rows", "settings", "status", "said"),
    [
        (CHATS, {"chat_template": template_file(LAST_ONLY)}, 0, "1 prompts differ only as the"),
        ([chat("It is ", "Paris")], {"layout": "plain"}, 1, "the build itself: the prompt's last"),
    ],
)
def test_what_no_server_can_mend_is_a_remark_unless_it_is_all(
    project, rows, settings, status, said
):
    build = project.build(rows, **settings)
    found, output = verify(build, "--model", build.folder / "tokenizer")
    assert (found, said in output) == (status, True), output


def test_what_cannot_be_compared_is_an_error(build, project):
    with pytest.raises(RecipeError, match="is not a folder with a saved tokenizer"):
        verify(build, "--model", project.write("model.gguf", b""))
    text = project.build([{"text": "Oil the chain."}])
    with pytest.raises(RecipeError, match="has no whole prompt"):
        verify(text, "--model", text.folder / "tokenizer")
    old = SimpleNamespace(folder=ROOT / "dataprep_tests/release/projects/format_1/published")
    with pytest.raises(RecipeError, match="an earlier release made it"):
        verify(old, "--model", build.folder / "tokenizer")


@contextmanager
def listening(answer):
    """The URL of a server that has `answer(path, body, headers)` give a status and its JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
            status, said = answer(self.path, body, self.headers)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(said).encode())

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def vllm(tokenizer, template=None):
    """vLLM's `/tokenize` and `/detokenize`. It wants calls as OpenAI's API has them."""

    def answer(path, body, headers):
        if path == "/detokenize":
            return 200, {"prompt": tokenizer.decode(body["tokens"])}
        if path != "/tokenize":
            return 404, {"detail": "Not Found"}
        for message in body.get("messages", ()):
            assert message["role"] != "tool" or message["tool_call_id"]
            for call in message.get("tool_calls", ()):
                assert call["id"]
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        text = body.get("prompt") or tokenizer.apply_chat_template(
            body["messages"],
            tools=body.get("tools"),
            chat_template=template,
            add_generation_prompt=True,
            tokenize=False,
            **body.get("chat_template_kwargs", {}),
        )
        tokens = tokenizer.encode(text, add_special_tokens="prompt" in body)
        return 200, {"count": len(tokens), "max_model_len": 8192, "tokens": tokens}

    return answer


def test_vllm_is_asked_through_its_tokenize_endpoint_and_no_proxy(build, monkeypatch):
    tokenizer = AutoTokenizer.from_pretrained(build.folder / "tokenizer")
    with listening(lambda *request: (502, {})) as proxy, listening(vllm(tokenizer)) as url:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        status, output = verify(build, "--server", f"{url}/v1")
    assert status == 0
    assert "vLLM at" in output
    assert "Its stop tokens cannot be read" in output
    with listening(vllm(reference_tokenizer(SMOLLM2))) as url:
        assert verify(build, "--server", url)[0] == 1


def test_another_date_is_a_remark_but_hides_nothing_else(project):
    text = probing.chatml(start="{{ strftime_now('%A, %d %B %Y') }} is 1 day.")
    other = project.write("other.jsonl", CHATS[:1])
    build = project.build(
        chat_template=template_file(text),
        template_date="2020-02-29",
        sources=[{"path": project.write("a.jsonl", CHATS)}, {"path": other, "layout": "vicuna"}],
    )
    with listening(vllm(reference_tokenizer(SMOLLM2), text)) as url:
        status, output = verify(build, "--server", url)
    assert (status, "4 prompts differ only as they have another date" in output) == (0, True)
    assert "Not asked: other." in output
    with listening(vllm(reference_tokenizer(SMOLLM2), text.replace("1 day", "2 day"))) as url:
        assert verify(build, "--server", url)[0] == 1


@pytest.mark.parametrize(
    ("status", "said", "error"),
    [
        (404, {}, "is not a llama.cpp or vLLM server"),
        (200, ["ok"], "is not a llama.cpp or vLLM server"),
        (200, {"chat_template": "", "prompt": "", "tokens": "12"}, "without `tokens`"),
        (307, {}, "/tokenize answers 307"),
        (401, {}, "Set DATAPREP_SERVER_KEY"),
        (503, {}, "is not ready"),
    ],
)
def test_any_other_server_is_an_error(build, status, said, error):
    with listening(lambda *request: (status, said)) as url, pytest.raises(RecipeError, match=error):
        verify(build, "--server", url)


def test_an_unreachable_server_or_a_wrong_url_is_an_error(build):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(RecipeError, match=f"Cannot reach http://{place}"):
            verify(build, "--server", f"http://{place}")
        for url in (place, "", f"http://me:dummy@{place}", f"http://{place}?key=dummy"):
            with pytest.raises(RecipeError, match="takes a URL like") as error:
                verify(build, "--server", url)
            assert "dummy" not in str(error.value)


def test_the_key_is_sent_and_never_shown(build, monkeypatch):
    def echo(path, body, headers):
        refusal = {"error": {"message": f"No template for {headers['Authorization']}"}}
        return (400, refusal) if "messages" in body else (200, {"max_model_len": 1})

    monkeypatch.setenv("DATAPREP_SERVER_KEY", "dummy")
    with listening(echo) as url:
        status, output = verify(build, "--server", url)
    assert (status, "No template for Bearer [key]" in output) == (1, True)
