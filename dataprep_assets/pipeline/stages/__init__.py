"""The pipeline's stages. A new one is a module and an entry in `STAGES`."""

from typing import Any

from dataprep_assets.pipeline.stage import Stage
from dataprep_assets.pipeline.stages.annotations import ANNOTATIONS
from dataprep_assets.pipeline.stages.common_rows import COMMON_ROWS
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.pipeline.stages.evaluation import EVALUATION
from dataprep_assets.pipeline.stages.remote_copy import REMOTE_COPY
from dataprep_assets.pipeline.stages.source import SOURCE
from dataprep_assets.pipeline.stages.tokens import TOKENS
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET

STAGES: list[Stage[Any, Any]] = [
    SOURCE,
    CONVERSATIONS,
    TOKENS,
    EVALUATION,
    ANNOTATIONS,
    COMMON_ROWS,
    TRAINING_SET,
    REMOTE_COPY,
]
