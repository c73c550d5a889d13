PYTHON ?= python3
PYTEST_ARGS ?=

BIN := .venv/bin
PYTHON_VERSION := $(shell cat .python-version)
VENV := .venv/python-$(PYTHON_VERSION)
UV := $(firstword $(if $(wildcard $(VENV)),$(wildcard $(BIN)/uv)) $(shell command -v uv))
PIP_INSTALL := $(if $(UV),$(UV) pip install --compile-bytecode --python $(BIN)/python,$(BIN)/python -m pip install) --quiet --no-deps
COMPILE := $(or $(UV),uv) pip compile pyproject.toml --quiet --universal --python-version $(PYTHON_VERSION) \
	--generate-hashes --no-annotate --custom-compile-command "make lock" $(LOCK_ARGS)

.PHONY: help python demo review test install up model down lint bench chaos lock
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-8s %s\n", $$1, $$2 }' Makefile

demo: up model ## Run sample documents through the real parts; DOCS= and SCHEMA= run your own
	@$(BIN)/python -m demo

review: up model ## Open the review app on the dead letters of the last demo
	@$(BIN)/python -m demo review

test: install up model lint ## Run lint, types and the tests; PYTEST_ARGS= goes to pytest
	$(BIN)/python -m pytest -ra --numprocesses 3 --dist loadfile --no-loadscope-reorder $(PYTEST_ARGS)

install: .venv/dev.installed ## Create .venv with the strictstream command and the development tools

python: ## Print the path of the required Python, installing it if need be
	@$(PYTHON) -m stack python

up: .venv/demo.installed ## Start Kafka on 127.0.0.1:9092 and Redis on 127.0.0.1:6379
	@$(BIN)/python -m stack up

model: .venv/demo.installed ## Start llama.cpp on 127.0.0.1:8080; MODEL= is a Hugging Face name or a GGUF file
	@$(BIN)/python -m stack model $${MODEL:+"$$MODEL"}

down: ## Stop what `make up` and `make model` started, and keep the data
	@$(or $(wildcard $(BIN)/python),$(PYTHON)) -m stack down

lint: install ## Check style, types and the import rules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install up ## Run the benchmarks
	$(BIN)/python -m benchmarks

chaos: install up ## Run the long fault tests
	$(BIN)/python -m pytest -ra -m chaos $(PYTEST_ARGS)

lock: ## Rewrite requirements/*.lock from pyproject.toml; LOCK_ARGS=--upgrade takes newer versions
	$(COMPILE) --all-extras --group dev --output-file requirements/dev.lock
	$(COMPILE) --constraint requirements/dev.lock --group stack --output-file requirements/demo.lock
	$(COMPILE) --constraint requirements/dev.lock --output-file requirements/runtime.lock
	$(COMPILE) --constraint requirements/dev.lock --all-extras --output-file requirements/full.lock

$(VENV):
	@python=$$($(PYTHON) -m stack python) && "$$python" -m venv --clear .venv
	@touch $@

# The development lock holds all of the demo's, so installing either one satisfies the demo.
.venv/%.installed: requirements/%.lock pyproject.toml $(VENV)
	@echo "Installing the Python packages in $< into .venv (about a minute with pip)" >&2
	@$(PIP_INSTALL) --require-hashes --requirement $<
	@$(PIP_INSTALL) --editable .
	@$(BIN)/python -m compileall -q service
	@touch $@ .venv/demo.installed
