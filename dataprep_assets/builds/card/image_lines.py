"""The card's lines for a build with images. Only trainers that take a collator can be given one."""

from collections.abc import Iterator

from dataprep_assets.builds.card.markdown import block
from dataprep_assets.builds.card.trainer_lines import training_call
from dataprep_assets.builds.manifest import Manifest

_COLLATOR = """\
import torch
from transformers import DataCollatorForSeq2Seq


def collate(rows):
    texts = [{name: row[name] for name in ('input_ids', 'labels')} for row in rows]
    batch = DataCollatorForSeq2Seq(tokenizer)(texts)
    images = [row['images'] for row in rows if row['images']]
    marks = [processor.image_token * len(own) for own in images]
    made = processor(text=marks or ['.'], images=images or None, padding=True, return_tensors='pt')
    counts = [(ids == processor.image_token_id).sum(1) for ids in (batch.input_ids, made.input_ids)]
    stored, wanted = (count[count > 0].tolist() for count in counts)
    assert stored == wanted, "The processor's settings are not those of the build."
    for name in made.keys() - batch.keys():
        batch[name] = made[name]
        if name.endswith('token_type_ids'):
            batch[name] = torch.tensor(processor.create_mm_token_type_ids(batch.input_ids))
    return batch


settings['remove_unused_columns'] = False"""


def image_sections(manifest: Manifest) -> Iterator[str]:
    yield "## Images"
    yield (
        "Run this too. Without it a trainer drops the column `images`, and trains on without an "
        "error. The processor gives the pixels, and the ids and labels stay those of the build."
    )
    yield block("python", _COLLATOR.splitlines())
    yield "## transformers Trainer"
    imports = ["from transformers import Trainer, TrainingArguments"]
    arguments = "args=TrainingArguments(**settings)"
    yield training_call(manifest, imports, "Trainer", arguments, "data_collator=collate")
    yield "## TRL SFTTrainer"
    imports = ["from trl import SFTConfig, SFTTrainer"]
    arguments = "args=SFTConfig(**settings, max_length=None)"
    yield training_call(manifest, imports, "SFTTrainer", arguments, "data_collator=collate")
