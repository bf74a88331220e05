"""Prompt parity: whether a tokenizer, a checkpoint or a server asks as a build trains."""
