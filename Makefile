PYTHON ?= python3
BIN := .venv/bin

.PHONY: test lowest demo docs

test: .venv/installed docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist loadfile

lowest:
	$(PYTHON) tools/check_lowest_versions.py -n 2 --dist loadfile

docs: .venv/installed
	$(BIN)/mkdocs build

demo: .venv/installed
	$(BIN)/python examples/demo.py build/demo

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
