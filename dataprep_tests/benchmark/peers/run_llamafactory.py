"""LLaMA-Factory's data step, run in its own environment: CORPUS TOKENIZER MAX_LENGTH WORKERS."""

import json
import sys
from pathlib import Path

SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"


def main(corpus, tokenizer, max_length, workers):
    from llamafactory.data import get_dataset, get_template_and_fix_tokenizer
    from llamafactory.hparams import get_train_args
    from llamafactory.model import load_tokenizer

    tags = {"role_tag": "role", "content_tag": "content"}
    tags |= {f"{role}_tag": role for role in ("user", "assistant", "system")}
    entry = {"file_name": corpus, "formatting": "sharegpt", "columns": {"messages": "messages"}}
    Path("dataset_info.json").write_text(json.dumps({"corpus": entry | {"tags": tags}}))
    model, data, training, _, _ = get_train_args(
        {
            "model_name_or_path": tokenizer,
            "stage": "sft",
            "dataset": "corpus",
            "dataset_dir": ".",
            "template": "smollm2",
            # Its own default differs from the model's by a full stop.
            "default_system": SYSTEM,
            "cutoff_len": int(max_length),
            "preprocessing_num_workers": int(workers),
            "tokenized_path": "prepared",
            "output_dir": "unused",
            "report_to": "none",
            "use_cpu": True,
        }
    )
    loaded = load_tokenizer(model)
    template = get_template_and_fix_tokenizer(loaded["tokenizer"], data)
    get_dataset(template, model, data, training, stage="sft", **loaded)


if __name__ == "__main__":
    main(*sys.argv[1:])
