"""Defects of selection, packing and the writer."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dataprep_assets.builds import assembly
from dataprep_assets.builds.exports import nanotron
from dataprep_assets.builds.exports.staged_build import StagedBuild
from dataprep_assets.builds.kinds import messages, packed, sft
from dataprep_assets.selection import select
from dataprep_assets.selection.arrangement import Arrangement
from dataprep_tests.checks.defects.planting import (
    planted,
    result_of,
    reversed_rows,
)

# Selection


@result_of(select, "shuffled", "row_accounting")
def shuffle_loses_an_example(examples):
    return examples[1:]


@planted(select, "mix", "row_accounting", "validation")
def validation_rows_are_trained_too(real, recipe, pool, training):
    return real(recipe, pool, np.ones_like(training))


@planted(select, "keep_apart", "split_leakage", "validation")
def split_ignores_its_keys(real, recipe, pool, assigned, drawn):
    return np.arange(len(drawn)) < 5


# Packing


@planted(select, "packed", "build_content", "packed")
def packs_are_too_long(real, examples, lengths, capacity, seed):
    return real(examples, lengths, capacity * 2, seed)


@result_of(select, "packed", "row_accounting", "packed")
def last_pack_is_lost(arranged):
    return Arrangement(arranged.examples[: arranged.rows[-2]], arranged.rows[:-1])


def _column(kind, name, setup="chats"):
    """For a function from one column's values, row by row, to others."""

    def register(change):
        def spoil(columns):
            rows = [change(row) for row in columns[name].to_pylist()]
            return columns | {name: pa.array(rows, columns[name].type)}

        spoil.__name__ = change.__name__
        result_of(kind, "columns", "build_content", setup)(spoil)

    return register


@_column(packed.Packed, "position_ids", "packed")
def positions_do_not_restart(row):
    return list(range(len(row)))


@_column(packed.Packed, "seq_lengths", "packed")
def pack_hides_its_boundaries(row):
    return [sum(row)]


@result_of(packed.Packed, "columns", "build_content", "packed_text")
def example_learns_the_start_of_the_next(columns):
    return columns | {"labels": columns["input_ids"]}


# The writer


@result_of(sft, "ids_and_labels", "build_content")
def ids_are_reversed_and_every_label_is_7(columns):
    ids, labels, offsets = columns
    return reversed_rows(ids, offsets), np.full_like(labels, 7), offsets


@result_of(sft, "ids_and_labels", "build_content")
def nothing_is_masked(columns):
    ids, _, offsets = columns
    return ids, ids, offsets


@result_of(sft.Sft, "columns", "build_content")
def rows_are_written_in_another_order(columns):
    return {name: column[::-1] for name, column in columns.items()}


@_column(sft.Sft, "labels")
def labels_are_shifted(row):
    return [*row[1:], -100]


@_column(sft.Sft, "labels")
def nothing_is_trained(row):
    return [-100] * len(row)


@_column(sft.Sft, "input_ids")
def one_prompt_token_is_overwritten(row):
    return [row[0], 7, *row[2:]]


@_column(sft.Sft, "attention_mask")
def attention_mask_hides_the_last_token(row):
    return [*row[:-1], 0]


@result_of(messages.MessagesKind, "columns", "build_content", "pairs")
def writer_swaps_chosen_and_rejected(columns):
    return columns | {"chosen": columns["rejected"], "rejected": columns["chosen"]}


@planted(assembly, "write_provenance", "build_content")
def provenance_names_other_rows(real, path, recipe, pool, splits):
    others = {name: replace(own, examples=own.examples[::-1]) for name, own in splits.items()}
    real(path, recipe, pool, others)


@result_of(assembly, "count_splits", "build_content")
def manifest_overstates_the_tokens(splits):
    return {name: own.model_copy(update={"tokens": own.tokens + 1}) for name, own in splits.items()}


@planted(assembly, "rejects", "row_accounting", "dedup")
def rejects_are_not_written(real, *arguments):
    return iter(())


@planted(assembly, "write_tokenizer", "prompt_parity")
def another_template_is_shipped(real, folder, *more):
    facts = real(folder, *more)
    template = folder / "chat_template.jinja"
    template.write_text(template.read_text().replace("<|im_end|>", "<|endoftext|>"))
    return facts


@planted(StagedBuild, "tables", "build_content", "parquet_export")
def training_rows_are_exported_as_validation(real, build, split):
    return real(build, "train")


@result_of(StagedBuild, "tables", "build_content", "arrow_export")
def export_loses_its_last_row(tables):
    return (table[:-1] for table in tables)


@result_of(nanotron, "_padded", "build_content", "nanotron_export")
def export_trains_the_prompts(batch):
    index = batch.schema.get_field_index("label_mask")
    return batch.set_column(index, "label_mask", batch["attention_mask"])
