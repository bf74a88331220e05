"""A recipe's rules for single rows: its transform, converters and filters."""
