STACK ?= cpu-default
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install up down lint test chaos bench schemas

install: .venv/installed-test .venv/installed-lint

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 10) or sys.exit("testbed needs Python 3.10 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

up down: $(INSTALLED)
	$(BIN)/testbed $@ "$(STACK)"

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: .venv/installed-test
	$(BIN)/pytest --numprocesses=2 --dist=loadgroup $(ARGS)

chaos: .venv/installed-test
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/installed-test
	$(BIN)/python -m tests.bench $(ARGS)

schemas: .venv/installed-test
	$(BIN)/python -m tests.schemas
