from dataprep_tests.importers.support import built, imported, settings
from dataprep_tests.support import SMOLLM2

CONFIG = f"""
tokens: {{sequence_length: 99}}
data_stages:
  - name: first
    data:
      dataset: &sft
        hf_dataset_or_datasets: sft
        hf_dataset_splits: train
        sft_dataloader: true
        debug_max_samples: 2
  - name: again
    data: {{dataset: *sft}}
  - name: tokenized
    data: {{dataset: {{dataset_folder: [tokens]}}}}
tokenizer: {{tokenizer_name_or_path: {SMOLLM2}, tokenizer_revision: null}}
tokens: {{sequence_length: 15, micro_batch_size: 2}}
"""


def test_a_training_config_gives_its_first_rows_one_token_wider(project):
    project.write("sft/a.jsonl", [{"prompt": f"Say {n}:", "completion": f" {n}"} for n in "abc"])
    result = imported(project, CONFIG)
    assert set(result.not_carried_over) == {"data_stages", "data_stages[2].data.dataset"}
    assert settings(project)["max_length"] == 16
    assert built(project).texts() == ["Say a: a<|im_end|>", "Say b: b<|im_end|>"]
