PYTHON ?= python3
BIN := .venv/bin
MARKED := slow or browser or arm or android or postgres or faults

.PHONY: trial test test-marked lint bench constraints

trial: .venv/installed
	$(BIN)/nightrounds trial --out build/trial

test: .venv/installed
	$(BIN)/pytest -n 2 -m "not ($(MARKED))"

# Whole trials, and the tests that need more than Python. The .ci/setup-* scripts install their tools.
test-marked: .venv/installed
	$(BIN)/pytest -n 2 --dist worksteal -m "$(MARKED)" --durations 15

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python -m benchmarks $(ONLY)

constraints: .venv/installed
	$(BIN)/uv pip compile --quiet --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

# uv installs the same pinned packages as pip would, several times as fast.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e ".[dev]"
	touch $@
