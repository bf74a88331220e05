"""What a recipe does to single rows: its transform, converters and filters."""
