"""What is read from the model's files that stand beside its tokenizer."""

import json

import pytest

from dataprep_tests.release.stored import END, write_tokenizer
from dataprep_tests.support import chat

MODEL = {"eos_token_id": [END, 0], "time_step_limit": [0, float("inf")]}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"config": MODEL}, {END, 0}),
        ({"config": {"text_config": MODEL}}, {END, 0}),
        ({"config": MODEL, "generation_config": {"eos_token_id": [END, 1]}}, {END, 1}),
    ],
)
def test_stop_ids_are_those_that_transformers_would_generate_with(project, files, expected):
    write_tokenizer(project)
    for name, content in files.items():
        project.write(f"bytes/{name}.json", json.dumps(content))
    build = project.build([chat("Hi", "Hello")], tokenizer="bytes", chat_template="chatml")
    assert set(build.manifest["tokenizer"]["stop_ids"]) == expected
