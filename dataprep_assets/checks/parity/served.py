"""Whether a checkpoint or a running server asks as a build trains."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from dataprep_assets.builds.manifest import PROMPTS, TokenizerFacts
from dataprep_assets.builds.reading.reader import BuildFiles
from dataprep_assets.builds.serving import read_prompts
from dataprep_assets.checks.parity.asker import Refused
from dataprep_assets.checks.parity.checkpoint import Checkpoint
from dataprep_assets.checks.parity.differences import (
    WHITESPACE,
    Gap,
    differs_only_in_dates,
    first_difference,
    gap,
    likely_cause,
)
from dataprep_assets.checks.parity.servers import LlamaCpp, Vllm
from dataprep_assets.checks.parity.tokenizer_folder import (
    BuildTokenizer,
    TokenizerFolder,
    load_saved,
)
from dataprep_assets.errors import RecipeError
from dataprep_assets.quoting import excerpt
from dataprep_assets.recipe.time_limit import DEFAULT_SECONDS, enforced
from dataprep_assets.tokenization.serving.trained_prompts import TrainedPrompt

Target = Checkpoint | LlamaCpp | Vllm

_NO_SPACE = "--override-kv tokenizer.ggml.add_space_prefix=bool:false"
_DATE = "they have another date"
_UNAVOIDABLE = (Gap.EARLIER, Gap.HISTORY, Gap.BOUNDARY)
"""No template or server can mend these, so there it is enough to ask as the build's tokenizer."""


class Difference(BaseModel, frozen=True):
    cause: str
    detail: str
    """Of the first prompt that has this cause."""
    position: str | None = None
    prompts: int = 0


class Parity(BaseModel, frozen=True):
    target: str
    trained_on: str | None
    """The build that a checkpoint names."""
    prompts: int
    differences: list[Difference]
    remarks: list[str]


def compare(build: BuildFiles, target: Target) -> Parity:
    manifest, prompts = build.manifest, _prompts(build)
    remarks, trained_on = [], None
    if isinstance(target, Checkpoint):
        trained_on = target.build
        if "strftime_now" in str(target.loaded.chat_template):
            remarks.append("Its template writes today's date. It was given the build's.")
    else:
        remarks += [
            f"Not asked: {', '.join(saved.sources)}. A server has one template, and theirs is "
            f"`{saved.name}`."
            for saved in manifest.templates[1:]
        ]
        prompts = [prompt for prompt in prompts if prompt.template == "default"]
        if shown := sum(prompt.has_images for prompt in prompts):
            remarks.append(f"Not asked: {shown:,} prompts with images.")
            prompts = [prompt for prompt in prompts if not prompt.has_images]
    if not prompts:
        raise RecipeError(
            f"Build {manifest.id} has no whole prompt to compare. {' '.join(remarks)}".strip()
        )
    comparison = _Comparison(build, _own_tokenizer(build), target)
    with enforced(DEFAULT_SECONDS, target.label):
        differences = comparison.differences(prompts)
    remarks += [f"{n:,} prompts differ only as {why}." for why, n in comparison.allowed.items()]
    for token in sorted(_stop_tokens(manifest.tokenizer, prompts)):
        named = f"{excerpt(comparison.own.text([token]))} (id {token})"
        if (stops := target.stops_at(token)) is None:
            remarks.append(f"Its stop tokens cannot be read. It has to stop at {named}.")
        elif not stops:
            detail = f"answers end with {named}, and generation would go on"
            differences.append(Difference(cause="a missing stop token", detail=detail))
    return Parity(
        target=target.label,
        trained_on=trained_on,
        prompts=len(prompts),
        differences=[*differences, *_missing_tokens(comparison.own, target)],
        remarks=remarks,
    )


@dataclass(frozen=True)
class _Comparison:
    build: BuildFiles
    own: TokenizerFolder
    target: Target
    allowed: Counter[str] = field(default_factory=Counter)
    """The prompts that differ harmlessly, by why."""

    def differences(self, prompts: list[TrainedPrompt]) -> list[Difference]:
        """One for each cause. Unavoidable ones count too, if no prompt at all is as trained."""
        found = self._found(prompts, _UNAVOIDABLE)
        if sum(self.allowed[why] for why in _UNAVOIDABLE) == len(prompts):
            self.allowed.clear()
            found = self._found(prompts, ())
        origins, first = self.build.provenance(["file", "row"]), {}
        for cause, detail, example in reversed(found):
            (origin,) = origins.slice(example, 1).to_pylist()
            first[cause] = {"detail": detail, "position": f"{origin['file']}:{origin['row']}"}
        counts = Counter(cause for cause, _, _ in found)
        return [Difference(cause=c, prompts=n, **first[c]) for c, n in counts.most_common()]

    def _found(
        self, prompts: list[TrainedPrompt], unavoidable: tuple[Gap, ...]
    ) -> list[tuple[str, str, int]]:
        found = []
        for prompt in prompts:
            try:
                asked = self.target.ask(prompt)
            except Refused as refused:
                found.append(("a template that refuses the chat", str(refused), prompt.example))
                continue
            if asked != prompt.ids and (cause := self._cause(prompt, asked, unavoidable)):
                detail = first_difference(prompt, asked, self.own, self.target)
                found.append((cause, detail, prompt.example))
        return found

    def _cause(
        self, prompt: TrainedPrompt, asked: list[int], unavoidable: tuple[Gap, ...]
    ) -> str | None:
        saved = self.own.ask(prompt)
        if asked == saved or differs_only_in_dates(saved, asked, self.own):
            why = _DATE if saved == prompt.ids else gap(prompt, saved, self.own)
            if why not in (_DATE, *unavoidable):
                return f"the build itself: {why}"
            self.allowed[why] += 1
            return None
        prompt = prompt.model_copy(update={"ids": saved})
        cause = self._thinking(prompt, asked) or likely_cause(prompt, asked, self.own, self.target)
        spaced = self.own.encode("a") == self.own.encode(" a")
        if cause == WHITESPACE and spaced and isinstance(self.target, LlamaCpp):
            return f"a space after special tokens: start llama-server with `{_NO_SPACE}`"
        return cause

    def _thinking(self, prompt: TrainedPrompt, asked: list[int]) -> str | None:
        """The thinking mode is the cause only if sending it mends the prompt."""
        mode = next(t.thinking for t in self.build.manifest.templates if t.name == prompt.template)
        if not mode.keys() - prompt.arguments.keys():
            return None
        try:
            again = self.target.ask(
                prompt.model_copy(update={"arguments": mode | prompt.arguments})
            )
        except Refused:
            return None
        if again != prompt.ids and not differs_only_in_dates(prompt.ids, again, self.own):
            return None
        ((name, value),) = mode.items()
        advice = f"it has to be sent `{name}: {str(value).lower()}`"
        if isinstance(self.target, LlamaCpp) and name == "enable_thinking":
            advice = f"start llama-server with `--reasoning {'on' if value else 'off'}`"
        return f"another thinking mode: {advice}"


def _prompts(build: BuildFiles) -> list[TrainedPrompt]:
    if not build.lists(PROMPTS):
        raise RecipeError(
            f"Build {build.manifest.id} has no {PROMPTS}, as an earlier release made it. "
            "`dataprep run` makes one that has."
        )
    return read_prompts(build.location)


def _stop_tokens(facts: TokenizerFacts, prompts: list[TrainedPrompt]) -> set[int]:
    """Those of the sampled answers, or the template's where there are none, as for GRPO."""
    words = {ids[0] for ids in facts.stop_words.values() if len(ids) == 1} & set(facts.stop_ids)
    return {prompt.stop for prompt in prompts if prompt.stop is not None} or words


def _own_tokenizer(build: BuildFiles) -> TokenizerFolder:
    """From a copy, since the build may be at any URL."""
    with TemporaryDirectory() as scratch:
        tokenizer = BuildTokenizer.of(Path(scratch), build.manifest)
        for name, _ in tokenizer.checksums:
            (copy := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(build.location.buffer(name))
        return load_saved(tokenizer)


def _missing_tokens(own: TokenizerFolder, target: Target) -> Iterator[Difference]:
    """Of a checkpoint: added tokens that it lacks, though no sampled prompt may have them."""
    if not isinstance(target, Checkpoint):
        return
    if lacking := [(n, word) for n, word in own.added.items() if target.added.get(n) != word]:
        detail = f"its tokenizer has no {excerpt(lacking[0][1])} with the id {lacking[0][0]}"
        yield Difference(cause="a missing added token", detail=detail)
    if target.embedding_rows and target.embedding_rows < (size := len(own.loaded)):
        detail = f"its model has {target.embedding_rows:,} embeddings for {size:,} tokens"
        yield Difference(cause="embeddings that were not resized", detail=detail)
