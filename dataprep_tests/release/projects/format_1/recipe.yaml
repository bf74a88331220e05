name: stored
tokenizer: bytes
chat_template: chatml
max_length: 128
dedup: exact
output: published
sources:
  - {name: chats, path: chats.jsonl}
  - {name: held_out, path: held_out.jsonl, split: validation}
checks:
  empty_labels: {fail: 0.5}
