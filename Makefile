PYTHON ?= python3
PEER_PYTHON ?= python3.12
CONFIG ?= config/growth.yaml
CORES ?= all
SEEDS ?= 1
BIN := .venv/bin
IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 15))'

.PHONY: install run bench peers gallery test test-all lint docs pins

install: .venv/installed

.venv/installed: pyproject.toml pins.txt
	@$(PYTHON) $(IS_RECENT) || { echo "asvfi needs Python 3.15 or later: make PYTHON=python3.15"; exit 1; }
	test -x $(BIN)/python && $(BIN)/python $(IS_RECENT) || $(PYTHON) -m venv --clear .venv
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

# The groups `chains` and `study_runs` need these. benchmarks/peers.txt says why they have a Python of their own.
peers:
	$(PEER_PYTHON) -m venv .venv/peers
	.venv/peers/bin/python -m pip install --quiet --disable-pip-version-check --requirement benchmarks/peers.txt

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

# Pins the latest releases that fit pyproject.toml. Needs uv.
pins:
	uv pip compile --quiet --upgrade --all-extras --no-header --no-annotate --python-version 3.15 --output-file pins.txt pyproject.toml
