"""The stages of one recipe as a graph of assets, runnable and checkable without Dagster."""
