PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

SECONDS := 60
READERS := callgrind cachegrind xml text_log massif dhat result_json suppressions openmp_trace

.PHONY: demo quick test tools lint lint-python lint-editors bench fuzz docs vsix dist screenshots

# The example leaks, so a run that works exits with 1.
demo: $(INSTALLED)
	$(BIN)/valgrind-lsp run examples/leak.c </dev/null; test $$? -eq 1

# The tables, and a few tests of each way from a request to a finding.
quick: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --dist worksteal --quiet @tests/quick.txt

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --dist worksteal $(PYTEST_FLAGS)

tools:
	scripts/install-tools

lint: lint-python lint-editors

lint-python: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-editors:
	npm --prefix editors/vscode run lint
	scripts/lint-lua

bench: $(INSTALLED)
	$(PIP) '.[bench]'
	$(BIN)/python benchmarks/run.py $(ONLY)

# For example: make fuzz ONLY=xml SECONDS=600
fuzz: $(INSTALLED)
	$(PIP) '.[fuzz]'
	for reader in $(or $(ONLY),$(READERS)); do $(BIN)/python fuzz/readers.py $$reader $(SECONDS) || exit; done

docs: $(INSTALLED)
	$(BIN)/python scripts/generate_docs.py

vsix: $(INSTALLED)
	test -d editors/vscode/node_modules || npm --prefix editors/vscode ci
	npm --prefix editors/vscode run package

dist: vsix
	rm -rf dist
	$(BIN)/python -m hatchling build
	cp editors/vscode/dist/valgrind-lsp.vsix dist/valgrind-lsp-$$($(BIN)/python -m hatchling version).vsix

screenshots: vsix
	node editors/vscode/dist/screenshots.js
	$(BIN)/python scripts/screenshot_neovim.py

$(INSTALLED): pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(PIP) '.[dev]'
	touch $@
