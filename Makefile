PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint wheel-test timings

## Gate the H32 MLP entry. Installs no torch.
run: .venv/.core
	$(BIN)/sutro-check gate submissions/h32-mlp

## Every test that needs no GPU.
test: .venv/.dev
	$(BIN)/pytest -m "not gpu" --benchmark-columns=min,rounds

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

wheel-test: .venv/.dev
	PYTHON=$(PYTHON) .ci/wheel

## The table in docs/performance.md.
timings: .venv/.dev
	$(BIN)/python -P test_cost/time_interfaces.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev,gpu]'
	touch $@ .venv/.core
