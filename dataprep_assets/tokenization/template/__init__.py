"""Trained spans derived from a model's own, unmodified chat template."""
