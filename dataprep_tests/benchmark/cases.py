"""The benchmark's cases. Each is given an empty workspace, and yields lines of the report."""

import json
import shutil
from itertools import islice

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from dataprep_tests.benchmark.browsing import browse
from dataprep_tests.benchmark.comparing import compare
from dataprep_tests.benchmark.images import image_sizes, images, many_image_rows
from dataprep_tests.benchmark.measuring import Line, measure
from dataprep_tests.benchmark.workspace import DATAPREP, ENVIRONMENT
from dataprep_tests.support import SMOLLM3, chat, trl_template
from dataprep_tests.tokenization.labelling import trajectory

PEERS = {"llamafactory": "LLaMA-Factory", "trl": "TRL"}


def first_lines(path, count):
    with path.open("rb") as file:
        return list(islice(file, count))


def beside_peers(work, project, corpus, peers, rows="chats"):
    for peer in filter(work.has, peers):
        measured = work.run_peer(peer, corpus, *[rows] * (peer == "llamafactory"))
        prepared, limit = work.folder / peer / "prepared", work.settings()["max_length"]
        counts = compare(work.build(project), prepared, limit).items()
        remark = "; ".join(f"{count:,} {what}" for what, count in counts)
        yield Line(f"{project}: {PEERS[peer]}", measured, project, remark)


def chats(work):
    corpus = work.options.corpus
    yield from work.beside_baseline("chats", corpus)
    yield Line("chats, unchanged", work.run("chats", corpus), "chats")
    yield from beside_peers(work, "chats", corpus, PEERS)


def edits(work):
    """Each change is made to the result of the one before."""
    corpus, lines = work.folder / "chats.jsonl", first_lines(work.options.corpus, None)
    shutil.copy(work.options.corpus, corpus)
    work.run("chats", corpus)
    middle = len(lines) // 2
    for name, place, new in (
        ("one line edited", slice(middle, middle + 1), [chat("Is this edited?", "It is.")]),
        ("one line inserted", slice(middle, middle), [chat("Is this new?", "It is.")]),
        ("1% appended", slice(len(lines) + 1, None), map(json.loads, lines[: len(lines) // 100])),
    ):
        lines[place] = [json.dumps(row).encode() + b"\n" for row in new]
        with corpus.open("wb") as file:
            file.writelines(lines)
        yield Line(f"chats, {name}", work.run("chats", corpus), "chats")


def files(work):
    """One chat in each file, and then one more file among them."""
    lines, first = first_lines(work.options.corpus, work.options.files * 10 + 1), None
    for count in (work.options.files, work.options.files * 10):
        (folder := work.folder / f"logs_{count}").mkdir()
        for number, line in enumerate(lines[:count]):
            (folder / f"{number:06}.jsonl").write_bytes(line)
        name = f"{count:,} files"
        if first:
            yield Line(name, work.run(name, folder), first)
        else:
            yield from work.beside_baseline(first := name, folder)
    cache = work.folder / name / ".dataprep/cache"
    before = set(cache.glob("*.arrow"))
    (folder / f"{count // 2:06}b.jsonl").write_bytes(lines[-1])
    measured, new = work.run(name, folder), set(cache.glob("*.arrow")) - before
    remark = f"{len(new)} new shards beside {len(before):,}; a task writes one for each stage"
    yield Line(f"{name}, one added", measured, name, remark)


def file_types(work):
    corpus = work.options.corpus
    pq.write_table(pa.json.read_json(corpus), path := work.folder / "chats.parquet")
    yield Line("chats as Parquet", work.run("parquet", path), "chats")
    with corpus.open("rb") as plain, pa.output_stream(packed := work.folder / "a.jsonl.zst") as out:
        shutil.copyfileobj(plain, out)
    yield Line("chats as .jsonl.zst", work.run("packed", packed), "chats")


def parquet(work):
    if corpus := work.options.parquet:
        yield from work.beside_baseline("Parquet", corpus)
        yield from beside_peers(work, "Parquet", corpus, ["llamafactory"], "prompts")


def trajectories(work):
    if not (corpus := work.options.trajectories):
        return
    settings = {"tokenizer": SMOLLM3, "chat_template": trl_template("qwen3"), "max_length": 16_384}
    # Tool calls often hold addresses. Those rows are trained, as they are by the peer.
    screen = {"personal_data": "flag"}
    yield from work.beside_baseline("trajectories", corpus, screen=screen, **settings)
    if work.has("llamafactory"):
        measured = work.run_peer("llamafactory", corpus, "trajectories", **settings)
        yield Line("trajectories: LLaMA-Factory", measured, "trajectories")


def long_trajectories(work):
    """Each is split per turn, and only its early turns fit. One alone would time the start-up."""
    settings = {"tokenizer": SMOLLM3, "chat_template": trl_template("qwen3"), "overlength": "drop"}
    settings |= {"max_length": 1024, "checks": {"truncation_rate": {"fail": 1}}}
    for steps in (50, 500):
        name, path = f"100 trajectories of {steps} steps", work.folder / f"{steps}.jsonl"
        path.write_text("".join(json.dumps(trajectory(steps, seed)) + "\n" for seed in range(100)))
        measured = work.run(name, path, **settings)
        remark = f"{work.manifest(name)['splits']['train']['examples']:,} examples kept"
        yield Line(name, measured, "100 trajectories of 50 steps" * (steps > 50), remark)


def sources(work):
    """The first 10,000 chats, in one file and dealt out to 50."""
    lines = first_lines(work.options.corpus, 10_000)
    for name, count in (("1 source", 1), ("50 sources", 50)):
        paths = [work.folder / f"{number}_of_{count}.jsonl" for number in range(count)]
        for number, path in enumerate(paths):
            path.write_bytes(b"".join(lines[number::count]))
        for state in ("", ", unchanged"):
            yield Line(name + state, work.run(name, *paths), f"1 source{state}" * (count > 1))


def variants(work):
    """Each variant changes only the budget, to over four fifths of the rows."""
    corpus = work.options.corpus
    cold = work.run("none", corpus)
    rows = work.manifest("none")["splits"]["train"]["examples"]
    budgets = [(f"v{n}", {"budget": {"rows": rows - rows * n // 50}}) for n in range(1, 10)]
    yield Line("no variant", cold)
    added = work.run("none", corpus, variants=dict(budgets[:1]))
    yield Line("1 variant added", added, "no variant")
    for count in (3, 9):
        measured = work.run(f"with {count}", corpus, variants=dict(budgets[:count]))
        seconds = (measured.seconds / cold.seconds - 1) / count
        cpu = (measured.cpu / cold.cpu - 1) / count
        remark = f"each adds {seconds:.0%} of the time and {cpu:.0%} of the CPU seconds"
        yield Line(f"{count} variants", measured, "no variant", remark)


def reference(work):
    work.run("fast", work.options.corpus)
    measured = work.run("reference", work.options.corpus, engines="reference")
    same = work.build("fast").name == work.build("reference").name
    remark = "an identical build" if same else "A DIFFERENT BUILD"
    yield Line("chats, reference engines", measured, "chats", remark)


def large(work):
    """The larger corpus, and the data browser on its build."""
    if not (corpus := work.options.large):
        return
    yield Line("large", work.run("large", corpus), "chats")
    manifest = work.manifest("large")
    rows, (source,) = manifest["splits"]["train"]["examples"], manifest["sources"]
    file = f"{source}:{manifest['sources'][source]['files'][0]['name']}"
    for name, measured in browse(DATAPREP, work.folder / "large", ENVIRONMENT, rows, file):
        yield Line(name, measured)


def with_near_duplicates(corpus, path):
    """As many rows, of which every third is the one before with another last word."""
    with corpus.open("rb") as lines, path.open("wb") as file:
        for first, second, _ in zip(lines, lines, lines, strict=False):
            copy = json.loads(second)
            copy["messages"][-1]["content"] += " Indeed."
            file.write(first + second + json.dumps(copy, ensure_ascii=False).encode() + b"\n")
    return path


def memory(work):
    """Where selection has to hold most: for the chats, and for ten times as many."""
    for size, corpus in (("chats", work.options.corpus), ("large", work.options.large)):
        if not corpus:
            continue
        yield Line(f"{size}, with a split", work.run("memory", corpus, validation=0.05), size)
        shutil.rmtree(work.folder / "memory")
        near = with_near_duplicates(corpus, work.folder / "near.jsonl")
        measured = work.run("memory", near, validation=0.05, dedup="near")
        removed = work.manifest("memory")["sources"]["near"]["rejected"].get("near_duplicate", 0)
        remark = f"{removed:,} removed; {measured.own_cpu:.0f} CPU seconds in the driver"
        yield Line(f"{size}, with a split and near duplicates", measured, size, remark)
        shutil.rmtree(work.folder / "memory")


def start(work):
    yield Line("--help", measure([*DATAPREP, "--help"], work.folder, ENVIRONMENT))


CASES = {
    case.__name__: case
    for case in (
        *(chats, trajectories, parquet, files, file_types, edits, sources, variants),
        *(long_trajectories, reference, memory, large, start),
        *(images, image_sizes, many_image_rows),
    )
}
