PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
CONDA_CREATE := micromamba create --quiet --yes --override-channels --channel conda-forge
TORCH := torch==2.13.0
TRL := trl==1.20.0
NEWEST := 3.14
LLAMA := llama.cpp=9222=cpu*

.PHONY: demo test test-slow test-lowest test-newest soak mutants lint bench

demo: .venv/.product ## Build the bundled example in demo/
	test -f demo/recipe.yaml || (mkdir -p demo && cd demo && ../$(BIN)/dataprep init)
	$(BIN)/dataprep run demo/recipe.yaml

test: .venv/.dev ## The quick suite
	$(BIN)/python -m pytest -n 2 --dist worksteal -q

test-slow: .venv/.trainers .venv/.consumers .venv/.postgres .venv/.llama ## Browser, daemon, cluster, crash, trainer and server tests. Needs Chromium, PostgreSQL and micromamba.
	$(BIN)/python -m pytest -n 2 --dist loadfile -q -m slow

soak: .venv/.dev ## Kill runs at random moments: make soak KILLS=1000. It is not part of CI.
	$(BIN)/python -m dataprep_tests.soak --kills $(or $(KILLS),1000)

mutants: .venv/.dev ## Mutation testing of a seeded sample: make mutants MUTANTS=300. It is not part of CI.
	$(BIN)/python -m dataprep_tests.mutation --mutants $(or $(MUTANTS),300)

# Tests that reach each dependency, with the first release that pyproject.toml allows of each.
LOWEST := builds delivery cli sources screening release orchestration/test_definitions.py \
	orchestration/test_alerts.py tokenization/test_engines.py tokenization/test_hub.py

test-lowest: .venv/.lowest ## Some of the quick suite, on the oldest dependencies
	.venv/lowest/bin/python -m pytest -n 2 --dist worksteal -q $(addprefix dataprep_tests/,$(LOWEST))

test-newest: .venv/.newest ## The quick suite, on the newest Python that is supported. Needs micromamba.
	.venv/newest/bin/python -m pytest -n 2 --dist worksteal -q

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "Python 3.11 to 3.14 is needed: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	touch $@

# The quick suite reads TRL's chat templates but never imports it, so it needs no torch.
.venv/.dev: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[dev]'
	$(PIP) --no-deps $(TRL)
	touch $@ .venv/.product

.venv/.trainers: .venv/.dev
	$(PIP) $(TORCH) $(TRL)
	touch $@

# Without its dependencies, since it pins an older Dagster.
.venv/.postgres: .venv/.dev
	$(PIP) --no-deps dagster-postgres psycopg2-binary
	touch $@

# The server that builds are verified against, and the package that writes a model for it.
.venv/.llama: .venv/.dev
	rm -rf .venv/llama.cpp
	$(CONDA_CREATE) --prefix "$(CURDIR)/.venv/llama.cpp" '$(LLAMA)'
	$(PIP) gguf
	touch $@

.venv/.lowest: pyproject.toml | $(BIN)/python
	$(PIP) uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	grep -oE '"[^" ]+>=[0-9.]+' pyproject.toml | sed -E 's/"//; s/(\[.*\])?>=/==/' > .venv/lowest/floors.txt
	$(BIN)/uv pip install --quiet --python .venv/lowest --constraints .venv/lowest/floors.txt --editable '.[dev]'
	$(BIN)/uv pip install --quiet --python .venv/lowest --no-deps $(TRL)
	touch $@

.venv/.newest: pyproject.toml | $(BIN)/python
	$(PIP) uv
	rm -rf .venv/newest
	$(CONDA_CREATE) --prefix "$(CURDIR)/.venv/newest" 'python=$(NEWEST).*=*_cp$(subst .,,$(NEWEST))'
	$(BIN)/uv pip install --quiet --python .venv/newest --editable '.[dev]'
	$(BIN)/uv pip install --quiet --python .venv/newest --no-deps $(TRL)
	touch $@

# Readers of our builds that cannot be installed beside us. Each has a folder that a test imports.
.venv/.consumers: Makefile | $(BIN)/python
	rm -rf .venv/consumers
	$(PIP) --no-deps --target .venv/consumers/transformers4 transformers==4.57.6 tokenizers==0.22.2 huggingface-hub==0.36.2
	$(PIP) --no-deps --target .venv/consumers/verl verl==0.9.1 omegaconf==2.3.0 antlr4-python3-runtime==4.9.3
	touch $@

# Each peer gets its own environment, outside the project.
PEERS ?= $(HOME)/.cache/dataprep-peers

bench: .venv/.dev $(PEERS)/trl/.ready $(PEERS)/llamafactory/.ready ## make bench CORPUS=chats.jsonl
	$(BIN)/python -m dataprep_tests.benchmark "$(or $(CORPUS),$(error Set CORPUS to a JSON Lines file of chats))" --peers "$(PEERS)" \
		$(if $(TRAJECTORIES),--trajectories "$(TRAJECTORIES)") $(if $(PARQUET),--parquet "$(PARQUET)") \
		$(if $(LARGE),--large "$(LARGE)") $(BENCH)

$(PEERS)/trl/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $(TORCH) $(TRL)
	touch $@

# LLaMA-Factory imports torchaudio and torchvision, whose native libraries want CUDA and are not
# needed for its data step.
$(PEERS)/llamafactory/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $(TORCH) transformers==5.6.0 datasets==4.0.0 \
		accelerate==1.11.0 peft==0.18.1 trl==0.24.0 torchdata==0.11.0 'tyro<0.9' 'av<=16.0.0' \
		'pandas<3' einops fire omegaconf protobuf pydantic scipy sentencepiece tiktoken pillow matplotlib
	$(@D)/bin/python -m pip install --quiet --no-deps llamafactory==0.9.5 torchaudio==2.11.1 torchvision==0.28.0
	rm -f $(@D)/lib/python*/site-packages/torchaudio/lib/*.so
	truncate --size 0 $(@D)/lib/python*/site-packages/torchvision/_meta_registrations.py
	touch $@
