PYTHON ?= python3
BIN := .venv/bin

.PHONY: test lint docs demo bench

# Many tests start a process, and Python may have been told to keep no bytecode.
test: lint docs
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n auto -q

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.test
	$(BIN)/mkdocs build --strict

demo: .venv/.demo
	$(BIN)/python examples/lynx_hare.py

# A suite whose path is not given is left out: see docs/performance.md.
bench: .venv/.bench
	$(BIN)/python -m benchmarks $(if $(NPBENCH),--npbench "$(NPBENCH)") $(if $(GRADBENCH),--gradbench "$(GRADBENCH)") \
		$(if $(CORPUS),--corpus "$(CORPUS)") $(if $(SIMULATIONS),--simulations "$(SIMULATIONS)") $(OPTIONS)

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
