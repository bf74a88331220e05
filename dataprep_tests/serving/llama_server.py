"""The real `llama-server`, with a random model of one layer and a given tokenizer."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

PROGRAM = Path(sys.prefix) / "llama.cpp" / "bin" / "llama-server"


def write_model(folder, path):
    """A GGUF file with the vocabulary of SmolLM2, SmolLM3 or Mistral, and a folder's templates."""
    import gguf

    pipeline = json.loads((folder / "tokenizer.json").read_bytes())
    added = {token["id"]: token for token in pipeline["added_tokens"]}
    words = {n: word for word, n in pipeline["model"]["vocab"].items()}
    words |= {n: token["content"] for n, token in added.items()}
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.USER_DEFINED}
    writer, width = gguf.GGUFWriter(path, "llama"), 32
    writer.add_context_length(1024)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    if pieces := pipeline["model"]["byte_fallback"]:
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(n) for n in range(len(words))])
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smaug-bpe" if len(words) > 128_000 else "smollm")
    writer.add_token_list([words[n] for n in range(len(words))])
    types = {n: gguf.TokenType.BYTE for n in words if pieces and words[n].startswith("<0x")}
    types |= {n: kinds[token["special"]] for n, token in added.items()}
    writer.add_token_types([types.get(n, gguf.TokenType.NORMAL) for n in range(len(words))])
    gguf.SpecialVocab(folder, load_merges=not pieces).add_to_gguf(writer, quiet=True)
    shapes = {"token_embd": (len(words), width), "output_norm": width}
    shapes |= {f"blk.0.{name}_norm": width for name in ("attn", "ffn")}
    square = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    shapes |= {f"blk.0.{name}": (width, width) for name in square}
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", np.random.default_rng(0).random(shape, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def call(url, body=None):
    request = Request(url, body and json.dumps(body).encode())
    with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
        return json.load(response)


@contextmanager
def serving(tokenizer, scratch, *options):
    """Its URL."""
    assert PROGRAM.is_file(), "llama.cpp is missing: run `make test-slow`"
    model, log = scratch / "model.gguf", scratch / "server.log"
    write_model(tokenizer, model)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    own = ["-m", model, "--host", "127.0.0.1", "--port", port, "-t", 1, "--offline", "--no-warmup"]
    with log.open("w") as file:
        server = subprocess.Popen(map(str, [PROGRAM, *own, *options]), stdout=file, stderr=file)
    try:
        url = f"http://127.0.0.1:{port}"
        for _ in range(600):
            assert server.poll() is None, log.read_text()[-3000:]
            with suppress(OSError):
                call(f"{url}/health")
                break
            time.sleep(0.1)
        yield url
    finally:
        server.kill()
        server.wait()
