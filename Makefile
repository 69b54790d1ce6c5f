PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint docs

# The example leaks, so a run that works exits with 1.
demo: $(INSTALLED)
	$(BIN)/valgrind-lsp run examples/leak.c </dev/null; test $$? -eq 1

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto $(PYTEST_FLAGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python scripts/generate_docs.py

$(INSTALLED): pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
