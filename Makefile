STACK ?= cpu-default
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install up down lint test chaos bench schemas

install: $(INSTALLED)

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt
	touch $@

up down: install
	$(BIN)/testbed $@ "$(STACK)"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: install
	$(BIN)/pytest --numprocesses=2 --dist=loadgroup $(ARGS)

chaos: install
	$(BIN)/python -m tests.chaos $(ARGS)

bench: install
	$(BIN)/python -m tests.bench $(ARGS)

schemas: install
	$(BIN)/python -m tests.schemas
