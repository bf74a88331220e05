"""A build's `README.md`."""

from pathlib import Path

from dataprep_assets.training_set.manifest import Manifest


def data_card(manifest: Manifest, build: Path) -> str:
    load = f"from datasets import load_from_disk\n\ndata = load_from_disk({str(build)!r})"
    return f"# Build {manifest.id}\n\n```python\n{load}\n```\n"
