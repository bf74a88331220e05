"""The README, the tutorial and the guides work as written, and print what they show."""

import json
import re
from urllib.request import Request, urlopen

import pytest

from dataprep_tests.browser.visiting import Site
from dataprep_tests.builds.test_trainers import tiny  # noqa: F401 (a fixture)
from dataprep_tests.docs.walkthrough import agrees, reading
from dataprep_tests.orchestration.servers import free_port
from dataprep_tests.support import SMOLLM2, Build, Project, dataprep


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop").mkdir()
    return Project(tmp_path / "shop")


def files_holding(text, folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)) for path in files if text.encode() in path.read_bytes()}


def schedules(port):
    """As the running UI lists them."""
    query = """{ repositoriesOrError { ... on RepositoryConnection {
        nodes { schedules { cronSchedule state: scheduleState { status } } } } } }"""
    body, kind = json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
    with urlopen(Request(f"http://127.0.0.1:{port}/graphql", body, kind), timeout=300) as answer:
        (repository,) = json.load(answer)["data"]["repositoriesOrError"]["nodes"]
    return repository["schedules"]


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("2 rows\n…\nBuild 0123456789abcdef", "2 rows\nmore\n\nBuild fedcba9876543210\n", True),
        ("loss …", "loss 2.5", True),
        ("2 rows", "3 rows", False),
        ("2 rows", "2 rows\nand a warning", False),
        ("a\n…\nb", "b\na", False),
        ("", "anything", False),
    ],
)
def test_shown_output_may_leave_out_only_what_it_marks(shown, printed, expected):
    assert agrees(shown, printed) == expected


@pytest.mark.slow
def test_the_readme(shop):
    assert dataprep("init", cwd=shop.folder).returncode == 0
    with reading("README.md", shop) as reader:
        reader.follow()
    assert (shop.folder / "output/shop/latest").is_dir()


@pytest.mark.slow
def test_the_tutorial(shop):
    with reading("docs/tutorial.md", shop) as reader:
        reader.follow(until="dataprep run")
        assert not (shop.folder / "output/shop/latest").exists()
        reader.follow()
    assert "The Tourer runs 80 km" in Build(shop.folder / "output/shop/latest").texts("manuals")[0]


@pytest.mark.slow
def test_the_agent_guide(shop, bucket):
    port = free_port()
    own = {"s3://my-bucket": bucket.url, "--port 3000": f"--port {port}"}
    with reading("docs/guide-agent.md", shop, own) as reader:
        reader.follow()
        assert schedules(port) == [{"cronSchedule": "0 3 * * *", "state": {"status": "RUNNING"}}]
    build = Build(shop.folder / "output/agent/latest")
    assert json.loads(bucket.get("agent/latest.json"))["id"] == build.manifest["id"]
    assert all("[EMAIL_1]" in text and "@" not in text for text in build.texts())
    assert files_holding("@acme.org", shop.folder) == {
        "traffic.py",
        "logs/monday.jsonl",
        "logs/tuesday.jsonl",
    }


@pytest.mark.slow
def test_the_open_mix_guide(shop, tiny):  # noqa: F811
    """Three trainers take a minute with the real weights, which the tutorial's test loads."""
    own = {f'train("sft", "{SMOLLM2}"': f'train("sft", "{tiny}"'}
    with reading("docs/guide-open-mix.md", shop, own) as reader:
        reader.follow()
    sft, rl = (Build(shop.folder / f"output/{name}/latest") for name in ("sft", "rl"))
    seen = {place["row"] for place in sft.provenance if place["source"] == "maths"}
    assert seen
    assert seen.isdisjoint(place["row"] for place in rl.provenance)


@pytest.mark.slow
def test_the_support_guide(shop):
    with reading("docs/guide-support.md", shop) as reader:
        site = Site(re.search(r"http://\S+", reader.follow(until="dataprep browse"))[0])
        row = site.get("/row", at="tickets:weeks/week-01.csv:5")
        site.submit(row, "/exclude", note="The price is out of date")
        reader.follow()
    assert files_holding("cust-17", shop.folder) == {"deleted.txt", "weeks/week-01.csv"}


@pytest.mark.slow
def test_the_images_guide(shop):
    with reading("docs/guide-images.md", shop) as reader:
        reader.follow()
    assert Build(shop.folder / "output/shop/latest").trained()[0] == [" Red.<end_of_utterance>"]


@pytest.mark.slow
def test_the_experiments_guide(shop):
    def rows(build, split):
        return {(p["file"], p["row"]) for p in build.provenance if p["split"] == split}

    with reading("docs/guide-experiments.md", shop) as reader:
        reader.follow()
    output = shop.folder / "output/study"
    builds = [Build(folder) for folder in output.glob("**/builds/*")]
    exam = {("exam.jsonl", row) for row in range(2, 31)}
    assert [rows(build, "validation") for build in builds] == [exam] * 14
    trained = {
        f.name: rows(Build(f / "latest"), "train") for f in (output, *output.glob("variants/*"))
    }
    assert trained["v2_60"] == trained["v3_60"] < trained["v2_120"] == trained["v3_120"]
    assert trained["v3_120"] < trained["v3_240"] == trained["study"]
    assert not any(file.startswith("sums") for file, _ in trained["no_sums"])
