PYTHON ?= python3
BIN := .venv/bin

.PHONY: test lint demo bench

test: lint
	$(BIN)/pytest -n auto -q

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/.demo
	$(BIN)/python examples/lynx_hare.py

bench: .venv/.bench
	@test -n "$(NPBENCH)" || { echo "usage: make bench NPBENCH=path/to/npbench"; exit 2; }
	$(BIN)/python -m benchmarks.npbench $(NPBENCH)

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
