"""Conversations become text with trained spans, then ids that fit `max_length`."""
