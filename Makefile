PYTHON ?= python3
BIN := .venv/bin
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

.PHONY: run test test-slow lint bench docs requirements locks

run: .venv/run.installed
	$(BIN)/mlperf run -w resnet-fashion-train --profile min

test: .venv/dev.installed
	$(BIN)/pytest

test-slow: .venv/dev.installed
	$(BIN)/pytest -m slow

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy harness tools benchmarks
	$(BIN)/lint-imports
	$(BIN)/pytest -n0 -q tests/trust --cov=mlperf_harness.trust --cov-branch --cov-fail-under=100 --cov-report=term-missing:skip-covered
	$(BIN)/python tools/check_image_types.py

bench: .venv/dev.installed
	$(BIN)/python benchmarks/run_all.py

docs: .venv/dev.installed
	$(BIN)/python tools/generate_docs.py

requirements: .venv/dev.installed
	$(COMPILE) pyproject.toml --extra cluster --group dev -o requirements/dev.txt
	$(COMPILE) pyproject.toml --group build -c requirements/dev.txt -o requirements/run.txt

locks: .venv/dev.installed
	$(BIN)/mlperf lock --upgrade
	$(BIN)/mlperf lock --upgrade --registry tests/environment
	$(BIN)/mlperf lock --upgrade --registry tests/environment-with-numpy
	$(BIN)/mlperf lock --upgrade --registry tests/repeatability
	$(BIN)/python -m mlperf_harness.registry.resolve.sandbox

.venv/%.installed: requirements/%.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes -r $<
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/python -m compileall -q harness
	touch $@
