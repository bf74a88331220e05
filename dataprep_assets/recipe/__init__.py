"""The recipe: what to build, as typed settings."""
