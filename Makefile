PYTHON ?= python3
RUNS ?= outputs
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo lint test test-gpu test-slow bench paper

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python -m lowlevel_seg.train task=camouflage tuner=evp r=4 backbone=dinov2_s data=synthetic \
		size=224 lr=1e-3 epochs=3

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

test-gpu: install
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'No CUDA GPU found.')"
	$(BIN)/pytest tests/gpu --numprocesses=auto --maxprocesses=8

test-slow: install
	$(BIN)/pytest -m slow

bench: install
	$(BIN)/python -m scripts.bench $(JOBS)

# The report is written even if some jobs fail; the exit status is still non-zero.
paper: install
	$(BIN)/python -m lowlevel_seg.train -m sweep=paper runs="$(RUNS)" $(ARGS); status=$$?; \
	$(BIN)/python -m lowlevel_seg.report runs="$(RUNS)" && exit $$status
