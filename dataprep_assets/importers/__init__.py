"""Writing recipes: from the configs of other tools, or for bare files."""
