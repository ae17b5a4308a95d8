PYTHON ?= python3
BIN := .venv/bin
# Without bytecode, each of the many Python processes that the tests start compiles our source again.
PYTEST := env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest
IN_PARALLEL := --numprocesses=auto --maxprocesses=4 --dist=loadgroup
CHOSEN := $(if $(DRILL),-k '$(DRILL)')
# pytest exits with 5 if it has selected nothing, as DRILL may in one of two runs.
ALLOW_NONE = status=$$?; test $$status = 0 -o $$status = 5
LINT := $(MAKE) --no-print-directory lint

.PHONY: setup demo quick test drills bench lint

# The host is checked before pip runs, so prerequisites must be made in order.
.NOTPARALLEL:
CHECK_HOST := PYTHON='$(PYTHON)' scripts/check-host

.PHONY: host-for-demo host-for-quick host-for-test
host-for-demo host-for-test:
	@$(CHECK_HOST) $(@:host-for-%=%) --install
host-for-quick:
	@$(CHECK_HOST) quick

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml sandbox/data/requirements.txt
	@$(CHECK_HOST) setup
	@$(PYTHON) scripts/make-venv
	@touch $@

demo: export PATH := $(CURDIR)/$(BIN):$(PATH)
demo: host-for-demo setup
	@scripts/demo

# The linters run beside the tests, and their output follows.
quick: host-for-quick setup
	@$(LINT) >.venv/lint.log 2>&1 & lint=$$!; \
	$(PYTEST) $(IN_PARALLEL) -m 'not (long or machines or slow)' --ignore=tests/cluster; tests=$$?; \
	wait $$lint; lint=$$?; cat .venv/lint.log; test $$tests = 0 && test $$lint = 0

# Clusters run last and alone, because their tests limit how long the API may be silent.
test: host-for-test setup
	$(PYTEST) $(IN_PARALLEL) -m 'not long' --ignore=tests/cluster
	$(PYTEST) -m 'not long' tests/cluster

drills: host-for-test setup
	$(PYTEST) --numprocesses=auto --dist=worksteal -m simulation $(CHOSEN) tests/faults tests/bench; $(ALLOW_NONE)
	$(PYTEST) -m '(drill or long) and not simulation' -v $(CHOSEN); $(ALLOW_NONE)

bench: host-for-test setup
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
