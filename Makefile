PYTHON ?= python3
TORCH := torch==2.13.0
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install lab test lint benchmark notebooks reference

install: $(INSTALLED)

# torch goes first, so that the pin decides its version.
$(INSTALLED): pyproject.toml Makefile
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# Jupyter refuses to run as root unless told to, and containers often have no other user.
lab: install
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter lab --allow-root $(LAB_ARGS) \
		--LabApp.default_url=/lab/tree/notebooks/00-index.ipynb

# Two processes of one thread beat one of two. The browser's tests need the cores to themselves.
IN_PARALLEL := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test: install
	$(IN_PARALLEL) -m 'not slow and not browser' $(PYTEST_ARGS)
	$(BIN)/pytest -m 'not slow and browser' $(PYTEST_ARGS)
	$(IN_PARALLEL) --nbval --nbval-current-env --nbval-sanitize-with notebooks/sanitize.cfg \
		notebooks/*.ipynb

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.live_plot
	$(BIN)/python -m benchmarks.inspector
	$(BIN)/python -m benchmarks.long_run
	$(BIN)/python -m benchmarks.optimizers
	$(BIN)/python -m benchmarks.custom_step
	$(BIN)/python -m benchmarks.operators
	$(BIN)/python -m benchmarks.import_time
	$(BIN)/python -m benchmarks.guards
	$(BIN)/python -m benchmarks.checkpoints
	$(BIN)/python -m benchmarks.image_folder
	$(BIN)/python -m benchmarks.streaming
	$(BIN)/python -m benchmarks.records
	$(BIN)/python -m benchmarks.privacy
	$(BIN)/python -m benchmarks.privacy_memory

# Run the tutorials again, and store their outputs.
notebooks: install
	$(BIN)/python -m tools.store_tutorials

reference: install
	$(BIN)/python -m tools.write_reference
