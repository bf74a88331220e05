import pandas as pd
import pytest

from dataprep_assets.importers.h2o import unescape
from dataprep_tests.importers.support import built, imported, settings
from dataprep_tests.support import SMOLLM2

CONFIG = rf"""
llm_backbone: {SMOLLM2}
problem_type: text_causal_language_modeling
augmentation: {{token_mask_probability: 0.1, skip_parent_probability: 0.0}}
dataset:
    train_dataframe: train.pq
    validation_dataframe: None
    validation_strategy: automatic
    validation_size: 0.0
    system_column: None
    prompt_column: [instruction, input]
    prompt_column_separator: \n→
    answer_column: output
    parent_id_column: None
    text_prompt_start: 質問{{1}}:\n
    text_answer_separator: 答え
    add_eos_token_to_prompt: false
    data_sample: 0.5
    chatbot_name: Bot
prediction: {{stop_tokens: 'END, ,STOP'}}
tokenizer:
    max_length: 48
    tokenizer_kwargs: '{{"use_fast": true, "token": "hunter2"}}'
training: {{epochs: 1}}
"""


def test_a_saved_config_builds_without_nan_or_garbled_markers(project):
    rows = {"instruction": ["Hi", "so " * 99], "input": [None, "x"], "output": ["Yo", "End"]}
    pd.DataFrame(rows | {"system": "Unused"}).to_parquet(project.folder / "train.pq")
    result = imported(project, CONFIG)
    assert set(result.not_carried_over) == {
        "augmentation.token_mask_probability",
        "dataset.data_sample",
        "tokenizer.tokenizer_kwargs.token",
    }
    assert "hunter2" not in project.recipe.read_text()
    stop_words = ["END", "STOP", "<|system|>", "質問{1}:", "答え"]
    assert settings(project)["layout"]["stop_words"] == stop_words
    build = built(project)
    short, cut = build.texts()
    assert short == "質問{1}:\nHi\n→答えYo<|im_end|>"
    assert cut.endswith(" so \n→x答えEnd<|im_end|>")
    assert len(build.examples()[1]["input_ids"]) == 48


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"\n\t", "\n\t"),
        (r"é\n日", "é\n日"),
        (r"\\n", r"\n"),
        (r"\u00e9\x41", "éA"),
        ("\\日\\", "\\日\\"),
    ],
)
def test_escapes_expand_and_nothing_else_changes(written, meant):
    assert unescape(written) == meant
