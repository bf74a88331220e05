"""Explanations of rows, builds and Arrow data, for the commands that report."""
