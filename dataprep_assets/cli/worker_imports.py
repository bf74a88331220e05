"""What each worker would import for itself. Only the server that forks them imports this."""

import gc
import os
from importlib import import_module

from dataprep_assets.execution.process_tuning import tune_process

tune_process(without_torch=True)
# These are read as their libraries load.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
for module in (
    "dataprep_assets.pipeline.stages",
    "pandas",  # Arrow imports it to convert its first list.
    "huggingface_hub.hf_api",
    "transformers.models.auto.tokenization_auto",
):
    import_module(module)
gc.freeze()  # Else a collection in a worker would copy every page that it shares.
