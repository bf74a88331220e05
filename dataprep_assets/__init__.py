"""Turn LLM fine-tuning files into a checked training set, as Dagster assets."""
