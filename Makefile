# Each target sets up what it needs in .venv. Options go in ARGS: make dev ARGS="--port 9000".
.PHONY: dev test lint bench chaos

BIN := .venv/bin
# Test processes. Many tests mostly wait, so three suit even two cores.
JOBS ?= 3
PYTHON ?= $(shell for name in python3 python3.11 python3.12 python3.13 python3.14 python3.15; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)

# The tests start many processes, which start faster from bytecode.
unexport PYTHONDONTWRITEBYTECODE

# exec, so that a signal sent to make reaches the stack.
dev: .venv/installed-local
	@exec $(BIN)/duecourse dev $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses $(JOBS) --dist loadfile $(ARGS)

lint: .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-test
	exec $(BIN)/python -m tests.benchmarks $(ARGS)

chaos: .venv/installed-test
	exec $(BIN)/python -m tests.faults $(ARGS)

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Duecourse needs Python 3.11 or later: install it, or pass PYTHON=..." >&2; exit 1; }
	"$(PYTHON)" -m venv .venv

.venv/installed-local .venv/installed-test: .venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check --editable '.[$*]'
	@touch $@
