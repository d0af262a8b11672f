PYTHON ?= python3
BIN := .venv/bin

.PHONY: test test-all lint docs demo bench

# Only `test-all` runs these: the other back ends and libraries, a browser and a notebook, whole programs, and long
# property tests.
LONG := backends/gpu backends/stablehlo interop inspect/test_explorer.py api/test_environments.py \
	benchmarks examples programs random_programs ir/test_fuzz.py lib/test_layouts.py

test: LEFT_OUT := $(LONG:%=--ignore tests/%)

# Many tests start a process, and Python may have been told to keep no bytecode.
test test-all: lint docs
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n auto -q $(LEFT_OUT)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.test
	$(BIN)/mkdocs build --strict

demo: .venv/.demo
	$(BIN)/python examples/lynx_hare.py

# A suite whose path is not given is left out: see benchmarks/README.md.
bench: .venv/.bench
	$(BIN)/python -m benchmarks $(if $(NPBENCH),--npbench "$(NPBENCH)") $(if $(GRADBENCH),--gradbench "$(GRADBENCH)") \
		$(if $(CORPUS),--corpus "$(CORPUS)") $(if $(SIMULATIONS),--simulations "$(SIMULATIONS)") $(OPTIONS)

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
