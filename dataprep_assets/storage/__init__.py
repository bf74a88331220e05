"""Shards, the cache that names them, and the workers that write them."""
