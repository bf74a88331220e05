"""Joining the request lines of a batch with its result lines, which may be in other files."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import NamedTuple

from dataprep_assets.cache.files import digest
from dataprep_assets.causes import Cause
from dataprep_assets.conversations.apis import batch_sizes, envelopes
from dataprep_assets.conversations.apis.exchanges import has_response
from dataprep_assets.conversations.apis.fields import Json, peek
from dataprep_assets.conversations.model import as_json
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.sources.model import Records


class Line(NamedTuple):
    """Half of an exchange."""

    row: int
    id: str
    request: str | None
    """A hash of the request, or `None` in a result line."""
    failed: bool = False
    size: int | None = None
    """The bytes that are a request's own, or the prompt tokens that a result states."""


class Partner(NamedTuple):
    """The line that completes another."""

    file: str
    row: int


class Unjoined(NamedTuple):
    """Why a line yields no exchange of its own."""

    reason: Reason
    cause: Cause | str


Fates = dict[int, Partner | Unjoined]
"""What becomes of each batch line of one file, by its row."""
_SAMPLED = 200
_Placed = tuple[str, Line]
_SCOPES: tuple[Callable[[str], object], ...] = (
    lambda file: file,
    lambda file: PurePosixPath(file).parent,
    lambda file: None,
)


def is_batch_line(record: Json) -> bool:
    return _line(0, record) is not None


def lines_of(records: Records) -> list[Line]:
    lines, sample = list[Line](), list[bytes]()
    for row, record in records:
        if not isinstance(record, Rejected) and (line := _line(row, record)):
            lines.append(line)
            if len(sample) < _SAMPLED and (request := envelopes.find_request(record)):
                sample.append(as_json(request[1]).encode())
    shared = batch_sizes.shared_size(sample)
    return [x._replace(size=x.size - shared) if x.request and x.size else x for x in lines]


def _line(row: int, record: Json) -> Line | None:
    given = (peek(record, name) for name in ("custom_id", "record_id", "key"))
    if (line_id := next((value for value in given if value is not None), None)) is None:
        return None
    with suppress(Rejected):
        request, answered = envelopes.find_request(record), has_response(record)
        if request and request[0].startswith("input"):
            return None  # No batch calls its requests that, but many data sets their prompts.
        if request and not (answered or envelopes.response_column(record)):
            text = as_json(request[1])
            return Line(
                row, str(line_id), digest(text), size=batch_sizes.request_size(text.encode())
            )
        if answered and not request and record.keys().isdisjoint(envelopes.PROMPTS):
            return _result(row, str(line_id), record)
    return None


def _result(row: int, own_id: str, record: Json) -> Line:
    try:
        response = envelopes.response_of(record)
    except Rejected:
        return Line(row, own_id, None, failed=True)
    return Line(row, own_id, None, size=batch_sizes.prompt_tokens(response))


def plan(files: Mapping[str, Sequence[Line]]) -> dict[str, Fates]:
    """Match lines by their id: within a file first, then within a folder, then anywhere.

    The exchange stands at its request's row. With `a` asked in row 1 of `in` and answered in row 7
    of `out`, the plan of `in` is `{1: Partner("out", 7)}`, and row 7 of `out` is merged into it.
    """
    plans: dict[str, Fates] = {file: {} for file in files}
    waiting = [(file, line) for file, lines in files.items() for line in lines]
    for scope in _SCOPES:
        places = {file: scope(file) for file in files}
        groups: dict[object, list[_Placed]] = defaultdict(list)
        for file, line in waiting:
            groups[places[file], line.id].append((file, line))
        waiting = []
        for group in groups.values():
            requests = [placed for placed in group if placed[1].request]
            results = [placed for placed in group if not placed[1].request]
            if requests and results:
                for (file, line), fate in _matched(requests, results):
                    plans[file][line.row] = fate
            else:
                waiting += group
    for file, line in waiting:
        missing = "result" if line.request else "request"
        detail = f"no {missing} is left for the id {excerpt(line.id)} in this source's files"
        plans[file][line.row] = Unjoined(Reason.UNMATCHED_BATCH_LINE, detail)
    _unjoin_other_batches(files, plans)
    return plans


def _unjoin_other_batches(files: Mapping[str, Sequence[Line]], plans: dict[str, Fates]) -> None:
    """Undo the joins between two files if their sizes show that they are of different batches."""
    lines = {(file, line.row): line for file, listed in files.items() for line in listed}
    joins: dict[tuple[str, str], list[tuple[Line, Line]]] = defaultdict(list)
    for (file, row), line in lines.items():
        if line.request and isinstance(partner := plans[file][row], Partner):
            joins[file, partner.file].append((line, lines[partner]))
    for (asking, answering), pairs in joins.items():
        if batch_sizes.contradict([(a.size, b.size) for a, b in pairs if a.size and b.size]):
            detail = (
                f"the results in {answering} seem to be another batch's than the requests in "
                f"{asking}: the prompt tokens that they state do not grow with the requests"
            )
            fate = Unjoined(Reason.UNMATCHED_BATCH_LINE, detail)
            for request, result in pairs:
                plans[asking][request.row] = plans[answering][result.row] = fate


def _matched(
    requests: list[_Placed], results: list[_Placed]
) -> Iterator[tuple[_Placed, Partner | Unjoined]]:
    """The lines of one id. A request that was sent again is the same request, and no ambiguity."""
    first = requests[0]
    answers = [result for result in results if not result[1].failed]
    rivals, problem = (
        [first, *(r for r in requests if r[1].request != first[1].request)],
        "requests",
    )
    if len(rivals) == 1 and len(answers) > len(requests):
        rivals, problem = answers, "answers"
    if len(rivals) > 1:
        detail = (
            f"several {problem} have the id {excerpt(first[1].id)}: {_place(rivals[0])} and "
            f"{_place(rivals[1])}. Give each batch a folder or a source of its own"
        )
        for placed in requests + results:
            yield placed, Unjoined(Reason.UNMATCHED_BATCH_LINE, detail)
        return
    for request, result in zip_longest(requests, sorted(results, key=lambda r: r[1].failed)):
        if result is None:
            yield (
                request,
                Unjoined(Reason.MERGED_INTO_REQUEST, _naming("it repeats {related}", first)),
            )
        elif request is None:
            yield result, Partner(first[0], first[1].row)
        else:
            yield request, Partner(result[0], result[1].row)
            yield (
                result,
                Unjoined(Reason.MERGED_INTO_REQUEST, _naming("it answers {related}", request)),
            )


def _naming(wording: str, placed: _Placed) -> Cause:
    return Cause(wording, related_file=placed[0], related_row=placed[1].row)


def _place(placed: _Placed) -> str:
    return f"{placed[0]}:{placed[1].row}"


def partner_files(fates: Fates) -> list[str]:
    return sorted({fate.file for fate in fates.values() if isinstance(fate, Partner)})


def joined(records: Records, fates: Fates, read: Callable[[str], Records]) -> Records:
    """A file's records, each with its partner's keys. The partners are held in memory."""
    wanted = {fate for fate in fates.values() if isinstance(fate, Partner)}
    partners = {
        (file, row): record
        for file in partner_files(fates)
        for row, record in read(file)
        if (file, row) in wanted and not isinstance(record, Rejected)
    }
    for row, record in records:
        if (fate := fates.get(row)) is None or isinstance(record, Rejected):
            yield row, record
        elif isinstance(fate, Unjoined):
            rejected = Rejected(*fate)
            rejected.columns = record if fate.reason is Reason.UNMATCHED_BATCH_LINE else None
            yield row, rejected
        else:
            yield row, partners[fate] | {k: v for k, v in record.items() if v is not None}
