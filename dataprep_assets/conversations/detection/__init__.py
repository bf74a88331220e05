"""Format detection, and the settings to suggest for a file that fits no format."""
