"""The data checks, each a function from evidence to a verdict."""
