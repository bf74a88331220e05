"""The checks on a build's files, and its rates over all sources."""

from collections import defaultdict
from collections.abc import Collection
from functools import cache

import numpy as np

from dataprep_assets.builds.manifest import REJECTS
from dataprep_assets.builds.rejects import read_rejects
from dataprep_assets.cache.arrow import Ints, to_numpy
from dataprep_assets.checks.evidence import PART_BITS, BuildEvidence, FilesKey, example_numbers
from dataprep_assets.checks.length_bias import bias_in
from dataprep_assets.checks.row_rates import Tally, first_of_rows, overall
from dataprep_assets.checks.shards import truncation_advice
from dataprep_assets.checks.verdicts import Offender, Verdict, proof
from dataprep_assets.conversations.numbering import record_keys
from dataprep_assets.reasons import MALFORMED, Reason


def arrow_validity(evidence: BuildEvidence) -> Verdict:
    """Every file of the build reopens as it was written."""
    faults = [Offender(file=name, detail=damage) for name, damage in evidence.damaged().items()]
    advice = "Run again: the build is rewritten from its shards. If it recurs, check the disk."
    return proof(faults, "every file reopens as it was written", "damaged files", advice)


def truncation_rate(evidence: BuildEvidence) -> Verdict:
    """Rows of all sources that were over `max_length`."""
    what = f"were over {evidence.manifest.max_length:,} tokens"
    thresholds = evidence.recipe.checks.truncation_rate
    verdicts = evidence.upstream("truncation_rate")
    verdict = overall(verdicts, thresholds, what)
    if not verdict.advice:
        return verdict
    sources = zip(evidence.recipe.sources, verdicts, strict=True)
    policies = {source.name: source.overlength for source, own in sources if own.count}
    shards = [group.tokens for group in evidence.groups if group.source in policies]
    tables = map(evidence.runner.store.read, filter(None, shards))
    return verdict.model_copy(update={"advice": truncation_advice(policies.values(), tables)})


def empty_labels(evidence: BuildEvidence) -> Verdict:
    """Rows of all sources that were left out for having nothing to train on."""
    thresholds = evidence.recipe.checks.empty_labels
    return overall(evidence.upstream("empty_labels"), thresholds, "had nothing to train on")


def contamination_rate(evidence: BuildEvidence) -> Verdict:
    """Rows that overlap an evaluation file. They are left out."""
    advice = "They are left out. If the matches are boilerplate, raise `ngram` or narrow `columns`."
    what = "overlap an evaluation file"
    return removal_rate(evidence, "contamination_rate", {Reason.CONTAMINATED}, what, advice)


def rejected_rows(evidence: BuildEvidence) -> Verdict:
    """Rows that were tokenized, but hold a value that cannot be written or filtered on."""
    advice = "Correct those rows. `rejected.jsonl` lists them all."
    return removal_rate(evidence, "rejected_rows", MALFORMED, "cannot be used", advice)


def length_bias(evidence: BuildEvidence) -> Verdict | None:
    """Pairs that `rank` made whose chosen answer is simply the longer one."""
    verdicts = []
    for source in filter(lambda source: source.makes_pairs, evidence.recipe.sources):
        shards = [group.conversations for group in evidence.groups if group.source == source.name]
        if own := bias_in(map(evidence.runner.store.read, shards), source.checks.length_bias):
            verdicts.append(own.model_copy(update={"asset": source.name}))
    thresholds = evidence.recipe.checks.length_bias
    return overall(verdicts, thresholds, "choose the longer answer") if verdicts else None


def removal_rate(
    evidence: BuildEvidence, check: str, reasons: Collection[Reason], what: str, advice: str
) -> Verdict:
    """The share of the tokenized rows that were then removed for some reasons."""
    tallies = {source.name: Tally() for source in evidence.recipe.sources}
    firsts: dict[FilesKey, list[Ints]] = defaultdict(list)  # A record counts by its first example.
    for group in evidence.groups:
        assert group.tokens
        table = evidence.runner.store.read(group.tokens)
        kept = to_numpy(table["reason"].is_null())
        own = example_numbers(table)[kept][first_of_rows(record_keys(table)[kept])]
        tallies[group.source].totals.update(group.origins.counts(own >> PART_BITS))
        firsts[group.source, group.origins].append(own)
    entered = cache(lambda origin: set(np.concatenate(firsts[origin]).tolist()))
    occur = any(s.rejected.keys() & reasons for s in evidence.manifest.sources.values())
    for entry in read_rejects(evidence.folder / REJECTS) if occur else ():
        source, file, row = entry["source"], entry["file"], entry["row"]
        key, number = evidence.numbered(entry)
        if entry["reason"] in reasons and number in entered(key):
            tally = tallies[source]
            if tally.room(file):
                tally.offenders.append(Offender(file=file, row=row, detail=entry["detail"]))
            tally.counts[file] += 1
    verdicts = [
        tallies[source.name]
        .rate(getattr(source.checks, check), what, advice)
        .model_copy(update={"asset": source.name})
        for source in evidence.recipe.sources
    ]
    return overall(verdicts, getattr(evidence.recipe.checks, check), what)
