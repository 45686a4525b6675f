PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint wheel-test timings card

## Gate the H32 MLP entry. Installs no torch.
run: .venv/.core
	$(BIN)/sutro-check gate submissions/h32-mlp

## Every test that needs no GPU. Each benchmark runs once, untimed.
## The tests start hundreds of processes. So bytecode is compiled first, as pip does for a wheel,
## and idle OpenMP and BLAS threads sleep, or they would take the cores from the other tests.
test: .venv/.dev
	$(BIN)/python -m compileall -q conftest.py gridmodel kernels reference src test_*/rules
	OMP_WAIT_POLICY=PASSIVE OPENBLAS_THREAD_TIMEOUT=16 \
		$(BIN)/pytest -m "not gpu" --benchmark-disable --numprocesses=auto --maxprocesses=4 --dist=loadgroup

## `--config` makes ruff ignore any configuration in an outside entry's folder.
lint: .venv/.dev
	$(BIN)/ruff check --config pyproject.toml .
	$(BIN)/ruff format --config pyproject.toml --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

wheel-test: .venv/.dev
	PYTHON=$(PYTHON) .ci/wheel

## The table in docs/performance.md.
timings: .venv/.dev
	$(BIN)/python -P test_cost/time_interfaces.py

## Everything that needs an NVIDIA card, most informative first; docs/energy.md lists the steps.
## A step that has passed is not run again until the code changes. One that fails stops no other.
## With BIN=FOLDER it installs nothing, and uses the environment whose commands are there.
card: $(if $(filter .venv/bin,$(BIN)),.venv/.dev)
	$(BIN)/python -P -m sutro_check.run.card $(CARD_OPTIONS)
	$(MAKE) --keep-going --jobs=1 --no-print-directory $(addprefix $(CARD)/,$(CARD_STEPS))

CARD := build/card
CARD_ENTRIES := $(notdir $(patsubst %/learner.py,%,\
	$(shell grep -lw '^def gpu' src/sutro_check/suite/submissions/*/learner.py)))
CARD_STEPS := h32-mlp.rules times.benchmark h32-mlp.energy kernels.tests \
	$(foreach entry,$(filter-out h32-mlp,$(CARD_ENTRIES)),$(entry).rules $(entry).energy) \
	h32-mlp.baseline qda.baseline h32-mlp.confirmed
CARD_CODE := $(shell find kernels reference src/sutro_check submissions -name '*.py')
ON_CARD := $(BIN)/pytest -m gpu $(CARD_OPTIONS) -k "not measure"

# Runs a command, and keeps its output: in the step's file if it passes, or else in STEP.failed.
step = mkdir -p $(CARD) && bash -o pipefail -c '$(1) 2>&1 | tee $@.failed' && mv $@.failed $@

$(CARD)/%.rules: $(CARD_CODE)
	$(call step,$(ON_CARD) --submission=submissions/$*)

$(CARD)/%.energy: $(CARD_CODE)
	$(call step,$(BIN)/sutro-check measure submissions/$* $(CARD_OPTIONS))

$(CARD)/%.confirmed: $(CARD_CODE)
	$(call step,$(BIN)/pytest -m gpu $(CARD_OPTIONS) -k measure --submission=submissions/$*)

$(CARD)/times.benchmark: $(CARD_CODE)
	$(call step,$(ON_CARD) --benchmark-only test_cost)

$(CARD)/kernels.tests: $(CARD_CODE)
	$(call step,$(ON_CARD) --benchmark-skip --ignore-glob="*/rules/*")

# A baseline is a copy of its entry with a slower gpu_setup. It keeps its own evidence.
$(CARD)/%.baseline: $(CARD_CODE) test_cost/baselines/%.py
	mkdir -p $(CARD)/baselines/$*
	cat submissions/$*/learner.py test_cost/baselines/$*.py >$(CARD)/baselines/$*/learner.py
	sed '$(CLAIM_$*)' submissions/$*/submission.toml >$(CARD)/baselines/$*/submission.toml
	$(call step,$(BIN)/sutro-check measure $(CARD)/baselines/$* $(CARD_OPTIONS))
CLAIM_qda := s/^gpu = "bits"/gpu = "accuracy"/

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev,gpu]'
	touch $@ .venv/.core
