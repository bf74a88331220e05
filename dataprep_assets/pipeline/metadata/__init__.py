"""The assets' metadata for the UI, in types that do not need Dagster."""
