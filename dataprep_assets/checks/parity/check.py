"""The check `prompt_parity`: the build's own tokenizer asks for answers as they were trained."""

from dataprep_assets.builds.reading.location import Location
from dataprep_assets.builds.serving import read_prompts
from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.store import Receipt, Store
from dataprep_assets.checks.evidence import BuildEvidence
from dataprep_assets.checks.parity.asker import Refused
from dataprep_assets.checks.parity.differences import Gap, first_difference, gap
from dataprep_assets.checks.parity.tokenizer_folder import BuildTokenizer, load_saved
from dataprep_assets.checks.verdicts import OFFENDERS_SHOWN, Offender, Status, Verdict
from dataprep_assets.execution.tasks import Task
from dataprep_assets.tokenization.serving.trained_prompts import TrainedPrompt

_ADVICE = {
    Gap.TEMPLATE: "A served model would be asked what it never saw. Make the template's "
    "generation prompt the text with which it opens an answer.",
    Gap.PIECES: "Give the pieces `joined: true`, or end each where a token ends.",
    Gap.THINKING: "Give the answers reasoning, or use a `chat_template` that writes the same "
    "markup before an answer as it asks for one with.",
    Gap.EARLIER: "Only a chat's last answer follows the prompt that a server writes. "
    "`train: {turns: last}` trains no other.",
    Gap.HISTORY: "Only another `chat_template` changes that.",
    Gap.BOUNDARY: "End the prompt where a token ends: with no space, and before an answer that "
    "starts with no newline.",
}
"""The worst is first. It alone fails: the others are the ways of common templates and layouts."""


class _Gaps(Receipt, frozen=True):
    found: list[tuple[Gap, int, str]]
    """Each with its example's row in the provenance table, and the first difference."""


def asking_task(evidence: BuildEvidence) -> Task[_Gaps] | None:
    if not (prompts := read_prompts(Location.local(evidence.folder))):
        return None
    arguments = BuildTokenizer.of(evidence.folder, evidence.manifest), prompts
    return Task("prompts", cache_key(__name__, evidence.manifest.id), _gaps, arguments)


def prompt_parity(evidence: BuildEvidence) -> Verdict | None:
    """The build's tokenizer, given the messages, writes the ids before each sampled answer."""
    if not (task := asking_task(evidence)):
        return None
    _, prompts = task.arguments
    (gaps,) = evidence.runner.cached("training set: prompt parity", [task], _Gaps)
    if not gaps.found:
        summary = f"{len(prompts):,} sampled answers are asked as they are trained"
        return Verdict(status=Status.PASS, summary=summary, value=0, total=len(prompts))
    found = sorted(gaps.found, key=lambda one: list(_ADVICE).index(one[0]))
    worst, offenders = found[0][0], []
    for kind, example, detail in found[:OFFENDERS_SHOWN]:
        (entry,) = evidence.provenance.slice(example, 1).to_pylist()
        detail += f": {kind}" * (kind != worst)
        offenders.append(Offender(file=entry["file"], row=entry["row"], detail=detail))
    return Verdict(
        status=Status.FAIL if worst is Gap.TEMPLATE else Status.WARN,
        summary=f"{len(found):,} of {len(prompts):,} sampled answers are not asked as they are "
        f"trained: {worst}",
        value=len(found),
        count=len(found),
        total=len(prompts),
        offenders=offenders,
        advice=_ADVICE[worst],
    )


def _gaps(store: Store, key: str, tokenizer: BuildTokenizer, prompts: list[TrainedPrompt]) -> _Gaps:
    own, found = load_saved(tokenizer), []
    for prompt in prompts:
        try:
            asked = own.ask(prompt)
        except Refused as refused:
            found.append((Gap.TEMPLATE, prompt.example, str(refused)))
            continue
        if asked != prompt.ids:
            detail = first_difference(prompt, asked, own, own)
            found.append((gap(prompt, asked, own), prompt.example, detail))
    return _Gaps(found=found)
