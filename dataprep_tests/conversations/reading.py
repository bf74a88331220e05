"""Reading rows as a run would, straight from memory."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from dataprep_assets.conversations.conversion import collector_for, conversations_of, record_maker
from dataprep_assets.conversations.detection.format_fit import voted_formats
from dataprep_assets.conversations.detection.trials import with_mappings
from dataprep_assets.conversations.detection.unread_question import Question, question_about
from dataprep_assets.conversations.unread.findings import findings
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.source import Source


@dataclass
class Read:
    format: str | None
    results: list
    findings: list
    repairs: dict
    question: Question

    @property
    def lines(self):
        """What `unread_data` offers to paste."""
        return self.question.lines

    @property
    def offers(self):
        """Each of those lines, with the keys that its sentence names."""
        return [
            (line, set(re.findall(r"`([^` ]+)", sentence.partition(", give")[0])) & set(self.asked))
            for sentence in self.question.sentences
            for line in ["\n".join(line for line in self.lines if f"`{line}`" in sentence)]
            if line
        ]

    @property
    def said(self):
        """For each record, its turns as `role: text`, or the reason that it has none."""
        return [r.reason.value if isinstance(r, Rejected) else turns(r) for r in self.results]

    @property
    def asked(self):
        return [finding.key.path for finding in self.findings]

    @property
    def stopped(self):
        """Whether nothing would be published."""
        valid = any(not isinstance(result, Rejected) for result in self.results)
        return not valid or bool(self.findings)


def turns(conversation):
    """A masked turn stands in brackets."""
    said = [(m.role, m) for m in conversation.messages]
    said += [("rejected", m) for m in conversation.rejected or ()]
    lines = [(f"{role}: {' | '.join(m.texts())}", m.train is False) for role, m in said]
    return [f"({line})" if masked else line for line, masked in lines]


def read(*rows, **settings):
    source = Source.model_validate({"path": "data.jsonl"} | settings)
    records = [{fold(k): v for k, v in row.items()} for row in json.loads(json.dumps(rows))]
    make = record_maker(source, Path())
    names = voted_formats([one for record in records for one in make(record)], source)
    if len(names) != 1:
        return Read(None, [], [], {}, Question())
    collector, repairs = collector_for(source, names[0]), Counter()
    converted = conversations_of(
        enumerate(records, 1), source, Path(), names[0], repairs, collector
    )
    results = [result for _, _, result in converted]
    found = findings(with_mappings(collector, source, names[0]), source)
    return Read(names[0], results, found, dict(+repairs), question_about(found, source))
