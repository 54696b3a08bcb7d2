PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/installed
	$(BIN)/daskpart generate demo/graph --num-nodes 200000 --num-edges 4000000 --classes 8 --overwrite
	$(BIN)/daskpart partition demo/graph demo/parts --parts 8 --overwrite
	$(BIN)/daskpart verify demo/parts --source demo/graph
	$(BIN)/python -c 'import daskpart; print(daskpart.load_partition("demo/parts", 0))'

test: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
