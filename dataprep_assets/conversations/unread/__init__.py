"""Unread keys, and whether they could change what is trained.

A list of known spellings always misses the next one. So the parsers say which keys they read, at
every depth, and the rest is judged by its values: `collector` gathers them, `value_kinds` and
`key_names` say what they look like, and `judgement` weighs that over a whole file.
"""
