"""Annotations: columns about each row's text, beside the conversations. They need no tokenizer."""
