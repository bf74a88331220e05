"""Serving as trained: the chat templates that a build saves, and the prompts they must write."""
