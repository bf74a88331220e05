"""Rows of any format become conversations in one typed table."""
