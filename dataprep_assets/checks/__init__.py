"""Measurements become typed verdicts."""
