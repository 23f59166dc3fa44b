VENV := .venv
BIN := $(VENV)/bin
PORT ?= 8420
PROFILE ?= standard
# More than the cores, since the fault and page tests mostly wait.
JOBS ?= 3
# PYTHON=path names the interpreter. By default, one of the version in .python-version is found.
ENSURE_VENV := PYTHON="$(PYTHON)" bash deploy/ensure-venv.sh
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

# `make run` keeps its library inside the checkout.
run: export PODOBA_LIBRARY ?= $(CURDIR)/.demo/$(if $(PHOTOS),own-library,library)
# A log line for each thumbnail would bury the page's address.
run: export PODOBA_LOG_LEVEL ?= warning
FOLDER := $(or $(PHOTOS),.demo/photos)

.PHONY: run test lint lint-web bench pins system-packages FORCE

run: $(VENV)/.run
	$(if $(PHOTOS),,$(BIN)/python -m podoba.cli.demo "$(FOLDER)")
	$(BIN)/podoba index "$(FOLDER)" --profile $(PROFILE)
	$(if $(PHOTOS),,$(BIN)/podoba duplicates)
	@$(BIN)/python -m podoba.cli.demo --search
	$(BIN)/podoba serve "$(FOLDER)" --port $(PORT)

test: lint system-packages
	$(BIN)/python -m compileall -q services shared tests
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n $(JOBS) --dist loadfile --no-loadscope-reorder $(TESTS)

lint: $(VENV)/.dev lint-web
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-web: $(VENV)/.dev node_modules/.installed
	@mkdir -p .generated
	$(BIN)/python scripts/dump_openapi.py > .generated/openapi.json
	npm run --silent lint

bench: $(VENV)/.dev .venv-peers/.installed system-packages
	@test -n "$(DATA)" || { echo "Give the data folder: make bench DATA=folder"; exit 2; }
	$(BIN)/python -m compileall -q services shared
	$(BIN)/python -m tests.benchmarks "$(DATA)" $(ONLY)

system-packages:
	@bash tests/install-programs.sh

pins: $(VENV)/.dev
	$(BIN)/pip freeze --exclude-editable > constraints.txt

# Checked on every run. The file changes only when the environment is created or replaced.
$(VENV)/pyvenv.cfg .venv-peers/pyvenv.cfg: FORCE
	@$(ENSURE_VENV) $(@D)

$(VENV)/.run: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg
	$(INSTALL) ".[demo]"
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg
	$(INSTALL) ".[dev]"
	@touch $@ $(VENV)/.run

.venv-peers/.installed: tests/benchmarks/peers/requirements.txt .venv-peers/pyvenv.cfg
	.venv-peers/bin/pip install --quiet --requirement $<
	@touch $@

node_modules/.installed: package.json package-lock.json
	@command -v npm >/dev/null || { echo "The page's checks need Node.js 26 or later, with npm."; exit 2; }
	npm ci --ignore-scripts --no-audit --no-fund
	@touch $@
