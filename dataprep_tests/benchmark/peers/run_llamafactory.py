"""LLaMA-Factory's data step, in its own environment: CORPUS TOKENIZER MAX_LENGTH WORKERS [ROWS]."""

import json
import os
import sys
from pathlib import Path

SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
TAGS = {"role_tag": "role", "content_tag": "content"}
TAGS |= {f"{role}_tag": role for role in ("user", "assistant", "system")}
ENTRIES = {
    "chats": {"columns": {"messages": "messages"}, "tags": TAGS},
    "prompts": {
        "formatting": "alpaca",
        "columns": {"prompt": "prompt", "query": None, "response": "completion"},
    },
    "trajectories": {"columns": {"messages": "conversations", "tools": "tools"}},
    "images": {"columns": {"messages": "messages", "images": "images"}, "tags": TAGS},
}
TEMPLATES = {
    # Its own default system message differs from the model's by a full stop.
    "chats": {"template": "smollm2", "default_system": SYSTEM},
    "prompts": {"template": "smollm2", "default_system": SYSTEM},
    "trajectories": {"template": "qwen3"},
    # The processor shrinks each image, so it need not do that first.
    "images": {"template": "qwen2_vl", "media_dir": "..", "image_max_pixels": 10**8},
}


def main(corpus, tokenizer, max_length, workers, rows="chats"):
    if rows == "images":  # Otherwise its workers' threads compete, and it takes twice as long.
        os.environ["OMP_NUM_THREADS"] = "1"
    from llamafactory.data import get_dataset, get_template_and_fix_tokenizer
    from llamafactory.hparams import get_train_args
    from llamafactory.model import load_tokenizer

    entry = {"file_name": corpus, "formatting": "sharegpt"} | ENTRIES[rows]
    Path("dataset_info.json").write_text(json.dumps({"corpus": entry}))
    model, data, training, _, _ = get_train_args(
        {
            "model_name_or_path": tokenizer,
            "stage": "sft",
            "dataset": "corpus",
            "dataset_dir": ".",
            **TEMPLATES[rows],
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
