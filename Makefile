PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test test-tools lint format crds loadtest bench chaos image-test pins

run: .venv/has-gateway
	$(BIN)/gateway demo

# The tests start the gateway hundreds of times, so it is compiled once, even under PYTHONDONTWRITEBYTECODE.
# Many tests mostly wait, so a third worker helps even on two cores.
test: .venv/has-dev
	$(BIN)/python -m compileall -q gateway
	$(BIN)/pytest --numprocesses 3 --dist loadgroup --quiet $(ARGS)

test-tools:
	scripts/install-test-tools

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/has-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

crds: .venv/has-gateway
	$(BIN)/python -m scripts.write_crds

loadtest: .venv/has-dev
	$(BIN)/python -m loadtests.run_locust $(ARGS)

bench: .venv/has-dev
	$(BIN)/python -m loadtests.bench $(ARGS)

chaos: .venv/has-dev
	$(BIN)/python -m loadtests.chaos $(ARGS)

image-test:
	scripts/test-image

# Moves every pin to the newest version that pyproject.toml allows.
pins:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/python -m pip install --quiet --editable '.[dev]'
	build/pins/bin/python -m pip list --format freeze --exclude-editable --exclude pip --exclude setuptools \
		> constraints.txt

.venv/has-gateway: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/has-dev: .venv/has-gateway
	$(INSTALL) --editable '.[dev]'
	touch $@
