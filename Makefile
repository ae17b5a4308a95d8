PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test drills bench lint

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --compile --requirement requirements.txt
	touch $@

demo: export PATH := $(CURDIR)/$(BIN):$(PATH)
demo: setup
	@scripts/demo

test: setup
	$(BIN)/pytest

drills: setup
	$(BIN)/pytest -m drill -v $(if $(DRILL),-k '$(DRILL)')

bench: setup
	$(BIN)/python -m bench $(ROW)

# mypy names a package after its folder, so it is shown the two under their import names.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/named
	ln -sfn ../../components .venv/named/pulumi_keelson
	ln -sfn ../../sandbox .venv/named/keelson_sandbox
	MYPYPATH=.venv/named $(BIN)/mypy -p pulumi_keelson -p keelson_sandbox
	MYPYPATH=.venv/named $(BIN)/mypy __main__.py bench
	$(BIN)/lint-imports
