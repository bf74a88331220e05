# A small support bot for an invented bicycle shop. The rows are model-written, and a few
# are broken on purpose, so that a first run shows what warnings and rejects look like.
name: example
tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct # A Hub id or a folder.
max_length: 256
overlength: drop # drop | truncate | fail
validation: 0.1
dedup: exact # none | exact | near

sources: # Paths are relative to this file. Each file's format is detected.
  - name: chats
    path: data/chats.jsonl
  - name: faq
    path: data/faq.csv
  - name: japanese
    path: data/japanese.json
  - name: workshop
    path: data/workshop.jsonl

checks: # A rate above `warn` is reported. Above `fail`, nothing is published.
  truncation_rate: { warn: 0.01, fail: 0.25 }
  empty_labels: { warn: 0, fail: 0.15 }
  rejected_rows: { warn: 0, fail: 0.15 }
