"""Which format a file has, and the settings to suggest where it has none."""
