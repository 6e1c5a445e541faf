PYTHON ?= python3
TORCH := torch==2.13.0
BIN := .venv/bin
INSTALLED := .venv/.installed

# uv compiles nothing, so without bytecode caches each process would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install lab test test-browser test-rest test-device test-colab gpu-check lint benchmark notebooks reference

install: $(INSTALLED)

# pip picks the build of torch, since uv does not read pip's settings. uv is quicker for the rest.
$(INSTALLED): pyproject.toml Makefile
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --no-deps $(TORCH) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python $(TORCH) --editable '.[dev]'
	touch $@

# Jupyter refuses to run as root unless told to, and containers often have no other user.
lab: install
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter lab --allow-root $(LAB_ARGS) \
		--LabApp.default_url=/lab/tree/notebooks/00-index.ipynb

# The browser's tests often wait, and the others then have the cores.
test: install
	$(MAKE) --jobs --keep-going --output-sync --no-print-directory \
		test-browser test-rest test-device

# Several processes of one thread beat one of several.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --durations 15 $(PYTEST_ARGS)

test-browser: install
	$(PYTEST) -m 'browser and not slow'

# The tutorials are long, so they go first, and both processes end together.
test-rest: install
	$(PYTEST) -m 'not browser and not slow' \
		--numprocesses 2 --dist loadfile --no-loadscope-reorder \
		--nbval --nbval-current-env --nbval-sanitize-with notebooks/sanitize.cfg \
		notebooks/*.ipynb labkit tests docs

# A process cannot give up the simulated GPU, so these tests have processes of their own.
test-device: install
	$(PYTEST) --device=sim -m 'not browser and not slow' @tests/gpu/suite.txt
	$(PYTEST) --device=sim-float32 -m 'not browser and not slow' @tests/gpu/suite-float32.txt

# Colab's versions go into a second environment, which takes torch and all the rest from the first.
# IPython 7 puts a package named `tests` on the path, which would hide the project's.
COLAB := build/colab
SITE := -c 'import site; print(site.getsitepackages()[0])'

$(COLAB)/.installed: tests/colab-requirements.txt $(INSTALLED)
	$(BIN)/python -m venv --clear --without-pip $(COLAB)
	$(BIN)/uv pip install --quiet --python $(COLAB)/bin/python --requirement $<
	rm -r $(COLAB)/lib/*/site-packages/IPython/extensions/tests
	printf '%s\n' "$(CURDIR)" "$$($(BIN)/python $(SITE))" > "$$($(COLAB)/bin/python $(SITE))/labkit.pth"
	touch $@

test-colab: $(COLAB)/.installed
	OMP_NUM_THREADS=1 $(COLAB)/bin/python -m pytest $(PYTEST_ARGS) \
		labkit/widgets tests/widgets tests/cli/test_doctor.py

# This installs nothing: a machine with a GPU has its own torch, and may have no network.
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m tools.gpu_check $(GPU_CHECK_ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.dense
	$(BIN)/python -m benchmarks.live_plot
	$(BIN)/python -m benchmarks.inspector
	$(BIN)/python -m benchmarks.trainer_callback
	$(BIN)/python -m benchmarks.checks
	$(BIN)/python -m benchmarks.diagnoses
	$(BIN)/python -m benchmarks.examples
	$(BIN)/python -m benchmarks.labels
	$(BIN)/python -m benchmarks.long_run
	$(BIN)/python -m benchmarks.kept_runs
	$(BIN)/python -m benchmarks.rewinding
	$(BIN)/python -m benchmarks.sweep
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
	$(BIN)/python -m benchmarks.privacy_other_models
	$(BIN)/python -m benchmarks.privacy_memory
	$(BIN)/python -m benchmarks.private_training
	$(BIN)/python -m benchmarks.canaries

# Run the tutorials again, and store their outputs.
notebooks: install
	$(BIN)/python -m tools.store_tutorials

reference: install
	$(BIN)/python -m tools.write_reference
