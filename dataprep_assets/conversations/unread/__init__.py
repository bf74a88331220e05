"""Unread keys, and the rule by which one stops a run.

A list of known spellings always misses the next one. So the parsers say which keys they read, at
every depth, and the rest is judged by its values: `collector` gathers them, `value_kinds` and
`key_names` say what they look like, and `findings` applies the rule to a whole file.
"""
