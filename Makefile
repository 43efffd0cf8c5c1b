PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install-check benchmark

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

demo: .venv/installed
	$(BIN)/python examples/demo.py demo

test: .venv/installed
	$(BIN)/python -m pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install-check: .venv/installed
	bash .ci/install-check

benchmark: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint requirements.txt --editable '.[benchmark]'
	$(BIN)/python -m benchmarks.inference --authors models
