PYTHON ?= python3
CONFIG ?= config/growth.yaml
CORES ?= all
SEEDS ?= 1
BIN := .venv/bin

.PHONY: install run bench gallery test test-all lint docs pins

install: .venv/installed

.venv/installed: pyproject.toml pins.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("asvfi needs Python 3.11+: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint pins.txt --editable '.[test]'
	touch $@

run: install
	$(BIN)/asvfi run "$(CONFIG)" --cores $(CORES)

# `make bench ONLY="steps ranks"` runs some of the groups.
bench: .venv/bench-installed
	$(BIN)/python benchmarks/bench.py $(ONLY)

.venv/bench-installed: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint pins.txt --editable '.[bench]'
	touch $@

# The examples' true errors and times. `make gallery ONLY="habit storage" SEEDS=3` runs some, with three seeds.
gallery: install
	$(BIN)/python benchmarks/gallery.py --seeds $(SEEDS) $(ONLY)

lint: install
	$(BIN)/ruff check .
	$(BIN)/mypy

test: ONLY_TESTS = -m "not slow"

# Every job is a new process, and would compile the package anew where Python may not write bytecode.
test test-all: lint
	$(BIN)/python -m compileall -q asvfi
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ONLY_TESTS)

docs: install
	$(BIN)/python -m asvfi.config.reference > docs/configuration.md

# Brings pins.txt in line with pyproject.toml, keeping the versions that still fit. Needs uv.
pins:
	uv pip compile --quiet --all-extras --no-header --no-annotate --python-version 3.11 --output-file pins.txt pyproject.toml
