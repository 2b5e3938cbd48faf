PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test test-all test-tools lint format crds loadtest bench chaos image-test node-test pins

run: $(VENV)/has-gateway
	$(BIN)/gateway demo

# Many tests mostly wait, so more workers than cores help. The API server needs most of a core to itself.
test: TIER := --numprocesses 4 -m 'not second_tier'
test-all: TIER := --numprocesses 3

# The tests start the gateway many times, so it is compiled once, even under PYTHONDONTWRITEBYTECODE.
test test-all: $(VENV)/has-dev
	$(BIN)/python -m compileall -q gateway
	$(BIN)/pytest --dist loadgroup --quiet $(TIER) $(ARGS)

test-tools:
	scripts/install-test-tools

lint: $(VENV)/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(VENV)/has-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

crds: $(VENV)/has-gateway
	$(BIN)/python -m scripts.write_crds

loadtest: $(VENV)/has-dev
	$(BIN)/python -m loadtests.run_locust $(ARGS)

bench: $(VENV)/has-dev
	$(BIN)/python -m loadtests.bench $(ARGS)

chaos: $(VENV)/has-dev
	$(BIN)/python -m loadtests.chaos $(ARGS)

image-test:
	scripts/test-image

node-test:
	$(PYTHON) -m loadtests.node --context '$(CONTEXT)' --image '$(IMAGE)' $(ARGS)

# Moves every pin to the newest version that pyproject.toml allows.
pins:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/python -m pip install --quiet --editable '.[dev]'
	build/pins/bin/python -m pip list --format freeze --exclude-editable --exclude pip --exclude setuptools \
		> constraints.txt

$(VENV)/has-gateway: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/has-dev: $(VENV)/has-gateway
	$(INSTALL) --editable '.[dev]'
	touch $@
