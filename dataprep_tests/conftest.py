import gc
import json
import shutil

import pytest
from hypothesis import HealthCheck, settings

from dataprep_assets.tokenization import tokenizer_loading
from dataprep_tests.s3 import bucket, s3_endpoint  # noqa: F401 (fixtures)
from dataprep_tests.support import Project, package_folder

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # At the default, looking for cycles among so many modules takes long.


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    for name in ("DAGSTER_HOME", "DATAPREP_RECIPE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")


@pytest.fixture(autouse=True, scope="session")
def _each_tokenizer_loaded_once(tmp_path_factory):
    """Projects in this process share the real result of finding and loading each tokenizer."""
    locate, load, located, loaded = tokenizer_loading._locate, tokenizer_loading._load, {}, {}

    def locate_once(tokenizer, folder):
        key = (tokenizer.name, tokenizer.revision)
        found = located.get(key) or locate(tokenizer, folder)
        if found[1]:
            located[key] = found
        return found

    def load_once(store, key, *arguments):
        if key not in loaded:
            shared = type(store)(tmp_path_factory.mktemp("tokenizer"))
            loaded[key] = shared, load(shared, key, *arguments)
        shared, receipt = loaded[key]
        shutil.copytree(shared.folder, store.folder, dirs_exist_ok=True)
        return receipt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokenizer_loading, "_locate", locate_once)
        patch.setattr(tokenizer_loading, "_load", load_once)
        yield


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def sentencepiece(tmp_path_factory):
    """A folder with Mistral's SentencePiece tokenizer, which has byte fallback and no template."""
    folder = tmp_path_factory.mktemp("sentencepiece")
    model = package_folder("mistral_common") / "data" / "tokenizer.model.v1"
    shutil.copy(model, folder / "tokenizer.model")
    tokens = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, **tokens}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return str(folder)
