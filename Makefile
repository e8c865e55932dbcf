PYTHON ?= python3
VENV ?= .venv
FIREFOX ?= firefox
BIN := $(VENV)/bin
TORCH := 2.13.0

.PHONY: demo test test-firefox lint stub

demo: $(VENV)/.installed
	$(BIN)/runout demo

# Many tests start a command, and each would compile the source again where Python keeps no bytecode.
# Three workers keep two cores busy, since some tests wait for a server or a browser.
test: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q -j 0 src
	$(BIN)/python -m pytest -n 3 --dist loadgroup

# Firefox 153 lacks a command that Playwright 1.66 sends, so an earlier Playwright goes in front.
test-firefox: $(VENV)/.installed-dev
	$(BIN)/python -m pip install --quiet --upgrade --target $(VENV)/firefox "playwright==1.60.*"
	PYTHONPATH=$(VENV)/firefox RUNOUT_FIREFOX=$$(command -v $(FIREFOX)) $(BIN)/python -m pytest \
	  tests/web/app/test_whole_path.py tests/web/app/test_nothing_is_lost.py tests/web/app/test_pointing.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# After a change to any option: writes the type stub and docs/options.md again.
stub: $(VENV)/.installed
	$(BIN)/python scripts/write_stub.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# The tests need only PyTorch's CPU build, which is several GB smaller than Linux's default one.
# pip has it where an index offers it; uv knows where PyTorch itself publishes it.
$(VENV)/.installed-torch: | $(BIN)/python
	$(BIN)/python -m pip install --quiet "torch==$(TORCH)+cpu" 2>/dev/null || { \
	  $(BIN)/python -m pip install --quiet uv && \
	  $(BIN)/uv pip install --quiet --python $(BIN)/python --torch-backend cpu "torch==$(TORCH)"; }
	touch $@

$(VENV)/.installed-dev: pyproject.toml $(VENV)/.installed-torch
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/.installed
