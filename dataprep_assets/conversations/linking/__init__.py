"""Rows that make a conversation only together: chains, threads and the halves of a batch."""
