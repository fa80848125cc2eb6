IS_NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 10))
# A Mac's own python3 is too old, so a newer one is looked for beside it.
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11 python3.10; do \
	$$name -c '$(IS_NEW_ENOUGH)' 2> /dev/null && echo $$name && exit; done; echo python3)
BIN := .venv/bin
READY := .venv/.ready
READY_DEV := .venv/.ready-dev
# A test often waits for one import or one download, so three at once keep two cores busy.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadgroup

.PHONY: matrix test test-quick test-all lint benchmark base-image clean

matrix: $(READY)  ## run matrix.toml; pass flags with ARGS="--backend venv"
	$(BIN)/tfmatrix run $(ARGS)

test: $(READY_DEV)  ## what CI runs
	$(PYTEST) $(ARGS)

test-quick: $(READY_DEV)  ## all that needs neither TensorFlow nor Docker
	PYTHONDONTWRITEBYTECODE= $(PYTEST) -m "not tensorflow and not exhaustive" $(ARGS)

test-all: $(READY_DEV)  ## also every known case in every cell, and the other long tests
	$(PYTEST) -m "" $(ARGS)

lint: $(READY_DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

benchmark: $(READY_DEV)  ## BENCHMARK=speed, closer, cluster, cost, detection or scale
	$(BIN)/python tests/benchmarks/$(or $(BENCHMARK),speed).py $(ARGS)

base-image:  ## for a machine that reaches no image registry
	sh images/base-image.sh

clean: $(READY)
	$(BIN)/tfmatrix clean

$(READY): pyproject.toml
	@$(PYTHON) -c '$(IS_NEW_ENOUGH)' || { echo "tfmatrix needs Python 3.10 or later, and $(PYTHON) is not;" \
		"name one, as in: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 2; }
	@$(BIN)/python -c '$(IS_NEW_ENOUGH)' 2> /dev/null || rm -rf .venv
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(READY_DEV): $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
