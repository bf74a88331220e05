"""TRL's data step, run in its own environment: CORPUS TOKENIZER MAX_LENGTH WORKERS."""

import sys


def main(corpus, name, max_length, workers):
    from datasets import DatasetDict, load_dataset
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
    from trl import SFTConfig, SFTTrainer

    tokenizer = AutoTokenizer.from_pretrained(name)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes))
    settings = SFTConfig(
        "unused",
        max_length=int(max_length),
        assistant_only_loss=True,
        dataset_num_proc=int(workers),
        report_to="none",
        use_cpu=True,
        bf16=False,
    )
    rows = load_dataset("json", data_files=corpus, split="train")
    trainer = SFTTrainer(model, settings, train_dataset=rows, processing_class=tokenizer)
    prepared = trainer.train_dataset.select_columns(["input_ids", "labels"])
    DatasetDict(train=prepared).save_to_disk("prepared")


if __name__ == "__main__":
    main(*sys.argv[1:])
